"""What KagNet is measured against, besides its own text encoder."""

import torch
from torch import Tensor, nn

from kgrl.graph import Graph
from kgrl.graph.noise import permutation
from kgrl.models.kagnet.schemas import Schemas

_MOST_WEIGHTS = 2**18  # with more sequences than this, some share a weight


class PathCounts(nn.Module):
    """A score with no text and no concepts: a weighted sum of the log counts of each sequence of relations."""

    def __init__(self, graph: Graph, hops: int) -> None:
        super().__init__()
        self.base = graph.stay + 1
        self.weights = nn.Parameter(torch.zeros(min(self.base**hops, _MOST_WEIGHTS - 1)))

    def forward(self, schemas: Schemas, relation: Tensor) -> Tensor:
        """`relation` is that of each edge."""
        relations = schemas.relations(relation)
        size, digits = len(self.weights), self.base ** torch.arange(relations.shape[1], device=relations.device)
        choice = schemas.by_choice.row[schemas.by_pair.row]
        keys, counts = (choice * size + ((relations + 1) * digits).sum(1) % size).unique(return_counts=True)
        terms = self.weights.index_select(0, keys % size) * counts.log1p()
        return terms.new_zeros(len(schemas.pair_ptr) - 1).index_add(0, keys // size, terms)


def shuffled_relations(graph: Graph) -> Tensor:
    """A relation for each edge, as in `graph.relation`, after the facts have swapped theirs at random."""
    facts = (graph.relation[:-1] < graph.num_relations).nonzero()[:, 0]
    relation = graph.relation.clone()
    relation[facts] = dealt = relation[facts[permutation(len(facts), 0)]]
    relation[graph.find(graph.invert(graph.triples(facts)))] = graph.inverse(dealt)
    return relation
