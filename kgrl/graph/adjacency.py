"""The graph as compressed adjacency lists."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.graph.segments import Segments, ptr_of
from kgrl.graph.sorting import divide, order_of, ordered, quotients

_SINGLE = 1.2  # edges for each entity


class Index(NamedTuple):
    """The first three have one entry past the edges, so that the result of any search can be looked up."""

    keys: Tensor
    target: Tensor
    relation: Tensor
    ptr: Tensor  # [entities + 1], each one's first edge
    fans: Tensor  # [fans + 1], each one's first edge. A *fan* is the edges that leave one entity by one relation.
    fan_ptr: Tensor  # [entities + 1], each one's first fan


class Targets(NamedTuple):
    ptr: Tensor  # [2 * relations + 1]
    entity: Tensor  # in order, within a relation
    edges: Tensor  # how many of the relation's lead to it


class Graph:
    """A set of facts, each stored as two directed edges and sorted by (source, relation, target).

    With R relations, `r + R` is the inverse of `r`, and `2R` is `stay`, the step that goes nowhere. A
    *triple* is a row of (source, relation, target) numbers; a *fact* is a triple with a relation below R.
    A path may start or end at a `closed` entity, but not pass through it. `kinds` numbers the entities' types.
    """

    def __init__(
        self,
        facts: Tensor | Index,
        num_entities: int,
        num_relations: int,
        closed: Sequence[int] = (),
        kinds: Tensor | None = None,
    ) -> None:
        self.num_entities, self.num_relations, self.stay = num_entities, num_relations, 2 * num_relations
        index = facts if isinstance(facts, Index) else self._index(self._keys(facts))
        self.keys, self.target, self.relation, self.ptr, self.fans, self.fan_ptr = index
        self.num_edges = len(self.keys) - 1
        self._marks, self.kinds, self.has_closed = (closed, kinds), kinds, bool(closed)
        self.closed = self.ptr.new_zeros(num_entities, dtype=torch.bool).index_fill_(
            0, self.ptr.new_tensor(closed), True
        )
        self._copies: dict[torch.device, Graph] = {}

    def _keys(self, facts: Tensor) -> Tensor:
        head, relation, tail = facts.unbind(1)
        last = facts.new_tensor([self.num_entities * self.stay * self.num_entities])
        keys = torch.cat([self._key(head, relation, tail), self._key(tail, relation + self.num_relations, head), last])
        return ordered(keys, distinct=True)

    def _index(self, keys: Tensor) -> Index:
        entities = self.num_entities
        exits, target = divide(keys, entities)
        ptr = torch.searchsorted(exits, torch.arange(entities + 1, device=keys.device) * self.stay)
        fans = F.pad(exits[1:] != exits[:-1], (1, 0), value=True).nonzero()[:, 0]
        relation = exits.sub_(quotients(exits, self.stay).mul_(self.stay))
        return Index(keys, target, relation, ptr, fans, torch.searchsorted(fans, ptr))

    @property
    def index(self) -> Index:
        return Index(self.keys, self.target, self.relation, self.ptr, self.fans, self.fan_ptr)

    def to(self, device: torch.device) -> "Graph":
        """The graph on a device. Each copy is made once."""
        device = torch.empty(0, device=device).device  # with its index
        if device == self.keys.device:
            return self
        if device not in self._copies:
            self._copies[self.keys.device] = self  # only now: a graph in a cycle is not freed when it is dropped
            moved = self._copies[device] = copy(self)
            vars(moved).pop("targets", None)
            vars(moved).update({name: x.to(device) for name, x in vars(self).items() if isinstance(x, Tensor)})
        return self._copies[device]

    def with_facts(self, facts: Tensor) -> "Graph":
        """Other facts, among the same entities."""
        return Graph(facts, self.num_entities, self.num_relations, *self._marks)

    def without(self, facts: Tensor) -> "Graph":
        """Less some facts, which it need not hold."""
        edges = self.find(torch.cat([facts, self.invert(facts)]))
        kept = torch.ones_like(self.keys, dtype=torch.bool).index_fill_(0, edges[edges >= 0], False)
        return Graph(self._index(self.keys[kept]), self.num_entities, self.num_relations, *self._marks)

    @property
    def facts(self) -> Tensor:
        return self.triples((self.relation[:-1] < self.num_relations).nonzero()[:, 0])

    @cached_property
    def targets(self) -> Targets:
        """The entities to which each relation leads."""
        first = self.fans[:-1]
        relation = self.inverse(self.relation.index_select(0, first))
        order = order_of(relation, self.stay)
        entity = torch.repeat_interleave(self.fan_ptr.diff()).index_select(0, order)
        return Targets(ptr_of(relation.bincount(minlength=self.stay)), entity, self.fans.diff().index_select(0, order))

    @cached_property
    def _ranges(self) -> Tensor:
        ptr, target, _ = self.targets
        relation = torch.repeat_interleave(ptr.diff())
        keys = relation * self.num_entities + target
        if self.kinds is None:
            return keys
        kinds, order = self.kinds.to(keys.device).sort()
        kind = self.kinds.to(keys.device)[target]
        relation, kind = divide(ordered((relation * self.num_entities + kind)[kind >= 0], True), self.num_entities)
        rows = Segments.of(torch.searchsorted(kinds, kind + 1) - (first := torch.searchsorted(kinds, kind)))
        return ordered(
            torch.cat([keys, rows.spread(relation) * self.num_entities + order[rows.count_from(first)]]), True
        )

    def ranges(self) -> Tensor:
        """Sorted `relation * entities + target`, for all plausible targets: its own, and others of their kinds."""
        return self._ranges.to(self.keys.device)

    def range_of(self, relation: int) -> Tensor:
        """One relation's plausible targets."""
        bounds = self.keys.new_tensor([relation, relation + 1]) * self.num_entities
        first, end = torch.searchsorted(self.ranges(), bounds).tolist()
        return self.ranges()[first:end] - bounds[0]

    @property
    def sources(self) -> Tensor:
        """As `target` and `relation`: one for each edge, and one past them."""
        return quotients(self.keys, self.stay * self.num_entities)

    @property
    def degrees(self) -> Tensor:
        return self.ptr.diff()

    @cached_property
    def mean_fan_out(self) -> Tensor:
        """For each relation and inverse, the mean number of its edges that leave an entity which has any."""
        sources = self.relation[self.fans[:-1]]
        return self.relation[:-1].bincount(minlength=self.stay) / sources.bincount(minlength=self.stay).clamp(min=1)

    @property
    def single_valued(self) -> Tensor:
        """For each relation and inverse, whether an entity that has it seldom has it twice."""
        return self.mean_fan_out < _SINGLE

    def arrivals(self, relations: Tensor) -> Tensor:
        """How many edges of each of these relations lead to each entity: [relation, entity]."""
        ptr, entity, edges = self.targets
        rows, items = Segments.spanning(ptr, relations)
        return edges.new_zeros(len(relations), self.num_entities).index_put_((rows.row, entity[items]), edges[items])

    def inverse(self, relations: Tensor) -> Tensor:
        return (relations + self.num_relations) % self.stay

    def invert(self, triples: Tensor) -> Tensor:
        """The same triples, walked the other way."""
        source, relation, target = triples.unbind(-1)
        return torch.stack([target, self.inverse(relation), source], -1)

    def either_way(self, triples: Tensor, keys: Tensor) -> Tensor:
        """Each triple as it is or inverted, as its key decides."""
        return triples.where(keys[:, None] % 2 == 0, self.invert(triples))

    def triples(self, edges: Tensor) -> Tensor:
        source = self.keys[edges] // (self.stay * self.num_entities)
        return torch.stack([source, self.relation[edges], self.target[edges]], -1)

    def find(self, triples: Tensor) -> Tensor:
        """Each triple's edge number, or -1."""
        keys = self._key(*triples.unbind(-1))
        edges = torch.searchsorted(self.keys, keys)
        return edges.where(self.keys[edges] == keys, -1)

    def contains(self, triples: Tensor) -> Tensor:
        return self.find(triples) >= 0

    def span(self, source: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """The first edge that leaves each source by each relation, and how many do."""
        key = self._key(source, relation, 0)
        first = torch.searchsorted(self.keys, key)
        return first, torch.searchsorted(self.keys, key + self.num_entities) - first

    def answers(self, queries: Tensor) -> tuple[Segments, Tensor]:
        """The targets of each row that starts with (source, relation), as ragged rows."""
        first, count = self.span(queries[:, 0], queries[:, 1])
        rows = Segments.of(count)
        return rows, self.target[rows.count_from(first)]

    def between(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """All that joins `a[i]` and `b[i]`, as the `i` and the triple of each link, in either direction."""
        degree_a, degree_b = self.ptr[a + 1] - self.ptr[a], self.ptr[b + 1] - self.ptr[b]
        near, far = a.where(degree_a <= degree_b, b), b.where(degree_a <= degree_b, a)
        rows, edges = Segments.spanning(self.ptr, near)
        joins = self.target[edges] == rows.spread(far)
        return rows.row[joins], self.triples(edges[joins])

    def pair(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """A number for each (a, b) that edges join, and how many do: 0 if the number is another pair's."""
        keys = a * self.num_entities + b
        first = torch.searchsorted(self._pairs, keys)
        links = (self._pairs[first] == keys).long()
        several = (self._pairs[first + links] == keys).nonzero()[:, 0]  # few are, and a search is slow
        return first, links.index_copy_(0, several, torch.searchsorted(self._pairs, keys[several] + 1) - first[several])

    @cached_property
    def _pairs(self) -> Tensor:
        return ordered(self.sources.mul_(self.num_entities).add_(self.target))

    def _key(self, source: Tensor, relation: Tensor, target: Tensor | int) -> Tensor:
        return relation.add(source, alpha=self.stay).mul_(self.num_entities) + target
