"""From named facts to a dataset: numbering, splitting, and false facts to be tested on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.negatives import Negatives
from kgrl.data.splitting import FEW, HELD_OUT_AT_MOST, HELD_OUT_SHARE
from kgrl.errors import UserError
from kgrl.graph import Graph, Names
from kgrl.graph.noise import fold, permutation

Row = tuple[str, str, str] | tuple[str, str, str, bool]
"""A fact as (head, relation, tail), and perhaps whether it is true."""

_ATTEMPTS = 4  # at a false fact, for each end of a true one

log = logging.getLogger(__name__)


def build_dataset(
    train: Sequence[Row],
    valid: Sequence[Row] = (),
    test: Sequence[Row] = (),
    *,
    entity_labels: Mapping[str, str] | None = None,
    relation_labels: Mapping[str, str] | None = None,
    seed: int = 0,
    hold_out: bool = True,
) -> Dataset:
    """Make a dataset that does not depend on the order of the rows.

    A missing `valid` or `test` is held out from `train`. A split that was given with false facts is kept as
    it is. Any other gets type-plausible ones: as many as it has true facts, where that many can be made.
    A graph that is only there to answer questions on needs neither: turn off `hold_out`.
    """
    rows = [*train, *valid, *test]
    entities = Names("entity", (name for row in rows for name in (row[0], row[2])), entity_labels)
    relations = Names("relation", (row[1] for row in rows), relation_labels)
    given = {"train": train, "valid": valid, "test": test}
    splits = {name: number_rows(split, entities, relations) for name, split in given.items()}
    graph = partial(Graph, num_entities=len(entities), num_relations=len(relations))

    known = graph(torch.cat([split.true for split in splits.values()]))
    false = torch.cat([split.facts[~split.labels] for split in splits.values()])
    for head, relation, tail in false[known.contains(false)][:1].tolist():
        fact = entities.ids[head], relations.ids[relation], entities.ids[tail]
        raise UserError(f"The fact {fact} is given as both true and false. Keep one of the two rows.")

    splits["train"] = splits["train"].select(_first_of_each(splits["train"].facts))
    # Benchmarks repeat a few false facts between validation and test, and are scored as they were published.
    later = {"train": torch.cat([splits["valid"].facts, splits["test"].facts]), "valid": splits["test"].true}
    for name, facts in later.items():
        if (seen := graph(facts).contains(splits[name].facts)).any():
            log.warning("%d facts of %s are also in a later split, and are left out of %s.", seen.sum(), name, name)
            splits[name] = splits[name].select(~seen)
    for name, split in splits.items():
        if (given[name] or name == "train") and not split.labels.any():
            raise UserError(f"The {name} split has no true fact of its own.")

    came_split = tuple(name for name in ("valid", "test") if given[name])
    data = Dataset(entities, relations, splits["train"], splits["valid"], splits["test"], came_split)
    return hold_out_facts(data, seed) if hold_out else data


def hold_out_facts(data: Dataset, seed: int) -> Dataset:
    """Fill the splits that did not come with the data, and make false facts for those that came with none."""
    splits, known = data.splits, data.graph_of(*data.splits)
    negatives, total = Negatives(known), sum(int(data.scope.covers(each.facts[:, 1]).sum()) for each in splits.values())
    for name in ("valid", "test"):
        generate = bool(splits[name].labels.all())  # it holds no false fact, or nothing at all
        if name not in data.given:
            chosen = _hold_out(splits["train"], data.scope.covers(splits["train"].facts[:, 1]), known, total, seed)
            splits[name], splits["train"] = splits["train"].select(chosen), splits["train"].select(~chosen)
        if generate:
            taken = torch.cat([split.facts[~split.labels] for split in splits.values()])
            splits[name] = _balance(splits[name], negatives, taken, seed)
        _check_size(name, splits[name])
    return replace(data, train=splits["train"], valid=splits["valid"], test=splits["test"])


def number_rows(rows: Sequence[Row], entities: Names, relations: Names) -> Split:
    entity, relation = entities.numbers, relations.numbers
    numbers = sorted((entity[row[0]], relation[row[1]], entity[row[2]], all(row[3:])) for row in rows)
    table = torch.tensor(numbers, dtype=torch.long).view(-1, 4)
    return Split(table[:, :3], table[:, 3].bool())


def _first_of_each(facts: Tensor) -> Tensor:
    """Which facts differ from the one before."""
    return facts.diff(dim=0, prepend=facts[:1] - 1).any(1)


def _hold_out(split: Split, wanted: Tensor, graph: Graph, total: int, seed: int) -> Tensor:
    """Choose a tenth of `total` rows from among the `wanted`, as a mask.

    A fact and its mirror image (tail, relation, head) go together, so that neither gives the other away.
    Every relation keeps a true fact in training, and so does every entity unless that leaves nothing to choose.
    """
    head, relation, tail = split.facts.unbind(1)
    key = fold(torch.tensor(seed), head.minimum(tail), relation, head.maximum(tail))
    groups, group, sizes = key.unique(return_inverse=True, return_counts=True)  # sorted by hash, so shuffled
    ends = torch.cat([head, tail, relation + graph.num_entities])[split.labels.repeat(3)]
    last = torch.full((graph.num_entities + graph.num_relations,), -1)
    last.scatter_reduce_(0, ends, group[split.labels].repeat(3), "amax")
    for protected in (last, last[graph.num_entities :]):
        free = torch.ones(len(groups) + 1, dtype=torch.bool)  # the last place stands for "has no fact"
        free[group[~wanted]] = free[protected] = False
        if free[group[split.labels]].any():
            break
    sizes = sizes * free[:-1]
    count = min(HELD_OUT_SHARE * total, HELD_OUT_AT_MOST, int(sizes.sum()) / 2)
    return (free[:-1] & (sizes.cumsum(0) - sizes < count))[group]


def _balance(split: Split, negatives: Negatives, taken: Tensor, seed: int) -> Split:
    """Add false facts that are distinct, are not among `taken`, and do not join an entity to itself."""
    graph, true = negatives.graph, split.true
    waiting = true[permutation(len(true), seed)[: max(0, 2 * len(true) - len(split.facts))]]
    made = true[:0]
    for attempt, swap in enumerate([negatives.swap_tail] * _ATTEMPTS + [negatives.swap_head] * _ATTEMPTS):
        false, usable = swap(waiting, fold(torch.tensor(seed), attempt, *waiting.unbind(1)))
        usable &= false[:, 0] != false[:, 2]
        usable &= ~Graph(torch.cat([taken, made]), graph.num_entities, graph.num_relations).contains(false)
        order = fold(torch.tensor(0), *false.unbind(1)).argsort(stable=True)
        usable[order] &= _first_of_each(false[order])
        made, waiting = torch.cat([made, false[usable]]), waiting[~usable]
    return Split(torch.cat([split.facts, made]), torch.cat([split.labels, torch.zeros(len(made), dtype=torch.bool)]))


def _check_size(name: str, split: Split) -> None:
    true, false = int(split.labels.sum()), int((~split.labels).sum())
    if not true:
        raise UserError(f"There are too few facts to hold out a {name} split. Add facts that share entities.")
    if not false:
        raise UserError(
            f"No plausible false fact can be made for the {name} split: its relations already join nearly all "
            "their heads to all their tails. Add facts, or give false ones in a label column."
        )
    if min(true, false) < FEW:
        log.warning("The %s split has only %d true and %d false facts, so its scores mean little.", name, true, false)
