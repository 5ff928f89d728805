"""The graph as compressed adjacency lists."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import torch
from torch import Tensor

from kgrl.graph.segments import Segments


class Graph:
    """A set of facts, each stored as two directed edges and sorted by (source, relation, target).

    With R relations, `r + R` is the inverse of `r`, and `2R` is `stay`, the step that goes nowhere. A
    *triple* is a row of (source, relation, target) numbers; a *fact* is a triple with a relation below R.
    A path may start or end at a `closed` entity, but not pass through it. `kinds` numbers the entities' types.
    """

    def __init__(
        self,
        facts: Tensor,
        num_entities: int,
        num_relations: int,
        closed: Sequence[int] = (),
        kinds: Tensor | None = None,
    ) -> None:
        self._marks, self.kinds, self.has_closed = (closed, kinds), kinds, bool(closed)
        self.closed = facts.new_zeros(num_entities, dtype=torch.bool).index_fill_(0, facts.new_tensor(closed), True)
        self.num_entities = num_entities
        self.num_relations = num_relations
        self.stay = 2 * num_relations
        keys = self._key(*torch.cat([facts, self.invert(facts)]).unbind(1)).unique()
        self.num_edges = len(keys)
        # One key past every edge, so that the result of any search can be used as an index.
        self.keys = torch.cat([keys, keys.new_tensor([self._key(num_entities, 0, 0)])])
        self.target = self.keys % num_entities
        self.relation = self.keys // num_entities % self.stay
        self.ptr = torch.searchsorted(self.keys, self._key(torch.arange(num_entities + 1, device=keys.device), 0, 0))
        # A *fan* is the edges that leave one entity by one relation. Fan `f` is edges `fans[f]:fans[f + 1]`, and
        # entity `e` has fans `fan_ptr[e]:fan_ptr[e + 1]`.
        self.fans = (self.keys // num_entities).diff(prepend=keys.new_tensor([-1])).nonzero()[:, 0]
        self.fan_ptr = torch.searchsorted(self.fans, self.ptr)
        self._copies = {self.keys.device: self}

    def to(self, device: torch.device) -> "Graph":
        """The graph on a device. Each copy is made once."""
        device = torch.empty(0, device=device).device  # with its index
        if device not in self._copies:
            moved = self._copies[device] = copy(self)
            vars(moved).pop("_fans_by_relation", None)
            vars(moved).update({name: x.to(device) for name, x in vars(self).items() if isinstance(x, Tensor)})
        return self._copies[device]

    def with_facts(self, facts: Tensor) -> "Graph":
        """Other facts, among the same entities."""
        return Graph(facts, self.num_entities, self.num_relations, *self._marks)

    @property
    def facts(self) -> Tensor:
        return self.triples((self.relation[:-1] < self.num_relations).nonzero()[:, 0])

    @cached_property
    def _ranges(self) -> Tensor:
        relation, target = self.relation[:-1], self.target[:-1]
        keys = relation * self.num_entities + target
        if self.kinds is not None:
            kinds, order = self.kinds.to(keys.device).sort()
            used = torch.stack([relation, self.kinds.to(keys.device)[target]], 1).unique(dim=0)
            relation, kind = used[used[:, 1] >= 0].T.contiguous()
            rows = Segments.of(torch.searchsorted(kinds, kind + 1) - (first := torch.searchsorted(kinds, kind)))
            keys = torch.cat([keys, rows.spread(relation) * self.num_entities + order[rows.count_from(first)]])
        return keys.unique()

    def ranges(self) -> Tensor:
        """Sorted `relation * entities + target`, for all plausible targets: its own, and others of their kinds."""
        return self._ranges.to(self.keys.device)

    @property
    def degrees(self) -> Tensor:
        return self.ptr.diff()

    @cached_property
    def mean_fan_out(self) -> Tensor:
        """For each relation and inverse, the mean number of its edges that leave an entity which has any."""
        sources = self.relation[self.fans[:-1]]
        return self.relation[:-1].bincount(minlength=self.stay) / sources.bincount(minlength=self.stay).clamp(min=1)

    def arrivals(self, relations: Tensor) -> Tensor:
        """How many edges of each of these relations lead to each entity: [relation, entity]."""
        ptr, sources, sizes = self._fans_by_relation
        rows, fans = Segments.spanning(ptr, self.inverse(relations))
        return sizes.new_zeros(len(relations), self.num_entities).index_put_((rows.row, sources[fans]), sizes[fans])

    @cached_property
    def _fans_by_relation(self) -> tuple[Tensor, Tensor, Tensor]:
        source, relation, _ = self.triples(self.fans[:-1]).unbind(1)
        order = relation.argsort(stable=True)
        return Segments.of(relation.bincount(minlength=self.stay)).ptr, source[order], self.fans.diff()[order]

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
        links = torch.zeros_like(first)
        joined = (self._pairs[first] == keys).nonzero()[:, 0]
        return first, links.index_copy_(0, joined, torch.searchsorted(self._pairs, keys[joined] + 1) - first[joined])

    @cached_property
    def _pairs(self) -> Tensor:
        return (self.keys // (self.stay * self.num_entities) * self.num_entities + self.target).sort().values

    def _key(self, source: Tensor | int, relation: Tensor | int, target: Tensor | int) -> Tensor:
        return torch.as_tensor((source * self.stay + relation) * self.num_entities + target)
