"""A dataset in numbers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgrl.data.cells import Column
from kgrl.data.dataset import Dataset, Split
from kgrl.data.files import FACT
from kgrl.data.tables import Table
from kgrl.graph.difficulty import Difficulty
from kgrl.graph.noise import fold, permutation
from kgrl.graph.sorting import ordered

_NAMED, _SAMPLED = 5, 10_000
_INVERSE, _NOTABLE = 0.6, 0.05  # shares of facts


def summarise(data: Dataset) -> dict[str, Any]:
    """Counts of true facts, entities and relations; the splits; and the degrees of the training graph."""
    true = Split.join([*data.splits.values()]).true
    per_relation = zip(data.relations.ids, true[:, 1].bincount(minlength=len(data.relations)).tolist(), strict=True)
    degrees = data.graph.degrees
    return {
        "facts": len(true),
        "entities": len(data.entities),
        "relations": len(data.relations),
        "splits": {
            name: {
                "true": int(split.labels.sum()),
                "false": int((~split.labels).sum()),
                "with_unseen_entity": int((degrees[split.true[:, ::2]] == 0).any(1).sum()),
                **_leakage(data, split.true[: len(split.true) * (name != "train")]),
            }
            for name, split in data.splits.items()
        },
        "duplicate_rows": _count_repeats(data.tables),
        "degree": {"median": int(degrees.median()), "max": int(degrees.max())},
        "facts_by_relation": dict(sorted(per_relation, key=lambda item: -item[1])),
    }


def _count_repeats(tables: Sequence[Table]) -> int:
    if not tables:
        return 0
    keys = torch.tensor(0)
    for name in FACT:
        keys = fold(keys, torch.from_numpy(Column.join([table.columns[name] for table in tables]).map(hash, "int64")))
    return len(keys) - len(ordered(keys, distinct=True))


def describe_test(data: Dataset) -> str:
    """What a reader of scores on the test facts must know."""
    true, notes = data.test.true, []
    if data.scope.relations and len(true):
        names = [repr(data.relations.label(relation)) for relation in data.scope.relations]
        which = ", ".join(names) if len(names) <= _NAMED else f"{len(names)} relations"
        notes.append(f"Tested on {len(true):,} true and {len(data.test.facts) - len(true):,} false facts of {which}.")
    if len(true) and (share := _leakage(data, true)["mirrored_in_train"] / len(true)) >= _NOTABLE:
        notes.append(f"{share:.0%} of the true test facts are in training the other way round, which makes them easy.")
    return " ".join(notes)


def _leakage(data: Dataset, facts: Tensor) -> dict[str, int]:
    """How many facts have their mirror image in training, under their relation or its usual inverse, or any link."""
    graph, relations = data.graph, len(data.relations)

    def links(some: Tensor) -> tuple[Tensor, Tensor]:
        """For each link between a fact's ends: the fact, and its relation paired with the link's from head to tail."""
        row, found = graph.between(some[:, 0], some[:, 2])
        relation = found[:, 1].where(found[:, 0] == some[row, 0], graph.inverse(found[:, 1]))
        return row, some[row, 1] * graph.stay + relation

    sample = data.train.true[permutation(len(data.train.true), 0, first=_SAMPLED)]
    pairs, counts = links(sample)[1].unique(return_counts=True)
    usual = pairs[counts > _INVERSE * sample[:, 1].bincount(minlength=relations)[pairs // graph.stay]]
    row, pairs = links(facts)
    backward = pairs % graph.stay - relations
    mirrored = (backward >= 0) & (torch.isin(pairs, usual) | (backward == facts[row, 1]))
    return {"mirrored_in_train": len(row[mirrored].unique()), "linked_in_train": len(row.unique())}


def difficulties(data: Dataset, all_splits: bool = False) -> list[dict[str, Any]]:
    """Each relation's difficulty, hardest first. It is counted on the training facts, as training counts it."""
    graph = data.graph_of(*data.splits) if all_splits else data.graph
    difficulty, facts = Difficulty.of(graph), graph.relation[:-1].bincount(minlength=graph.stay)
    columns = {"facts": facts, **difficulty._asdict(), "factor": difficulty.factor}
    rows = [
        {"relation": id_, "relation_label": data.relations.label(number)}
        | {name: column[number].item() for name, column in columns.items()}
        for number, id_ in enumerate(data.relations.ids)
    ]
    return sorted(rows, key=lambda row: row["factor"])
