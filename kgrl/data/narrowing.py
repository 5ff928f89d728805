"""Applies `--labels`, `--types`, `--avoid` and `--relation` to any dataset."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from kgrl.data.building import hold_out_facts
from kgrl.data.dataset import Dataset, Split, look_up
from kgrl.data.options import DatasetOptions
from kgrl.data.reviews import read_reviews
from kgrl.data.scope import Scope
from kgrl.data.tables import read_table
from kgrl.errors import UserError, unknown

_TITLES = "entity", "name", "candidate", "candidates", "answer"

log = logging.getLogger(__name__)


def narrow(data: Dataset, options: DatasetOptions) -> Dataset:
    """Splits that came with the data stay. Those that kgrl held out are made again."""
    if data.tasks and (options.labels or options.relations):
        raise UserError("This data lists its own tasks and their labels, so it takes neither --relation nor --labels.")
    remade = [] if data.tasks else data.held_out
    pool = [data.train, *(data.splits[name].select(data.splits[name].labels) for name in remade)]
    empty = data.train.select(torch.arange(0))
    splits = data.splits | dict.fromkeys(remade, empty) | {"train": Split.join(pool)}

    reviews = read_reviews(options.labels, data, options.encoding)
    judged = data.graph.with_facts(reviews.facts)
    splits = {name: split.select(~judged.contains(split.facts)) for name, split in splits.items()}
    splits["train"] = Split.join([splits["train"], reviews])

    types = read_types(data, Split.join([*splits.values()]), options) if options.types else data.scope.types
    closed, dropped = _avoided(data, types, options.avoid)
    wanted = sorted({look_up(data.relations, name) for name in options.relations}) or data.scope.relations
    # Types come from all the facts of their relation, so scoring it would give held-out ones away.
    unscored = {*dropped, *(n for n in [data.relations.get(options.types or "")] if n is not None)}
    if both := sorted({*wanted, *data.tasks} & unscored):
        raise UserError(f"{data.relations.label(both[0])!r} cannot be both learnt and avoided, or a source of types.")
    if unscored and not wanted and not data.tasks:
        wanted = [relation for relation in range(len(data.relations)) if relation not in unscored]
    scope = Scope(wanted, types, sorted({*data.scope.closed, *closed}), [*data.scope.settled, *reviews.facts.tolist()])

    for name, split in splits.items():
        kept = ~torch.isin(split.facts[:, 1], torch.tensor(dropped, dtype=torch.long))
        splits[name] = split.select(kept if name == "train" else kept & scope.covers(split.facts[:, 1]))
        if name in ("train", *data.given) and not splits[name].labels.any():
            raise UserError(f"With these options, the {name} split has no true fact left.")
    narrowed = replace(data, scope=scope, train=splits["train"], valid=splits["valid"], test=splits["test"])
    only_asked = not len(data.valid.facts) and (options.questions or data.questions or data.choices)
    return narrowed if only_asked or data.tasks else hold_out_facts(narrowed, options.split_seed)


def read_types(data: Dataset, facts: Split, options: DatasetOptions) -> dict[str, list[int]]:
    source, names = options.types or "", data.entities
    if (relation := data.relations.get(source)) is not None:
        rows = [(head, names.ids[tail]) for head, _, tail in facts.true[facts.true[:, 1] == relation].tolist()]
    elif Path(source).exists():
        wanted = {"id": ("entity", "name", "node"), "type": ("types", "class", "category", "kind")}
        columns = read_table(Path(source), wanted, encoding=options.encoding, gaps=True).columns
        pairs = zip(map(names.get, columns["id"]), columns["type"], strict=True)
        rows = [
            (entity, each.strip()) for entity, cell in pairs if entity is not None for each in cell.split("|") if each
        ]
    else:
        raise UserError(f"--types takes a file or a relation. {unknown('relation', source, data.relations.ids)}")
    if not rows:
        raise UserError(f"{source} gives no entity a type. Its rows must be an entity, then a type.")
    types: dict[str, list[int]] = {}
    for entity, name in sorted(set(rows)):
        types.setdefault(name, []).append(entity)
    return types


def members(data: Dataset, types: Mapping[str, Sequence[int]], name: str) -> Sequence[int] | None:
    """The entities of a type. One that is itself an entity also goes by its label."""
    entity = data.entities.get(name)
    return types.get(name, None if entity is None else types.get(data.entities.ids[entity]))


def _avoided(data: Dataset, types: Mapping[str, Sequence[int]], names: Sequence[str]) -> tuple[list[int], list[int]]:
    """Entities and relations. A name avoids all that it names, unless it starts with `entity:`, `type:` or so."""
    entities, relations = [], []
    for given in names:
        kind, colon, name = given.partition(":")
        kinds = {kind} if colon and kind in ("entity", "type", "relation") else {"entity", "type", "relation"}
        name = name if len(kinds) == 1 else given
        own = [n for n in [data.entities.get(name)] if n is not None and "entity" in kinds]
        typed = members(data, types, name) or () if "type" in kinds else ()
        linking = [n for n in [data.relations.get(name)] if n is not None and "relation" in kinds]
        if not (own or typed or linking):
            known = *data.entities.ids, *data.entities.labels.values(), *data.relations.ids, *types
            raise unknown("entity, type or relation to avoid", name, known)
        if own and typed:
            log.info("Avoiding %s and its %d entities. For it alone, pass --avoid entity:%s.", name, len(typed), name)
        entities += [*own, *typed]
        relations += linking
    return entities, relations


def find_candidates(data: Dataset, type_: str | None, file: Path | None, encoding: str) -> list[str] | None:
    chosen: list[set[int]] = []
    if type_ is not None:
        if not data.scope.types:
            raise UserError("This run knows no types. Fit with --types, or pass --candidates FILE.")
        if (typed := members(data, data.scope.types, type_)) is None:
            raise unknown("type", type_, data.scope.types)
        chosen.append(set(typed))
    if file is not None:
        wanted = {"id": tuple(title for title in _TITLES if data.entities.get(title) is None)}
        table = read_table(file, wanted, encoding=encoding)
        chosen.append(listed := set[int]())
        for row, name in enumerate(table.columns["id"]):
            try:
                listed.add(look_up(data.entities, name))
            except UserError as error:
                raise table.error(row, str(error)) from None
    if chosen and not set.intersection(*chosen):
        raise UserError(f"{file} lists no entity of the type {type_!r}.")
    return [data.entities.ids[entity] for entity in sorted(set.intersection(*chosen))] if chosen else None
