"""Guesses at absent facts, for any model to judge. They come from a few sequences of relations, not from all pairs."""

from functools import cached_property

import torch
from torch import Tensor

from kgrl.graph import Graph
from kgrl.graph.joining import MAX_HOPS, Links
from kgrl.graph.noise import permutation
from kgrl.graph.paths import Trie, fans_of, reached_from
from kgrl.graph.segments import ranks

_FACTS, _PATHS, _TRIED, _KEPT = 200, 30, 40, 12  # facts that are joined, paths for each, and sequences
_DOUBT = 5  # wrong guesses that each sequence is charged with to begin with
_WEAK = 0.03  # a confidence
_PER_HEAD, _HEADS = 8, 64


class Proposer:
    """Works on the CPU."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.facts = graph, graph.facts
        self._sequences: dict[int, tuple[Tensor, Tensor]] = {}

    def heads(self, relation: int) -> Tensor:
        """The entities that may lack a fact of this relation, and from which a sequence can start."""
        edges = self._exits
        heads = edges[torch.isin(edges[:, 1], self.sequences(relation)[0][:, 0]), 0].unique()
        return (
            heads[~torch.isin(heads, edges[edges[:, 1] == relation, 0])]
            if self.graph.single_valued[relation]
            else heads
        )

    def propose(self, relation: int, heads: Tensor, graph: Graph | None = None) -> tuple[Tensor, Tensor]:
        """Facts that the graph lacks, the best few for each head, and the confidence in each."""
        (sequences, confidence), entities = self.sequences(relation), self.graph.num_entities
        graph = graph or self.graph
        fans, trie = fans_of(graph), Trie.of(sequences)
        found = [(self.facts[:0], confidence[:0])]
        for some in heads.split(_HEADS) if len(sequences) else ():
            head, sequence, tail = torch.from_numpy(reached_from(fans, trie, some.numpy(), loops=False)).T
            pairs, pair = (head * entities + tail).unique(return_inverse=True)
            # Sequences are far from independent, so the best counts and the rest only break ties.
            best = torch.zeros(len(pairs)).scatter_reduce_(0, pair, confidence[sequence], "amax")
            best += (1 - best) * 0.1 * torch.zeros_like(best).index_add_(0, pair, confidence[sequence]).tanh()
            facts = torch.stack([pairs // entities, torch.full_like(pairs, relation), pairs % entities], 1)
            new = ~graph.contains(facts)
            new &= ranks(best * new, facts[:, 0]) < _PER_HEAD
            found.append((facts[new], best[new]))
        return torch.cat([facts for facts, _ in found]), torch.cat([best for _, best in found])

    def sequences(self, relation: int) -> tuple[Tensor, Tensor]:
        """Those that often join the relation's ends, and the share of their guesses that is right for its heads."""
        if relation not in self._sequences:
            true = self.facts[self.facts[:, 1] == relation]
            true = true[permutation(len(true), 0, first=_FACTS).sort().values]
            joins = self._links.join(true[:, ::2], MAX_HOPS, _PATHS)
            rows = torch.column_stack([joins.pair, self.graph.relation[joins.edges].where(joins.edges >= 0, -1)])
            rows = rows[(rows[:, 1] != relation) | (rows[:, 2] >= 0)].unique(dim=0)  # not the fact itself
            sequences, support = rows[:, 1:].unique(dim=0, return_counts=True)
            sequences = sequences[support.argsort(descending=True, stable=True)[:_TRIED]]
            heads = true[:, 0].unique()
            heads = heads[permutation(len(heads), 0, first=_HEADS)].numpy()
            reached = reached_from(fans_of(self.graph), Trie.of(sequences), heads, loops=False)
            head, sequence, tail = torch.from_numpy(reached).T
            right = self.graph.contains(torch.stack([head, torch.full_like(head, relation), tail], 1))
            hits, guesses = (each.bincount(minlength=len(sequences)) for each in (sequence[right], sequence))
            confidence, order = (hits / (guesses + _DOUBT)).sort(descending=True, stable=True)
            kept = min(_KEPT, int((confidence > _WEAK).sum()))
            self._sequences[relation] = sequences[order[:kept]], confidence[:kept]
        return self._sequences[relation]

    @cached_property
    def _exits(self) -> Tensor:
        """The first edge of each fan."""
        return self.graph.triples(self.graph.fans[:-1])

    @cached_property
    def _links(self) -> Links:
        graph, degrees = self.graph, self.graph.degrees  # paths through hubs come last
        scores = degrees[graph.sources[:-1]].mul_(degrees[graph.target[:-1]]) ** -0.5
        return Links.of(graph, torch.arange(graph.num_edges), scores)
