"""From named facts to a dataset: numbering, splitting, and false facts to be tested on."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from operator import itemgetter

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.data.cells import Array, Column
from kgrl.data.dataset import Dataset, Split
from kgrl.data.negatives import Negatives
from kgrl.data.splitting import FEW, HELD_OUT_AT_MOST, HELD_OUT_SHARE
from kgrl.errors import UserError
from kgrl.graph import Graph, Names
from kgrl.graph.noise import fold, permutation
from kgrl.graph.sorting import ordered

Row = tuple[str, str, str] | tuple[str, str, str, bool]
"""A fact as (head, relation, tail), and perhaps whether it is true."""

_PIECE = 2**16  # rows, which stay in the cache while they are hashed
_ATTEMPTS = 4  # at a false fact, for each end of a true one

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """Rows, held as columns."""

    heads: Column
    relations: Column
    tails: Column
    truth: Array

    @classmethod
    def of(cls, rows: "Sequence[Row] | Facts") -> "Facts":
        if isinstance(rows, Facts):
            return rows
        heads, relations, tails = (Column.of(map(itemgetter(part), rows)) for part in range(3))
        return Facts(heads, relations, tails, np.array([all(row[3:]) for row in rows], bool))

    @classmethod
    def join(cls, parts: Sequence["Facts"]) -> "Facts":
        if len(parts) < 2:
            return parts[0] if parts else Facts.of([])
        heads, relations, tails, truth = zip(*(vars(each).values() for each in parts), strict=True)
        return Facts(Column.join(heads), Column.join(relations), Column.join(tails), np.concatenate(truth))

    def __len__(self) -> int:
        return len(self.truth)

    def __iter__(self) -> Iterator[Row]:
        return zip(self.heads, self.relations, self.tails, self.truth.tolist(), strict=True)

    def number(self, entities: Names, relations: Names) -> Split:
        """In sorted order."""
        named = (self.heads, entities), (self.relations, relations), (self.tails, entities)
        facts = np.stack([column.map(names.numbers.__getitem__, np.int64) for column, names in named])
        return Split(torch.from_numpy(facts).T, torch.from_numpy(self.truth)).sorted()


def build_dataset(
    train: Sequence[Row] | Facts,
    valid: Sequence[Row] | Facts = (),
    test: Sequence[Row] | Facts = (),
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
    given = {"train": Facts.of(train), "valid": Facts.of(valid), "test": Facts.of(test)}
    ends = set[str]().union(*(end.distinct() for each in given.values() for end in (each.heads, each.tails)))
    entities = Names("entity", ends, entity_labels)
    relations = Names("relation", chain(*(each.relations.distinct() for each in given.values())), relation_labels)
    splits = {name: facts.number(entities, relations) for name, facts in given.items()}

    def among(facts: Tensor, others: Tensor) -> Tensor:
        if not len(others):
            return torch.zeros(len(facts), dtype=torch.bool)
        return Graph(others, len(entities), len(relations)).contains(facts)

    false = torch.cat([split.facts[~split.labels] for split in splits.values()])
    for true in (split.true for split in splits.values()):
        for head, relation, tail in true[among(true, false)][:1].tolist():
            fact = entities.ids[head], relations.ids[relation], entities.ids[tail]
            raise UserError(f"The fact {fact} is given as both true and false. Keep one of the two rows.")

    splits["train"] = splits["train"].select(_first_of_each(splits["train"].facts))
    # Benchmarks repeat a few false facts between validation and test, and are scored as they were published.
    later = {"train": torch.cat([splits["valid"].facts, splits["test"].facts]), "valid": splits["test"].true}
    for name, facts in later.items():
        if (seen := among(splits[name].facts, facts)).any():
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


def _first_of_each(facts: Tensor) -> Tensor:
    """Which facts differ from the one before."""
    return F.pad((facts[1:] != facts[:-1]).any(1), (min(len(facts), 1), 0), value=True)


def _hold_out(split: Split, wanted: Tensor, graph: Graph, total: int, seed: int) -> Tensor:
    """Choose a tenth of `total` rows from among the `wanted`, as a mask.

    A fact and its mirror image (tail, relation, head) go together, so that neither gives the other away.
    Every relation keeps a true fact in training, and so does every entity unless that leaves nothing to choose.
    """
    head, relation, tail = split.facts.unbind(1)
    pieces = (piece.unbind(1) for piece in split.facts.split(_PIECE))
    key = torch.cat([fold(torch.tensor(seed), h.minimum(t), r, h.maximum(t)) for h, r, t in pieces])
    # Groups go in the order of their keys, and the last true one of each entity and relation stays.
    last = torch.full((graph.num_entities + graph.num_relations,), torch.iinfo(key.dtype).min)
    owners, true_keys = (relation + graph.num_entities, head, tail), key.where(split.labels, last[0])
    for owner in owners:
        last.scatter_reduce_(0, owner, true_keys, "amax")
    spare = [last.index_select(0, owner) != key for owner in owners]
    free = wanted & spare[0] & spare[1] & spare[2]
    free = free if (free & split.labels).any() else wanted & spare[0]
    count = ceil(min(HELD_OUT_SHARE * total, HELD_OUT_AT_MOST, int(free.sum()) / 2))
    return free & (key <= ordered(key[free])[count - 1]) if count else free & False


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
