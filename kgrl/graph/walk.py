"""The environment in which every agent walks."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.graph.adjacency import Graph
from kgrl.graph.segments import Segments, ptr_of

_FRACTION = 24  # positions along an edge list are fixed-point numbers with this many bits after the point


class Actions(NamedTuple):
    """What each walker can do next, as ragged rows. The first action of a row is to stay."""

    rows: Segments
    relation: Tensor  # [actions]
    target: Tensor  # [actions]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, one after another."""
        rows = Segments.of(torch.cat([part.rows.ptr.diff() for part in parts]))
        return cls(rows, torch.cat([part.relation for part in parts]), torch.cat([part.target for part in parts]))

    def avoiding(self, graph: Graph, node: Tensor, goal: Tensor) -> "Actions":
        """A walker may enter no closed entity but its goal, and stops there. Such actions become staying."""
        if not graph.has_closed:
            return self
        barred = graph.closed[self.target] & (self.target != self.rows.spread(goal))
        barred |= self.rows.spread(graph.closed[node] & (node == goal))
        return Actions(
            self.rows, self.relation.where(~barred, graph.stay), self.target.where(~barred, self.rows.spread(node))
        )


class Environment:
    """A graph as each query of a batch may see it.

    Triple `hidden[i]` is hidden, in both directions, from query `hidden_from[i]`. That query is offered
    exactly the actions that it would be offered in a graph without the triple.
    """

    def __init__(self, graph: Graph, hidden: Tensor, hidden_from: Tensor, max_actions: int | None = None) -> None:
        self.graph = graph
        self.max_edges = graph.num_edges if max_actions is None else max_actions - 1
        edges = graph.find(torch.stack([hidden, graph.invert(hidden)]))
        self._hidden = self._key(hidden_from, edges)[edges >= 0].unique()

    def allows(self, query: Tensor, triples: Tensor) -> Tensor:
        """Whether each query may walk its triple."""
        edge = self.graph.find(triples * (moves := triples[:, 1:2] < self.graph.stay))
        return moves[:, 0] & (edge >= 0) & (self._hidden_among(query, edge, edge + 1)[1] == 0)

    def adjacent(self, query: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Whether each query may walk an edge from `a` to `b`."""
        pair, links = self.graph.pair(a, b)
        keys = self._key(query, pair)
        return links > torch.searchsorted(self._hidden_pairs, keys + 1) - torch.searchsorted(self._hidden_pairs, keys)

    @cached_property
    def _hidden_pairs(self) -> Tensor:
        query, edge = self.hidden_edges()
        source, _, target = self.graph.triples(edge).unbind(1)
        return self._key(query, self.graph.pair(source, target)[0]).sort().values

    def hidden_edges(self) -> tuple[Tensor, Tensor]:
        """Each query and edge that is hidden from it, in order."""
        return self._hidden // (self.graph.num_edges + 1), self._hidden % (self.graph.num_edges + 1)

    def fans(self, query: Tensor, node: Tensor) -> tuple[Segments, Tensor, Tensor]:
        """Each walker's relations, as ragged rows, and how many edges of each it may take, which may be none."""
        graph = self.graph
        rows, fan = Segments.spanning(graph.fan_ptr, node)
        first, end = graph.fans[fan], graph.fans[fan + 1]
        return rows, graph.relation[first], end - first - self._hidden_among(rows.spread(query), first, end)[1]

    def exits(self, query: Tensor, node: Tensor) -> tuple[Segments, Tensor]:
        """The relations by which each walker can leave, as ragged rows."""
        rows, relation, size = self.fans(query, node)
        return Segments.of(ptr_of(size > 0)[rows.ptr].diff()), relation[size > 0]

    def actions(self, query: Tensor, node: Tensor, noise: Tensor, relation: Tensor | None = None) -> Actions:
        """The actions of walkers that work on `query` and stand on `node`: all, or those of one `relation` each.

        Past `max_actions`, edges are taken at even intervals from a start that `noise` (uniform, one number
        a walker) decides. Each edge of a hub is then as likely as any other, and each relation has its share.
        """
        graph = self.graph
        first, end = graph.ptr[node], graph.ptr[node + 1]
        if relation is not None:
            first, count = graph.span(node, relation)
            end = first + count * (relation < graph.stay)
        first_hidden, num_hidden = self._hidden_among(query, first, end)
        visible = end - first - num_hidden
        offered = visible.clamp(max=self.max_edges)
        rows = Segments.of(offered + 1)

        # Number the edges as if the hidden ones were not in the list. Slot j of a row gets edge
        # `start + j * step`, and slot 0 is overwritten below. All rows are built as one running sum.
        step = (visible.clamp(min=1) << _FRACTION) // offered.clamp(min=1)
        start = (first << _FRACTION) + (noise * step).long() - step
        stay = rows.ptr[:-1]
        increments = rows.spread(step).index_copy_(0, stay, start - F.pad(start + offered * step, (1, -1)))

        # Each hidden edge pushes the rest of its row along by one.
        gaps = Segments.of(num_hidden)
        nth = gaps.count_from(torch.zeros_like(node))
        place = self._hidden[gaps.spread(first_hidden) + nth] % (graph.num_edges + 1) - nth
        slot = -((gaps.spread(start) - (place << _FRACTION)) // gaps.spread(step))  # rounded up
        push = (slot <= gaps.spread(offered)).long() << _FRACTION
        increments.index_add_(0, gaps.spread(stay) + slot * push.sign(), push)
        increments.index_add_(0, stay[1:], torch.zeros_like(node).index_add_(0, gaps.row, -push)[:-1])

        edge = increments.cumsum_(0).bitwise_right_shift_(_FRACTION).index_fill_(0, stay, 0)
        return Actions(
            rows,
            graph.relation.index_select(0, edge).index_fill_(0, stay, graph.stay),
            graph.target.index_select(0, edge).index_copy_(0, stay, node),
        )

    def _hidden_among(self, query: Tensor, first: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """The place of each query's first hidden edge in a range of edges, and how many there are."""
        place = torch.searchsorted(self._hidden, self._key(query, first))
        return place, torch.searchsorted(self._hidden, self._key(query, end)) - place

    def _key(self, query: Tensor, edge: Tensor) -> Tensor:
        return query * (self.graph.num_edges + 1) + edge
