"""Finds the best paths between given pairs of entities. This is irregular work, so it is Numba, on the CPU."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numba import njit
from torch import Tensor

from kgrl.graph.adjacency import Graph
from kgrl.graph.paths import Array, kernel

MAX_HOPS = 3


class Joins(NamedTuple):
    """Paths are grouped by pair, and are best first within each."""

    pair: Tensor  # [paths]
    edges: Tensor  # [paths, hops], numbered as in `Graph`, then -1
    score: Tensor  # [paths], the product of its edges' scores
    counts: Tensor  # [pairs, hops], of all the paths of each length, kept or not


class Links(NamedTuple):
    """Some of a graph's edges, each with a score. An edge's way back must be among them, with the same score."""

    ptr: Array  # [entities + 1]
    target: Array  # [links]
    score: Array
    edge: Array
    back: Array  # the edge that walks the same fact the other way
    closed: Array  # [entities]

    @classmethod
    def of(cls, graph: Graph, edges: Tensor, scores: Tensor) -> Self:
        """From edges in ascending order."""
        triples = graph.triples(edges)
        columns = torch.searchsorted(edges, graph.ptr), triples[:, 2], edges, graph.find(graph.invert(triples))
        ptr, target, edge, back = (column.int().numpy() for column in columns)
        return cls(ptr, target, scores.float().numpy(), edge, back, graph.closed.numpy())

    def join(self, pairs: Tensor, hops: int, keep: int) -> Joins:
        """The `keep` best paths of at most `hops` for each row of (source, target). No path meets an entity twice.

        Of paths that score the same, those with the lower edge numbers win. Sort the pairs: work is shared between
        neighbouring pairs with one source.
        """
        found = _join(self, np.ascontiguousarray(pairs.numpy(), np.int32), hops, keep)
        pair, edges, score, counts = map(torch.from_numpy, found)
        return Joins(pair.long(), edges[:, :hops], score, counts[:, :hops])


@kernel
def _join(links: Links, pairs: Array, hops: int, keep: int) -> tuple[Array, Array, Array, Array]:
    """Meets in the middle: the walks of up to two hops from a source are listed by their ends, and the last hop
    is taken backwards from each target."""
    ptr, target, score, edge, back, closed = links
    pair, edges = np.empty(len(pairs) * keep, np.int32), np.empty((len(pairs) * keep, MAX_HOPS), np.int32)
    scores, counts = np.empty(len(pair), np.float32), np.zeros((len(pairs), MAX_HOPS), np.int32)
    # A walk is its two links and the previous walk with the same end. `seen` says whose walks `last` holds.
    last, seen = np.empty(len(ptr) - 1, np.int32), np.full(len(ptr) - 1, -1, np.int32)
    walks, end, started = np.empty((len(target) + 1, 3), np.int32), 0, -1
    for row in range(len(pairs)):
        source, goal = pairs[row, 0], pairs[row, 1]
        if row == 0 or source != pairs[row - 1, 0]:
            started, listed = row, 0
            for first in range(ptr[source], ptr[source + 1]):
                middle = target[first]
                if middle == source or closed[middle]:
                    continue
                if listed + ptr[middle + 1] - ptr[middle] >= len(walks):  # parallel edges repeat a fan
                    walks = np.concatenate((walks, walks))
                for second in range(ptr[middle] - 1, ptr[middle + 1] if hops > 2 else ptr[middle]):
                    short = second < ptr[middle]
                    there = middle if short else target[second]
                    if short or (there != source and there != middle and not closed[there]):
                        walks[listed, 0], walks[listed, 1] = first, -1 if short else second
                        walks[listed, 2] = last[there] if seen[there] == started else -1
                        last[there], seen[there] = listed, started
                        listed += 1
        begin = end
        for link in range(ptr[goal], ptr[goal + 1] if goal != source else ptr[goal]):
            before = target[link]
            if before == source:
                counts[row, 0] += 1
                end = _offer(edges, scores, begin, end, keep, score[link], back[link], -1, -1)
            walk = last[before] if seen[before] == started and before != goal and hops > 1 else -1
            while walk >= 0:
                first, second, walk = walks[walk, 0], walks[walk, 1], walks[walk, 2]
                if second < 0:
                    counts[row, 1] += 1
                    value = score[first] * score[link]
                    end = _offer(edges, scores, begin, end, keep, value, edge[first], back[link], -1)
                elif target[first] != goal:
                    counts[row, 2] += 1
                    value = np.float32(np.float64(score[first] * score[second]) * score[link])
                    end = _offer(edges, scores, begin, end, keep, value, edge[first], edge[second], back[link])
        pair[begin:end] = row
    return pair[:end], edges[:end], scores[:end], counts


@njit(inline="always")
def _offer(edges: Array, scores: Array, begin: int, end: int, keep: int, score: Any, a: int, b: int, c: int) -> int:
    """Insert a path among the best so far, which are `begin:end`, and give their new end."""
    at = end
    while at > begin and (
        score > scores[at - 1]
        or (score == scores[at - 1] and (a, b, c) < (edges[at - 1, 0], edges[at - 1, 1], edges[at - 1, 2]))
    ):
        if at < begin + keep:
            scores[at], edges[at, 0] = scores[at - 1], edges[at - 1, 0]
            edges[at, 1], edges[at, 2] = edges[at - 1, 1], edges[at - 1, 2]
        at -= 1
    if at < begin + keep:
        scores[at], edges[at, 0], edges[at, 1], edges[at, 2] = score, a, b, c
    return min(end + 1, begin + keep)
