"""False facts that look like true ones."""

from functools import cached_property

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
        self.graph, self._pool = graph, graph.ranges()  # the plausible targets of each relation, in order
        starts = torch.arange(graph.stay + 1, device=self._pool.device) * graph.num_entities
        self._pool_ptr = torch.searchsorted(self._pool, starts)
        self._halvings = int(graph.targets.edges.max()).bit_length()

    def swap_tail(self, facts: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """A false fact for each fact, and whether one exists. Where none does, the fact itself is returned."""
        graph, (head, relation, tail) = self.graph, facts.unbind(1)
        first, num_true = graph.span(head, relation)
        num_false = self._pool_ptr[relation + 1] - self._pool_ptr[relation] - num_true
        place, base = self._pool_ptr[relation] + (uniform(keys) * num_false).long(), relation * graph.num_entities
        # Bisect for the most true answers n, such that the n-th is among the first k + n of the pool.
        skipped = torch.zeros_like(place)
        for step in reversed(range(self._halvings)):
            more = (skipped + 2**step).minimum(num_true)
            passed = (
                base + graph.target[first + more - 1] <= self._pool[(place + more - 1).clamp(max=len(self._pool) - 1)]
            )
            skipped = more.where(passed, skipped)
        exists = num_false > 0
        return torch.stack(
            [head, relation, (self._pool[(place + skipped) * exists] - base).where(exists, tail)], 1
        ), exists

    def swap_head(self, facts: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        swapped, exists = self.swap_tail(self.graph.invert(facts), keys)
        return self.graph.invert(swapped), exists

    def can_swap(self, facts: Tensor) -> Tensor:
        """Whether `swap_tail` finds a false fact."""
        return self._pool_ptr.diff()[facts[:, 1]] > self.graph.span(facts[:, 0], facts[:, 1])[1]

    def popular_tail(self, facts: Tensor, keys: Tensor) -> Tensor:
        """With the tail of a random fact of the same relation. The result may be true."""
        ptr, entity, _ = self.graph.targets
        first, end = (self._uses[ptr[facts[:, 1] + step]] for step in (0, 1))
        place = torch.searchsorted(self._uses, first + (uniform(keys) * (end - first)).long(), right=True) - 1
        return torch.column_stack([facts[:, :2], entity[place.clamp(max=len(entity) - 1)]])

    @cached_property
    def _uses(self) -> Tensor:
        return ptr_of(self.graph.targets.edges)

    def any_tail(self, facts: Tensor, keys: Tensor) -> Tensor:
        """With any entity for a tail. The result may be true."""
        return torch.column_stack([facts[:, :2], (uniform(keys) * self.graph.num_entities).long()])

    def true_rival(self, facts: Tensor, keys: Tensor) -> Tensor:
        """For each (head, relation, _), a random fact of the graph that starts the same, or else itself."""
        first, count = self.graph.span(facts[:, 0], facts[:, 1])
        return self.graph.triples(first + (uniform(keys) * count).long()).where(count[:, None] > 0, facts)
