"""A newer graph, in the terms of a run that was fitted on an older one."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.files import read_graph
from kgrl.data.narrowing import members, read_types
from kgrl.data.options import FileOptions
from kgrl.data.scope import Scope
from kgrl.errors import UserError
from kgrl.graph import Graph, Names

_NAMED = 10

log = logging.getLogger(__name__)


def read_newer(source: Path | Any, old: Dataset, options: FileOptions) -> tuple[Dataset, Tensor]:
    """Its facts replace the old ones. Also gives the number that each entity had, or -1.

    `options` are those that the run was fitted with: the file has the same columns, and the same things are avoided.
    """
    try:
        new = read_graph(source, options)
    except UserError as error:
        advice = " For --graph, lay it out as the file that the run was fitted on." * ("--columns" in str(error))
        raise UserError(f"{error}{advice}") from None
    entities = Names("entity", new.entities.ids, old.entities.labels | new.entities.labels)
    known = _numbers(entities, old.entities)
    relation = _numbers(new.relations, old.relations)
    if unknown := [repr(id_) for id_ in new.relations.ids if id_ not in old.relations.numbers]:
        listed = ", ".join(unknown[:_NAMED]) + ", ..." * (len(unknown) > _NAMED)
        if len(unknown) == len(relation):
            raise UserError(f"The run knows none of this graph's relations: {listed}. Are its columns in order?")
        log.warning("The run has not learnt these relations, so their facts are left out: %s.", listed)

    # Relations that the run has no fact of were avoided.
    walked = torch.cat([split.facts[:, 1] for split in old.splits.values()]).unique()

    def renumber(split: Split, wanted: Tensor) -> Split:
        facts = torch.stack([split.facts[:, 0], relation[split.facts[:, 1]], split.facts[:, 2]], 1)
        return Split(facts, split.labels).select(torch.isin(facts[:, 1], wanted))

    data, now = replace(new, entities=entities, relations=old.relations), _numbers(old.entities, entities)
    types = {name: [each for each in now[list(typed)].tolist() if each >= 0] for name, typed in old.scope.types.items()}
    try:
        types = read_types(data, renumber(new.train, relation[relation >= 0]), options) if options.types else types
    except UserError:
        log.warning("No types can be read from %s, so new entities have none.", options.types)
    closed = {*new.scope.closed, *now[list(old.scope.closed)].tolist()} - {-1}
    closed.update(each for name in options.avoid for each in members(data, types, name.removeprefix("type:")) or ())

    splits = [renumber(split, walked) for split in new.splits.values()]
    reviews = _reviews(old, now) if options.labels else splits[0].select(torch.arange(0))
    if options.labels:  # they overruled the old file, and overrule this one
        judged = Graph(reviews.facts, len(entities), len(old.relations))
        splits = [split.select(~judged.contains(split.facts)) for split in splits]
        splits[0] = Split.join([splits[0], reviews.select(torch.isin(reviews.facts[:, 1], walked))])
    settled = torch.cat([*(split.facts[~split.labels] for split in splits), reviews.true]).tolist()
    scope = Scope(old.scope.relations, types, sorted(closed), settled)
    return replace(data, train=splits[0], valid=splits[1], test=splits[2], scope=scope), known


def _reviews(old: Dataset, now: Tensor) -> Split:
    """Those whose entities are still there, with the numbers that they have `now`."""
    facts = torch.tensor(old.scope.settled).long().view(-1, 3)
    true = old.graph_of(*old.splits).contains(facts)
    facts[:, ::2] = now[facts[:, ::2]]
    return Split(facts, true).select((facts >= 0).all(1))


def _numbers(names: Names, among: Names) -> Tensor:
    return torch.tensor([among.numbers.get(id_, -1) for id_ in names.ids])
