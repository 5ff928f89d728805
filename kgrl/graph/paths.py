"""Follows many sequences of relations from one entity at once. This is irregular work, so it is Numba, on the CPU."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from kgrl.graph.adjacency import Graph

Array = NDArray[Any]

MAX_REACHED = 2**22
"""The most (sequence, entity) pairs that one search keeps. Past it, the longest sequences reach nothing more."""

WIDE = 10_000
"""A walk that has merged with over this many others does not fan out to over this many again. It would join everything
to everything, and take most of the time."""

kernel = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
if TYPE_CHECKING:  # Numba's stubs lack the option
    inner = kernel
else:
    # Without reference counting, which can take most of the time. Such a function cannot allocate.
    inner = njit(nogil=True, cache=True, fastmath=True, error_model="numpy", _nrt=False)


class Fans(NamedTuple):
    """A `Graph` as compact arrays."""

    ptr: Array  # [entities + 1], each entity's first fan
    relation: Array  # [fans]
    edges: Array  # [fans + 1], each fan's first edge
    target: Array  # [edges]
    back: Array  # [edges], the size of the fan that holds the way back
    inverse: Array  # [2 * relations]
    closed: Array  # [entities]
    hints: Array  # [entities], with bit `r % 64` set for each relation r of its fans

    @classmethod
    def of(cls, graph: Graph) -> Self:
        graph = graph.to(torch.device("cpu"))
        inverse = graph.inverse(torch.arange(graph.stay, device="cpu"))
        columns = graph.fan_ptr, graph.relation[graph.fans[:-1]], graph.fans, graph.target[:-1], inverse
        ptr, relation, edges, target, inverses = (column.int().numpy() for column in columns)
        back, hints = np.empty_like(target), np.zeros(graph.num_entities, np.int64)
        _fill(fans := cls(ptr, relation, edges, target, back, inverses, graph.closed.numpy(), hints))
        return fans


@njit(inline="always")
def find_fan(fans: Fans, entity: int, relation: int) -> int:
    """The entity's fan of this relation, or -1."""
    if not fans.hints[entity] >> (relation & 63) & 1:  # on a large graph, a search would miss the cache
        return -1
    low, high = fans.ptr[entity], fans.ptr[entity + 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fans.relation[middle] <= relation else (low, middle)
    return low if low < high and fans.relation[low] == relation else -1


@inner
def _fill(fans: Fans) -> None:
    for entity in range(len(fans.hints)):
        for fan in range(fans.ptr[entity], fans.ptr[entity + 1]):
            fans.hints[entity] |= 1 << (fans.relation[fan] & 63)
    for fan in range(len(fans.relation)):
        for edge in range(fans.edges[fan], fans.edges[fan + 1]):
            back = find_fan(fans, fans.target[edge], fans.inverse[fans.relation[fan]])
            fans.back[edge] = fans.edges[back + 1] - fans.edges[back]


_FANS: WeakKeyDictionary[Graph, Fans] = WeakKeyDictionary()


def fans_of(graph: Graph) -> Fans:
    """Made once for each graph."""
    if graph not in _FANS:
        _FANS[graph] = Fans.of(graph)
    return _FANS[graph]


class Trie(NamedTuple):
    """Sequences that share their beginnings. Node 0 is the empty sequence, and nodes are in breadth-first order."""

    children: Array  # [nodes + 1], each node's first child
    parent: Array  # [nodes]
    relation: Array  # [nodes], the last of its sequence
    sequence: Array  # [nodes], the row that ends here, or -1

    @classmethod
    def of(cls, sequences: Tensor) -> Self:
        """From distinct rows of relations, padded at the end with -1."""
        rows = sequences.cpu().numpy()
        node, parent, relation = np.zeros(len(rows), np.int64), [-1], [-1]
        for column in rows.T:
            going = column >= 0
            steps, step = np.unique(node[going] << 32 | column[going], return_inverse=True)
            node[going] = len(parent) + step
            parent += (steps >> 32).tolist()
            relation += (steps & (2**32 - 1)).tolist()
        sequence = np.full(len(parent), -1)
        sequence[node] = np.arange(len(rows))
        children = np.searchsorted(parent, np.arange(len(parent) + 1))
        return cls(*(np.array(column, np.int32) for column in (children, parent, relation, sequence)))


class Start(NamedTuple):
    """Where a search begins. The links to `other` by the relations that are `hidden` do not exist for it."""

    source: int
    other: int
    hidden: Array  # [2 * relations], as walked from `source`


class Reach(NamedTuple):
    """What a search found: node `n` reached the entries `ptr[n]:ptr[n + 1]`. It is used again for each search."""

    ptr: Array
    entity: Array
    paths: Array  # how many lead here
    forward: Array  # the chance that a random walk along the sequence ends here
    backward: Array  # the chance that one from here, along the sequence reversed, ends at the source
    before: Array  # the entity that all the paths come from, or -1
    place: Array  # [entities]; this and the rest are scratch
    child: Array  # [2 * relations]
    last_link: Array  # [nodes]
    links: Array  # [fans, 3]: an entry, one of its fans, and the previous link of the same child


@kernel
def new_reach(fans: Fans, trie: Trie) -> Reach:
    nodes, entities = len(trie.parent), len(fans.ptr) - 1
    size = min(nodes * entities, MAX_REACHED)
    numbers, values = np.empty((2, size), np.int32), np.empty((3, size), np.float32)
    return Reach(
        np.zeros(nodes + 1, np.int32),
        numbers[0],
        values[0],
        values[1],
        values[2],
        numbers[1],
        np.zeros(entities, np.int32),
        np.zeros(len(fans.inverse), np.int32),
        np.empty(nodes, np.int32),
        np.empty((len(fans.relation), 3), np.int32),
    )


@njit(inline="always")
def hidden_end(fans: Fans, start: Start, entity: int, relation: int) -> int:
    """The entity that this fan is missing, or -1."""
    if entity == start.source and start.hidden[relation]:
        return start.other
    if entity == start.other and start.hidden[fans.inverse[relation]]:
        return start.source
    return -1


@inner
def follow(fans: Fans, trie: Trie, start: Start, loops: bool, reach: Reach) -> None:
    """Fill `reach` with where each sequence leads, exactly as in a graph without the hidden links.

    Without `loops`, no step stands still, returns to the source, or returns to the entity that all paths so far
    have just left. Up to three hops, an entity is then reached exactly if a path with no loop leads to it.
    """
    ptr, entity, count, forward, backward, before, place, child_of, last_link, links = reach
    fan_ptr, fan_relation, fan_edges, target, back_size, inverse, closed, _ = fans
    source, other, hidden = start
    entity[0], before[0], count[0], forward[0], backward[0] = source, -1, 1, 1, 1
    ptr[1] = end = 1
    for node in range(len(trie.parent)):
        first_child, end_child = trie.children[node], trie.children[node + 1]
        if first_child == end_child:
            continue
        # One pass over the fans of all that this node reached hands each fan to the child that takes its relation.
        for child in range(first_child, end_child):
            child_of[trie.relation[child]], last_link[child] = child, -1
        linked = 0
        for entry in range(ptr[node], ptr[node + 1]):
            if node and closed[entity[entry]]:
                continue
            for fan in range(fan_ptr[entity[entry]], fan_ptr[entity[entry] + 1]):
                child = child_of[fan_relation[fan]]
                if first_child <= child < end_child:
                    links[linked, 0], links[linked, 1], links[linked, 2] = entry, fan, last_link[child]
                    last_link[child] = linked
                    linked += 1

        for child in range(first_child, end_child):
            relation, link, begin = trie.relation[child], last_link[child], end
            # The two entities whose way back may have lost an edge.
            thin_other = other if hidden[relation] else -1
            thin_source = source if hidden[inverse[relation]] else -1
            while link >= 0:
                entry, fan, link = links[link, 0], links[link, 1], links[link, 2]
                if fan_edges[fan + 1] - fan_edges[fan] > WIDE and backward[entry] * WIDE < 1:
                    continue
                here = entity[entry]
                missing = thin_other if here == source else thin_source if here == other else -1
                not_to = (-1, -1, -1) if loops else (source, np.int64(here), np.int64(before[entry]))
                paths, back = count[entry], backward[entry]
                share = forward[entry] / np.float32(fan_edges[fan + 1] - fan_edges[fan] - (missing >= 0))
                for edge in range(fan_edges[fan], fan_edges[fan + 1]):
                    there = target[edge]
                    if (there == missing) | (there == not_to[0]) | (there == not_to[1]) | (there == not_to[2]):
                        continue
                    ways_back = back_size[edge] - ((there == thin_other) | (there == thin_source))
                    back_share, at = back / np.float32(ways_back), place[there]
                    if begin <= at < end and entity[at] == there:
                        count[at] += paths
                        forward[at] += share
                        backward[at] += back_share
                        before[at] = -1
                    elif end < len(entity):
                        entity[end], before[end], place[there] = there, here, end
                        count[end], forward[end], backward[end] = paths, share, back_share
                        end += 1
            ptr[child + 1] = end


@kernel
def reached_from(fans: Fans, trie: Trie, sources: Array, loops: bool) -> Array:
    """Rows of a source, a sequence, and an entity that it leads to."""
    reach, nothing = new_reach(fans, trie), np.zeros(len(fans.inverse), np.bool_)
    rows, end = np.empty((1024, 3), np.int64), 0
    for source in sources:
        follow(fans, trie, Start(source, -1, nothing), loops, reach)
        while end + reach.ptr[-1] > len(rows):
            rows = np.concatenate((rows, rows))
        for node, sequence in enumerate(trie.sequence):
            for entry in range(reach.ptr[node], reach.ptr[node + 1] if sequence >= 0 else 0):
                rows[end, 0], rows[end, 1], rows[end, 2] = source, sequence, reach.entity[entry]
                end += 1
    return rows[:end]


@kernel
def trace(fans: Fans, trie: Trie, start: Start, reach: Reach, node: int, target: int) -> list[int]:
    """One path to a target that the node reached, as entities from the target back to the source.

    Each step back avoids a loop if it can, and then goes to the entity that a random walk favours, which is no hub.
    """
    path = [int(target)]
    while node > 0:
        relation, node = trie.relation[node], trie.parent[node]
        best, best_merit = -1, -3.0
        for entry in range(reach.ptr[node], reach.ptr[node + 1]):
            here = reach.entity[entry]
            if node and fans.closed[here]:
                continue
            targets = targets_of(fans, here, relation)
            at = np.searchsorted(targets, path[-1])
            if at < len(targets) and targets[at] == path[-1] != hidden_end(fans, start, here, relation):
                merit = reach.forward[entry] / len(targets) - 2 * (here in path or reach.before[entry] in path)
                if merit > best_merit:
                    best, best_merit = here, merit
        path.append(best)
    return path


@kernel
def targets_of(fans: Fans, entity: int, relation: int) -> Array:
    """In order, hidden or not."""
    fan = find_fan(fans, entity, relation)
    return fans.target[fans.edges[fan] : fans.edges[fan + 1]] if fan >= 0 else fans.target[:0]
