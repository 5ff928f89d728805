"""What to hide along with the fact that is being judged."""

from typing import Literal

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.graph import Graph
from kgrl.graph.noise import fold, permutation

Hide = Literal["fact", "mirror", "half_mirror", "pair"]
"""The fact alone; its mirror image (tail, relation, head) too, always or for half of the facts; or all that
joins its two entities."""


def hidden_with(graph: Graph, facts: Tensor, hide: Hide) -> tuple[Tensor, Tensor]:
    """For `[queries, n, 3]` facts, the triples to hide and the query to hide each from."""
    query = torch.arange(len(facts), device=facts.device).repeat_interleave(facts.shape[1])
    facts = facts.flatten(0, 1)
    if hide == "pair":
        row, links = graph.between(facts[:, 0], facts[:, 2])
        return links, query[row]
    if hide == "mirror":
        return torch.cat([facts, facts.flip(1)]), query.repeat(2)
    if hide == "half_mirror":
        alone = fold(facts[:, 0], facts[:, 2]) % 2 == 0
        return torch.cat([facts, facts.where(alone[:, None], facts.flip(1))]), query.repeat(2)
    return facts, query


def shortcuts(graph: Graph, facts: Tensor) -> tuple[float, float]:
    """The shares of facts whose two entities the graph joins by their mirror image, and by another relation."""
    mirrored = graph.contains(facts.flip(1)) & (facts[:, 0] != facts[:, 2])
    row, links = graph.between(facts[:, 0], facts[:, 2])
    linked = row[links[:, 1] % graph.num_relations != facts[row, 1]].unique()
    return int(mirrored.sum()) / len(facts), len(linked) / len(facts)


def choose_hiding(data: Dataset) -> Hide:
    """Hide the shortcuts that training facts have and validation facts lack, or a model learns to need them."""
    train = data.train.true
    train_mirror, train_other = shortcuts(data.graph, train[permutation(len(train), 0, first=10_000)])
    valid_mirror, valid_other = shortcuts(data.graph, data.valid.true)
    if valid_other < train_other / 10:
        return "pair"
    return "mirror" if valid_mirror < train_mirror / 10 else "fact"
