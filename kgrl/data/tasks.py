"""Datasets that ask about a few relations only, with given lists of candidates."""

from collections.abc import Mapping, Sequence

import torch

from kgrl.data.building import Facts, Row
from kgrl.data.dataset import Dataset, Split
from kgrl.graph import Names
from kgrl.graph.noise import fold, uniform

VALIDATION_HEADS = 0.15


def build_tasks(
    facts: Sequence[Row],
    train: Sequence[Row],
    test: Sequence[Row],
    *,
    entity_labels: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Dataset:
    """`train` and `test` list true and false facts of the task relations, whose other `facts` are dropped.

    The test rows are kept as they are, even where a pair is listed as both true and false. Validation takes
    all training rows of some heads. Training sees no held-out fact as true, and no held-out row as false.
    """
    rows = [*facts, *train, *test]
    entities = Names("entity", {name for row in rows for name in (row[0], row[2])}, entity_labels)
    relations = Names("relation", {row[1] for row in rows})
    tasks = {row[1] for row in train}

    tested, answers = {row[:3] for row in test}, {row[:3] for row in test if all(row[3:])}
    listed = [row for row in set(train) if row[:3] not in (answers if all(row[3:]) else tested)]
    heads = torch.tensor([(relations.numbers[row[1]], entities.numbers[row[0]]) for row in listed])
    held_out = (uniform(fold(torch.tensor(seed), *heads.unbind(1))) < VALIDATION_HEADS).tolist()
    true = {row[:3] for row in listed if all(row[3:])}
    kept = [row for row, out in zip(listed, held_out, strict=True) if not out and all(row[3:]) == (row[:3] in true)]
    valid = [row for row, out in zip(listed, held_out, strict=True) if out]
    others = {row for row in facts if row[1] not in tasks}

    def number(some: Sequence[Row]) -> Split:
        return Facts.of(some).number(entities, relations)

    numbers = tuple(sorted(relations.numbers[task] for task in tasks))
    return Dataset(entities, relations, number([*others, *kept]), number(valid), number(test), ("test",), numbers)
