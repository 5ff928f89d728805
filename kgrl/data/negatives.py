"""False facts that look like true ones."""

import torch
from torch import Tensor

from kgrl.graph import Graph
from kgrl.graph.noise import uniform
from kgrl.graph.segments import ptr_of


class Negatives:
    """Swaps one end of a fact for an entity that has that role in that relation, or is of a type that does.

    It never makes a known fact. The draw is uniform and exact, with no retries: pick the k-th of the entities that
    remain, then step over the true answers that come before it.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        edges = torch.arange(graph.num_edges, device=graph.keys.device)
        source, relation, target = graph.triples(edges).unbind(1)
        # The pool lists the plausible targets of each relation, in order.
        place = torch.searchsorted(pool := graph.ranges(), relation * graph.num_entities + target)
        self._pool = pool % graph.num_entities
        self._pool_ptr = torch.searchsorted(pool, torch.arange(graph.stay + 1).to(pool) * graph.num_entities)
        self._uses = ptr_of(place.bincount(minlength=len(pool)))
        # For each edge, how many false answers to its (source, relation) come before its target.
        first, _ = graph.span(source, relation)
        self._false_before = first * graph.num_entities + (place - self._pool_ptr[relation]) - (edges - first)

    def swap_tail(self, facts: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """A false fact for each fact, and whether one exists. Where none does, the fact itself is returned."""
        head, relation, tail = facts.unbind(1)
        first, num_true = self.graph.span(head, relation)
        num_false = self._pool_ptr[relation + 1] - self._pool_ptr[relation] - num_true
        k = (uniform(keys) * num_false).long()
        skipped = torch.searchsorted(self._false_before, first * self.graph.num_entities + k, right=True) - first
        exists = num_false > 0
        drawn = self._pool[(self._pool_ptr[relation] + k + skipped.minimum(num_true)) * exists]
        return torch.stack([head, relation, drawn.where(exists, tail)], 1), exists

    def swap_head(self, facts: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        swapped, exists = self.swap_tail(self.graph.invert(facts), keys)
        return self.graph.invert(swapped), exists

    def can_swap(self, facts: Tensor) -> Tensor:
        """Whether `swap_tail` finds a false fact."""
        return self._pool_ptr.diff()[facts[:, 1]] > self.graph.span(facts[:, 0], facts[:, 1])[1]

    def popular_tail(self, facts: Tensor, keys: Tensor) -> Tensor:
        """With the tail of a random fact of the same relation. The result may be true."""
        first, end = (self._uses[self._pool_ptr[facts[:, 1] + step]] for step in (0, 1))
        place = torch.searchsorted(self._uses, first + (uniform(keys) * (end - first)).long(), right=True) - 1
        return torch.column_stack([facts[:, :2], self._pool[place.clamp(max=len(self._pool) - 1)]])

    def any_tail(self, facts: Tensor, keys: Tensor) -> Tensor:
        """With any entity for a tail. The result may be true."""
        return torch.column_stack([facts[:, :2], (uniform(keys) * self.graph.num_entities).long()])

    def true_rival(self, facts: Tensor, keys: Tensor) -> Tensor:
        """For each (head, relation, _), a random fact of the graph that starts the same, or else itself."""
        first, count = self.graph.span(facts[:, 0], facts[:, 1])
        return self.graph.triples(first + (uniform(keys) * count).long()).where(count[:, None] > 0, facts)
