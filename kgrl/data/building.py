"""From named facts to a dataset: numbering, splitting, and false facts to be tested on."""

import logging
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.negatives import Negatives
from kgrl.errors import UserError
from kgrl.graph import Graph, Names
from kgrl.graph.noise import fold, permutation

Row = tuple[str, str, str] | tuple[str, str, str, bool]
"""A fact as (head, relation, tail), and perhaps whether it is true."""

HELD_OUT_SHARE = 0.1
HELD_OUT_AT_MOST = 10_000

log = logging.getLogger(__name__)


def build_dataset(
    train: Sequence[Row],
    valid: Sequence[Row] = (),
    test: Sequence[Row] = (),
    *,
    entity_labels: Mapping[str, str] | None = None,
    relation_labels: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Dataset:
    """Make a dataset that does not depend on the order of the rows.

    A missing `valid` or `test` is held out from `train`. A split that was given with false facts is kept as
    it is. Any other gets type-plausible ones, until it has as many false facts as true ones.
    """
    rows = [*train, *valid, *test]
    entities = Names("entity", (name for row in rows for name in (row[0], row[2])), entity_labels)
    relations = Names("relation", (row[1] for row in rows), relation_labels)
    training, *held_out = (_number(split, entities, relations) for split in (train, valid, test))
    if not training.labels.any():
        raise UserError("There is no true fact to train on.")

    def graph(facts: Tensor) -> Graph:
        return Graph(facts, len(entities), len(relations))

    known = graph(torch.cat([split.true for split in (training, *held_out)]))
    false = torch.cat([split.facts[~split.labels] for split in (training, *held_out)])
    for head, relation, tail in false[known.contains(false)][:1].tolist():
        fact = entities.ids[head], relations.ids[relation], entities.ids[tail]
        raise UserError(f"The fact {fact} is given as both true and false. Keep one of the two rows.")

    training = training.select(_first_of_each(training.facts))
    seen = graph(torch.cat([split.facts for split in held_out])).contains(training.facts)
    if seen.any():
        log.warning("%d training facts are also validation or test facts, and are not trained on.", seen.sum())
        training = training.select(~seen)

    negatives = Negatives(known)
    for index, (name, split) in enumerate(zip(("validation", "test"), held_out, strict=True)):
        if split.labels.all():  # it holds no false fact, or nothing at all
            if not len(split.labels):
                chosen = _hold_out(training, known, len(known.keys) // 2 + len(false), seed)
                split, training = training.select(chosen), training.select(~chosen)
            held_out[index] = _balance(split, negatives, seed)
        if not held_out[index].labels.any():
            raise UserError(f"There are too few facts to hold some out for {name}. Add facts that share entities.")
        if held_out[index].labels.all():
            raise UserError(
                f"No plausible false fact can be made for {name}: each relation already joins all its heads "
                "to all its tails. Add facts, or give false ones in a label column."
            )
    # A false fact that was made just now may be one that the user gave for training.
    training = training.select(~graph(torch.cat([split.facts for split in held_out])).contains(training.facts))
    return Dataset(entities, relations, training, held_out[0], held_out[1], presplit=bool(valid or test))


def _number(rows: Sequence[Row], entities: Names, relations: Names) -> Split:
    entity, relation = entities.numbers, relations.numbers
    numbers = sorted((entity[row[0]], relation[row[1]], entity[row[2]], all(row[3:])) for row in rows)
    table = torch.tensor(numbers, dtype=torch.long).view(-1, 4)
    return Split(table[:, :3], table[:, 3].bool())


def _first_of_each(facts: Tensor) -> Tensor:
    """Which of these sorted facts differ from the one before."""
    return facts.diff(dim=0, prepend=facts[:1] - 1).any(1)


def _hold_out(split: Split, graph: Graph, total: int, seed: int) -> Tensor:
    """Choose a tenth of `total` rows, as a mask.

    A fact and its mirror image (tail, relation, head) go together, so that neither gives the other away.
    Every entity and relation keeps a true fact in training.
    """
    head, relation, tail = split.facts.unbind(1)
    key = fold(torch.tensor(seed), head.minimum(tail), relation, head.maximum(tail))
    groups, group, sizes = key.unique(return_inverse=True, return_counts=True)  # sorted by hash, so shuffled
    free = torch.ones(len(groups) + 1, dtype=torch.bool)  # the last place stands for "has no fact"
    ends = torch.cat([head, tail, relation + graph.num_entities])[split.labels.repeat(3)]
    last = torch.full((graph.num_entities + graph.num_relations,), -1)
    free[last.scatter_reduce_(0, ends, group[split.labels].repeat(3), "amax")] = False
    sizes = sizes * free[:-1]
    wanted = min(HELD_OUT_SHARE * total, HELD_OUT_AT_MOST, int(sizes.sum()) / 2)
    return (free[:-1] & (sizes.cumsum(0) - sizes < wanted))[group]


def _balance(split: Split, negatives: Negatives, seed: int) -> Split:
    true = split.true
    missing = max(0, 2 * len(true) - len(split.facts))
    true = true[permutation(len(true), seed)[:missing]]
    keys = fold(torch.tensor(seed), *true.unbind(1))
    by_tail, has_tail = negatives.swap_tail(true, keys)
    by_head, has_head = negatives.swap_head(true, keys)
    false = by_tail.where(has_tail[:, None], by_head)[has_tail | has_head]
    labels = torch.zeros(len(false), dtype=torch.bool)
    return Split(torch.cat([split.facts, false]), torch.cat([split.labels, labels]))
