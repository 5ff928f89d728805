"""A dataset in numbers."""

from typing import Any

import torch

from kgrl.data.dataset import Dataset
from kgrl.graph.difficulty import Difficulty


def summarise(data: Dataset) -> dict[str, Any]:
    """Counts of true facts, entities and relations; the splits; and the degrees of the training graph."""
    true = torch.cat([split.true for split in data.splits.values()]).unique(dim=0)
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
            }
            for name, split in data.splits.items()
        },
        "degree": {"median": int(degrees.median()), "max": int(degrees.max())},
        "facts_by_relation": dict(sorted(per_relation, key=lambda item: -item[1])),
    }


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
