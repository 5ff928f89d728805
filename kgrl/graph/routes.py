"""Lists the routes that bear on a fact: those that join its two ends, and those that lead to a rival instead.

A *route* is a sequence of relations, and stands for all the paths that follow it. This is irregular work, so it is
Numba, on the CPU. It costs at most a budget for each fact, whatever the size of the graph.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from kgrl.graph.paths import Array, Fans, fans_of, kernel
from kgrl.graph.trees import BOTH, RIVAL_HOPS, STAYS, Walks, count_lost, find_rivals, join, new_trees
from kgrl.graph.walk import Environment

_FEWEST = 32  # facts that are worth a core
_HARDLY = 0.02  # a share of facts


class Routes(NamedTuple):
    """Grouped by fact. Each comes with its likeliest path, which runs towards the tail or a rival for it."""

    sizes: Tensor  # [facts]
    kind: Tensor  # [routes]
    relations: Tensor  # [routes, hops], then `stay`
    entities: Tensor  # [routes, 1 + hops], where the path starts and what each step reaches
    measures: Tensor  # [routes, 6]: its paths, and the chances that a random walk takes one, from either end
    crowds: Tensor  # [routes, 2], the sum and the largest of the log degrees of the entities that its path passes


def find_routes(world: Environment, facts: Tensor, hops: int, most: int, budget: int) -> Routes:
    """Exactly as in a graph without what is hidden from each fact. No path meets an entity twice.

    A fact's first route stays at its head. Of the `most - 1` others, a third may lead to rivals. Those that a random
    walk favours are kept.
    """
    graph = world.graph
    query, edge = world.hidden_edges()
    ptr = torch.searchsorted(query, torch.arange(len(facts) + 1, device=query.device))
    hidden = torch.stack([edge, graph.relation[edge], graph.target[edge]], 1)
    rows, starts, gone = (each.cpu().contiguous().numpy() for each in (facts, ptr, hidden))
    fans, size = fans_of(graph), max(-(-len(rows) // torch.get_num_threads()), _FEWEST)

    def search(first: int) -> Any:
        return _search(fans, rows[first : first + size], starts[first : first + size + 1], gone, hops, most, budget)

    with ThreadPoolExecutor() as others:
        rest = others.map(search, range(size, len(rows), size))
        found = zip(search(0), *rest, strict=True)
    return Routes(*(torch.from_numpy(np.concatenate(each)).to(facts.device) for each in found))


def choose_hops(world: Environment, facts: Tensor, most: int, budget: int) -> int:
    """The fewest hops, from two, beyond which hardly any more of the facts have their ends joined."""

    def joined(hops: int) -> float:
        return float((find_routes(world, facts, hops, 2, budget).sizes > 1).float().mean())

    enough = joined(most) - _HARDLY
    return next(hops for hops in range(2, most + 1) if joined(hops) >= enough)


@kernel
def _search(fans: Fans, facts: Array, ptr: Array, hidden: Array, hops: int, most: int, budget: int) -> Any:
    walks, found = new_trees(hops, budget)
    sizes, kind = np.zeros(len(facts), np.int64), np.empty(len(facts) * most, np.int64)
    relations, entities = np.empty((len(kind), hops), np.int64), np.empty((len(kind), hops + 1), np.int64)
    measures, crowds = np.empty((len(kind), 6), np.float32), np.empty((len(kind), 2), np.float32)
    written, stay, rivals = 0, len(fans.inverse), (most - 1) // 3
    for row in range(len(facts)):
        head, asked, tail = facts[row]
        gone = hidden[ptr[row] : ptr[row + 1]]
        walks.entity[0], walks.entity[1], walks.parent[:2] = head, tail, -1
        used = join(fans, gone, walks, found, hops, budget) if head != tail else 2
        joined = found.size[0]
        for side in range(2 if rivals else 0):
            used = find_rivals(fans, gone, walks, found, used, side, asked, min(hops, RIVAL_HOPS), budget // 4)
        kind[written], relations[written], entities[written], measures[written], crowds[written] = (
            STAYS,
            stay,
            head,
            1,
            0,
        )
        written, sizes[row] = written + 1, 1
        for first, end, quota in ((0, joined, most - 1 - rivals), (joined, found.size[0], rivals)):
            if not quota:
                continue
            merit = found.measures[first:end, BOTH]
            bar = np.partition(merit, len(merit) - quota)[len(merit) - quota] if len(merit) > quota else -1
            ties = quota - (merit > bar).sum()
            for route in range(first, end):
                ties -= merit[route - first] == bar
                if merit[route - first] > bar or (merit[route - first] == bar and ties >= 0):
                    kind[written], measures[written] = found.kind[route], found.measures[route]
                    _spell(walks, found.ends[route], stay, relations[written], entities[written])
                    _crowds(fans, gone, relations[written], entities[written], crowds[written])
                    written += 1
                    sizes[row] += 1
        for route in range(found.size[0]):
            found.slot[found.place[route]] = -1
        found.size[0] = 0
    return sizes, kind[:written], relations[:written], entities[:written], measures[:written], crowds[:written]


@njit(inline="always")
def _spell(walks: Walks, ends: Array, stay: int, relations: Array, entities: Array) -> None:
    near, far = ends[0], ends[1]
    depth, walk = 0, near
    while walk > 1:
        depth, walk = depth + 1, walks.parent[walk]
    entities[depth] = walks.entity[near if near >= 0 else far]
    for hop in range(depth - 1, -1, -1):
        relations[hop], near = walks.relation[near], walks.parent[near]
        entities[hop] = walks.entity[near]
    for hop in range(depth, len(relations)):
        relations[hop], entities[hop + 1] = stay, entities[hop]
        if far > 1:
            relations[hop], far = walks.relation[far], walks.parent[far]
            entities[hop + 1] = walks.entity[far]


@njit(inline="always")
def _crowds(fans: Fans, gone: Array, relations: Array, entities: Array, crowds: Array) -> None:
    crowds[0] = crowds[1] = 0
    for hop in range(1, len(relations)):
        if relations[hop] < len(fans.inverse):
            low, high = fans.edges[fans.ptr[entities[hop]]], fans.edges[fans.ptr[entities[hop] + 1]]
            crowd = np.log(np.float32(high - low - count_lost(gone, low, high)))
            crowds[0], crowds[1] = crowds[0] + crowd, max(crowds[1], crowd)
