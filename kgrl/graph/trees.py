"""Grows a tree of walks from each end of a fact, and tallies the routes that they make.

`gone` lists the edges that are hidden from the fact, in order, as rows of (edge, relation, target).
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from kgrl.graph.paths import Array, Fans, find_fan, inner, kernel

JOINS, OTHER_TAIL, OTHER_HEAD, STAYS = KINDS = range(4)
PATHS, FORWARD, BACKWARD, BOTH, BEST_FORWARD, BEST_BACKWARD = MEASURES = range(6)

_NARROW = 4  # a route says little about a rival if any step offers more choices than this
RIVAL_HOPS = 2
_SLOTS = 2**15
_BASE = -0x61C8864680B583EB  # odd: a route's key is its relations, as digits in this base


class Walks(NamedTuple):
    """Two trees, from the head and from the tail, which are walks 0 and 1."""

    entity: Array
    parent: Array
    relation: Array  # as walked from the head's side
    key: Array
    chance: Array  # [walks, 3]: how many it stands for, and the chances from its root and back to it
    slot: Array  # [_SLOTS], by entity, the last walk of the level that is to be met
    chain: Array  # the one before it in the same slot
    counts: Array


class Found(NamedTuple):
    size: Array  # [1]
    slot: Array  # [_SLOTS], by key, the route or -1
    place: Array  # each route's slot
    key: Array
    kind: Array
    ends: Array  # [routes, 2], the walks from the head and from the tail that make its best path, or -1
    measures: Array


@kernel
def new_trees(hops: int, budget: int) -> tuple[Walks, Found]:
    room, capacity = 2 + (hops + 2 * RIVAL_HOPS) * budget + 4 * _NARROW, _SLOTS // 4
    numbers, routes = np.empty((4, room), np.int32), np.empty((2, capacity), np.int32)
    slots = np.full((2, _SLOTS), -1, np.int32)
    walks = Walks(
        numbers[0],
        numbers[1],
        numbers[2],
        np.zeros(room, np.int64),
        np.ones((room, 3), np.float32),
        slots[0],
        numbers[3],
        np.empty(budget + 1, np.int32),
    )
    found = Found(
        np.zeros(1, np.int64),
        slots[1],
        routes[0],
        np.empty(capacity, np.int64),
        routes[1],
        np.empty((capacity, 2), np.int32),
        np.empty((capacity, 6), np.float32),
    )
    return walks, found


@inner
def join(fans: Fans, gone: Array, walks: Walks, found: Found, hops: int, budget: int) -> int:
    """Meets in the middle. Each hop grows the tree that costs less to grow, and meets the other's last level."""
    first, end, power, used = (0, 1), (1, 2), 1, 2
    for hop in range(hops):
        costs = _cost(fans, gone, walks, first[0], end[0]), _cost(fans, gone, walks, first[1], end[1])
        side = int(costs[1] < costs[0])
        cap = budget if costs[side] <= budget else _cap(fans, gone, walks, first[side], end[side], budget)
        for walk in range(first[1 - side], end[1 - side]):
            slot = walks.entity[walk] % _SLOTS
            walks.chain[walk], walks.slot[slot] = walks.slot[slot], walk
        begin, left, meetings = used, budget, budget
        for walk in range(first[side], end[side]):
            here = walks.entity[walk]
            if walk > 1 and (fans.closed[here] or here == walks.entity[1 - side]):
                continue
            lost = gone[
                : len(gone) * (count_lost(gone, fans.edges[fans.ptr[here]], fans.edges[fans.ptr[here + 1]]) > 0)
            ]
            for fan in range(fans.ptr[here], fans.ptr[here + 1]):
                size = _size(fans, lost, fan)
                taken = min(size, cap, left)
                left -= taken
                for nth in range(taken):
                    edge = _edge(fans, lost, fan, nth if taken == size else nth * size // taken)
                    there = fans.target[edge]
                    other = walks.slot[there & (_SLOTS - 1)]
                    if (other < 0 and hop == hops - 1) or _passes(walks, walk, there):
                        continue
                    _extend(fans, gone, walks, used, walk, side, power, fan, edge, size, size / taken)
                    while other >= 0 and meetings:
                        meetings -= 1
                        met = walks.entity[other] == there and (other < 2 or not fans.closed[there])
                        if met and _apart(walks, walk, other):
                            near, far = (other, used) if side else (used, other)
                            key = walks.key[near] + walks.key[far] * (power if side else power * _BASE)
                            _record(walks, found, JOINS, key, near, far)
                        other = walks.chain[other]
                    used += 1
                if not left:
                    break
            if not left:
                break
        for walk in range(first[1 - side], end[1 - side]):
            walks.slot[walks.entity[walk] % _SLOTS] = -1
        if side:
            first, end = (first[0], begin), (end[0], used)
        else:
            first, end, power = (begin, first[1]), (used, end[1]), power * _BASE
    return used


@inner
def find_rivals(
    fans: Fans, gone: Array, walks: Walks, found: Found, used: int, side: int, asked: int, hops: int, left: int
) -> int:
    """Narrow routes from one end to something else that has the other end's role in the asked relation."""
    outward = fans.inverse[asked] if side else asked
    first, end, power = side, side + 1, 1
    for hop in range(hops):
        begin = used
        for walk in range(first, end):
            here = walks.entity[walk]
            if walk > 1 and fans.closed[here]:
                continue
            for fan in range(fans.ptr[here], fans.ptr[here + 1]):
                size, stated = _size(fans, gone, fan), hop == 0 and fans.relation[fan] == outward
                if left <= 0 and not stated:
                    if hop:
                        return used
                    continue
                left -= size > 0
                for nth in range(min(size, _NARROW) if size <= _NARROW or stated else 0):
                    edge = _edge(fans, gone, fan, nth)
                    there = fans.target[edge]
                    if there == walks.entity[1 - side] or fans.closed[there] or _passes(walks, walk, there):
                        continue
                    rival = _has(fans, gone, there, fans.inverse[outward])
                    if rival or (hop < hops - 1 and size <= _NARROW):
                        _extend(fans, gone, walks, used, walk, side, power, fan, edge, size, max(1, size / _NARROW))
                        near, far = (-1, used) if side else (used, -1)
                        if rival and found.slot[_slot(found, walks.key[used])] < 0:  # or it joins the two ends too
                            _record(walks, found, OTHER_TAIL + side, walks.key[used] * _BASE - 1 - side, near, far)
                        used += 1
        first, end, power = begin, used, power * _BASE
    return used


@njit(inline="always")
def count_lost(gone: Array, first: int, end: int) -> int:
    lost = 0
    for row in range(len(gone)):
        lost += first <= gone[row, 0] < end
    return lost


@njit(inline="always")
def _size(fans: Fans, gone: Array, fan: int) -> int:
    return fans.edges[fan + 1] - fans.edges[fan] - count_lost(gone, fans.edges[fan], fans.edges[fan + 1])


@njit(inline="always")
def _edge(fans: Fans, gone: Array, fan: int, nth: int) -> int:
    """Counting only the edges that are not hidden."""
    edge = fans.edges[fan] + nth
    for row in range(len(gone)):
        edge += fans.edges[fan] <= gone[row, 0] <= edge
    return edge


@njit(inline="always")
def _has(fans: Fans, gone: Array, entity: int, relation: int) -> bool:
    fan = find_fan(fans, entity, relation)
    return fan >= 0 and _size(fans, gone, fan) > 0


@inner
def _cost(fans: Fans, gone: Array, walks: Walks, first: int, end: int) -> int:
    cost = 0
    for here in walks.entity[first:end]:
        low, high = fans.edges[fans.ptr[here]], fans.edges[fans.ptr[here + 1]]
        cost += high - low - count_lost(gone, low, high)
    return cost


@inner
def _cap(fans: Fans, gone: Array, walks: Walks, first: int, end: int, budget: int) -> int:
    """The most edges to take from any fan of a level, so that the level keeps within the budget."""
    counts, seen = walks.counts, 0
    counts[:] = 0
    for here in walks.entity[first:end]:
        for fan in range(fans.ptr[here], fans.ptr[here + 1]):
            size = _size(fans, gone, fan)
            counts[min(size, budget)] += 1
            seen += size > 0
        if seen >= budget:
            return 1
    for cap in range(1, budget):
        budget -= seen
        seen -= counts[cap]
        if budget < 0:
            return max(cap - 1, 1)
    return len(counts) - 1


@njit(inline="always")
def _passes(walks: Walks, walk: int, entity: int) -> bool:
    while walk >= 0 and walks.entity[walk] != entity:
        walk = walks.parent[walk]
    return walk >= 0


@njit(inline="always")
def _apart(walks: Walks, walk: int, other: int) -> bool:
    while walk >= 0 and not _passes(walks, other, walks.entity[walk]):
        walk = walks.parent[walk]
    return walk < 0


@njit(inline="always")
def _extend(
    fans: Fans,
    gone: Array,
    walks: Walks,
    new: int,
    walk: int,
    side: int,
    power: int,
    fan: int,
    edge: int,
    size: int,
    times: float,
) -> None:
    relation, there, back = fans.relation[fan], fans.target[edge], fans.back[edge]
    for row in range(len(gone)):
        back -= (gone[row, 1] == relation) & (gone[row, 2] == there)
    relation = fans.inverse[relation] if side else relation
    walks.entity[new], walks.parent[new], walks.relation[new] = there, walk, relation
    walks.key[new] = walks.key[walk] * _BASE + relation + 1 if side else walks.key[walk] + power * (relation + 1)
    walks.chance[new, 0] = walks.chance[walk, 0] * times
    walks.chance[new, 1], walks.chance[new, 2] = walks.chance[walk, 1] / size, walks.chance[walk, 2] / back


@njit(inline="always")
def _slot(found: Found, key: int) -> int:
    slot = (key * _BASE >> 40) & (_SLOTS - 1)
    while found.slot[slot] >= 0 and found.key[found.slot[slot]] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@njit(inline="always")
def _record(walks: Walks, found: Found, kind: int, key: int, near: int, far: int) -> None:
    slot = _slot(found, key)
    route = found.slot[slot]
    if route < 0:
        route = found.size[0]
        if route >= len(found.key) // (2 if kind == JOINS else 1):
            return
        found.slot[slot], found.place[route], found.key[route], found.kind[route] = route, slot, key, kind
        for measure in range(6):
            found.measures[route, measure] = 0
        found.ends[route, 0], found.ends[route, 1] = near, far  # its chance may round to zero
        found.size[0] += 1
    a, b, chance, measures = max(near, 0), max(far, 0), walks.chance, found.measures  # a root's chances are 1
    times, forward, backward = chance[a, 0] * chance[b, 0], chance[a, 1] * chance[b, 2], chance[a, 2] * chance[b, 1]
    measures[route, PATHS] += times
    measures[route, FORWARD] += times * forward
    measures[route, BACKWARD] += times * backward
    measures[route, BOTH] += times * np.sqrt(forward * backward)
    if forward * backward > measures[route, BEST_FORWARD] * measures[route, BEST_BACKWARD]:
        measures[route, BEST_FORWARD], measures[route, BEST_BACKWARD] = forward, backward
        found.ends[route, 0], found.ends[route, 1] = near, far
