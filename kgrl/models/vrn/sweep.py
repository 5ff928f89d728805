"""One hop after another through the scopes of many entities at once, in bounded memory.

An *entry* is an entity that a sweep has reached at some depth. Its *root* is the row of the batch that it is for.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from kgrl.graph import Graph, Segments
from kgrl.graph.segments import distinct, first_best, log_sums

Result = TypeVar("Result")

MAX_EDGES = 2**19
"""The most that one sweep follows at a hop, unless it has a single root."""


class Crowded(Exception):
    """A sweep has too many roots. It tells the edges that each needs."""


def refuse_if_crowded(edges: Tensor) -> None:
    if len(edges) > 1 and edges.sum() > MAX_EDGES:
        raise Crowded(edges)


def by_edges(work: Callable[[Tensor], Result], rows: Tensor) -> Iterator[Result]:
    """Apply `work` to all `rows` or, where that is too crowded, to runs of them in order."""
    try:
        yield work(rows)
        return
    except Crowded as crowded:
        costs = crowded.args[0].tolist()
    starts, load = [], 0
    for row, cost in enumerate(costs):
        load += cost
        if row and load > MAX_EDGES:
            starts.append(row)
            load = cost
    for run in rows.tensor_split(starts):
        yield from by_edges(work, run)


class Exits(NamedTuple):
    """The fans that leave some entries."""

    entry: Tensor
    fan: Tensor
    relation: Tensor

    @classmethod
    def of(cls, graph: Graph, entities: Tensor, starting: bool) -> Self:
        (_, entry), fan = Segments.spanning(graph.fan_ptr, entities)
        if graph.has_closed and not starting:
            passing = ~graph.closed[entities[entry]]
            entry, fan = entry[passing], fan[passing]
        return cls(entry, fan, graph.relation.index_select(0, graph.fans.index_select(0, fan)))


class Hop(NamedTuple):
    """Where some exits lead. Edges that reach one entity from one *group* of exits make one new entry."""

    exits: Exits
    exit: Tensor  # [edges]
    edge: Tensor  # [edges], in the graph
    entry: Tensor  # [edges], the one that each reaches
    group: Tensor  # [entries]
    entity: Tensor  # [entries]

    @classmethod
    def along(cls, graph: Graph, exits: Exits, group: Tensor, groups: int) -> Self:
        fans, edge = Segments.spanning(graph.fans, exits.fan)
        keys = fans.spread(group * graph.num_entities).add_(graph.target.index_select(0, edge))
        keys, entry = distinct(keys, groups * graph.num_entities)
        group = keys // graph.num_entities
        return cls(exits, fans.row, edge, entry, group, keys.sub_(group, alpha=graph.num_entities))

    def total(self, values: Tensor) -> Tensor:
        """Sum over the edges into each entry: [exits] -> [entries]."""
        return values.new_zeros(len(self.entity)).scatter_add(0, self.entry, values.index_select(0, self.exit))


class Level(NamedTuple):
    """A hop, as a reasoner has scored it."""

    hop: Hop
    merit: Tensor  # [exits], how well each would serve as evidence
    root: Tensor  # [entries]
    score: Tensor  # [entries], the log of each one's weight as an answer


def merge(graph: Graph, levels: Sequence[Level], roots: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Add up an entity's entries at all depths. Gives sorted roots and entities, their scores, and each entry's row."""
    keys = torch.cat([level.hop.entity.add(level.root, alpha=graph.num_entities) for level in levels])
    keys, row = distinct(keys, roots * graph.num_entities)
    root, scores = keys // graph.num_entities, log_sums(torch.cat([level.score for level in levels]), row, len(keys))
    return root, keys.sub_(root, alpha=graph.num_entities), scores, row


def trace(levels: Sequence[Level], depth: Tensor, entry: Tensor, hops: int) -> Tensor:
    """A walk to each entry of `levels[depth]`, by the exits of most merit: [entries, hops, 2], as in `Readings`."""
    path, entry = entry.new_full((len(entry), hops, 2), -1), entry.clone()
    for level, (hop, merit, *_) in reversed(list(enumerate(levels))):
        rows = (depth >= level).nonzero()[:, 0]
        wanted = torch.zeros_like(hop.entity, dtype=torch.bool).index_fill_(0, entry[rows], True)
        edges = wanted.index_select(0, hop.entry).nonzero()[:, 0]
        exit = hop.exit[edges]
        exit = exit[first_best(merit[exit], hop.entry[edges], len(wanted))[entry[rows]]]
        path[rows, level] = torch.stack([hop.exits.relation[exit], hop.entity[entry[rows]]], 1)
        entry[rows] = hop.exits.entry[exit]
    return path
