"""Finds, once, the sequences of relations that lead from each training question's candidates to its answers.

This is the part of the scope that a steered sweep learns from. The search is irregular, so it is Numba.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrl.graph import Graph, Segments
from kgrl.graph.noise import key_of
from kgrl.graph.paths import MAX_REACHED, Array, Fans, kernel
from kgrl.models.chunks import map_cores
from kgrl.models.vrn.sweep import ranks

_WORTH = 0.05  # of the fit of the question's best route
_FOUND, _KEPT = 256, 32  # routes of a question
_PREFIXES = 2**16  # that one search extends
_CHUNK = 512  # questions


class Routes(NamedTuple):
    """The routes of text `t` are `ptr[t]:ptr[t + 1]`."""

    ptr: Tensor
    relations: Tensor  # [routes, hops], padded with -1
    fit: Tensor  # [routes, 2]: of the entities reached without coming back to the topic, and of all

    def select(self, texts: Tensor) -> "Routes":
        rows, routes = Segments.spanning(self.ptr, texts)
        return Routes(rows.ptr, self.relations[routes], self.fit[routes])


def find_routes(
    graph: Graph, texts: Segments, topics: Tensor, answers: Segments, entities: Tensor, hops: int
) -> Routes:
    """Question `q` has the `topics` of row `q` of `texts`, and the `entities` of row `q` of `answers`.

    A topic of -1 is passed over.
    """
    fans, ends = Fans.of(graph), [part.numpy() for part in (texts.ptr, topics, answers.ptr, entities)]
    questions = len(texts.ptr) - 1
    found = map_cores(
        lambda start: _search(fans, start, min(start + _CHUNK, questions), hops, *ends), range(0, questions, _CHUNK)
    )
    rows, fit = (torch.from_numpy(np.concatenate(parts)) for parts in zip(*found, strict=True))
    text, relations = rows[:, 0].long(), rows[:, 1:].long()

    # On a dense graph many routes fit by chance. Those that also fit other questions are likelier to be meant.
    question, best = texts.row[text], fit.amax(1).double()
    sequence = key_of(relations).unique(return_inverse=True)[1]
    support = sequence.bincount(best / question.bincount(best)[question])[sequence]
    kept = (ranks(best * support, question) < _KEPT).nonzero()[:, 0]
    kept = kept[text[kept].argsort(stable=True)]
    return Routes(Segments.of(text[kept].bincount(minlength=len(topics))).ptr, relations[kept], fit[kept])


@kernel
def fit_of(right: int, reached: int, answers: int) -> float:
    """Recall squared times precision. People leave true answers out of a list more often than they add false ones."""
    return (right / answers) ** 2 * right / max(reached, 1)


@kernel
def _search(
    fans: Fans, start: int, stop: int, hops: int, text_ptr: Array, topics: Array, answer_ptr: Array, answers: Array
) -> tuple[Array, Array]:
    """Rows of a text and its relations, and their two fits. Each topic's prefixes are extended breadth first."""
    rows, fits = (
        np.empty(((stop - start) * _FOUND, 1 + hops), np.int32),
        np.empty(((stop - start) * _FOUND, 2), np.float32),
    )
    entities, relations, total = len(fans.ptr) - 1, len(fans.inverse), 0
    wanted, place, entering = np.zeros(entities, np.bool_), np.zeros(entities, np.int32), np.zeros(relations, np.int32)
    # Prefix `n` reaches `entity[ptr[n]:ptr[n + 1]]`. An entry is clean if some walk to it never came back.
    entity, clean = np.empty(MAX_REACHED + entities, np.int32), np.empty(MAX_REACHED + entities, np.bool_)
    ptr, prefix = np.zeros(_PREFIXES + 1, np.int32), np.empty((_PREFIXES + 1, hops + 1), np.int32)
    last_link, links = np.empty(relations, np.int32), np.empty((len(fans.relation), 3), np.int32)

    for question in range(start, stop):
        true = answers[answer_ptr[question] : answer_ptr[question + 1]]
        wanted[true], entering[:] = True, 0  # how many answers each relation leads to, from anywhere
        for answer in true:
            for fan in range(fans.ptr[answer], fans.ptr[answer + 1]):
                entering[fans.inverse[fans.relation[fan]]] += 1
        first, floor = total, 1e-12

        for text in range(text_ptr[question], text_ptr[question + 1]):
            topic, node, nodes = topics[text], 0, 1
            entity[0], clean[0], ptr[1], prefix[0], prefix[0, hops] = topic, True, 1, -1, 0
            while node < nodes and topic >= 0:
                depth = prefix[node, hops]
                last = depth + 1 == hops or nodes == _PREFIXES or ptr[nodes] > MAX_REACHED
                last_link[:], linked = -1, 0
                for entry in range(ptr[node], ptr[node + 1]):
                    for fan in range(fans.ptr[entity[entry]], fans.ptr[entity[entry] + 1]):
                        relation = fans.relation[fan]
                        if entering[relation] or not last:
                            links[linked, 0], links[linked, 1], links[linked, 2] = entry, fan, last_link[relation]
                            last_link[relation] = linked
                            linked += 1

                for relation in range(relations):
                    link = last_link[relation]
                    if link < 0:
                        continue
                    last = last or nodes == _PREFIXES or ptr[nodes] > MAX_REACHED
                    # A last hop is given up as soon as it has reached too much to be worth keeping.
                    most = fit_of(entering[relation], 1, len(true)) / floor if last else 1e30
                    begin = end = ptr[nodes]
                    right = right_clean = size_clean = 0
                    while link >= 0 and size_clean <= most and entering[relation] <= most:
                        entry, fan, link = links[link, 0], links[link, 1], links[link, 2]
                        for edge in range(fans.edges[fan], fans.edges[fan + 1]):
                            there = fans.target[edge]
                            at = place[there]
                            if not (begin <= at < end and entity[at] == there):
                                at = place[there] = end
                                entity[at], clean[at] = there, False
                                end += 1
                                right += wanted[there]
                            if clean[entry] and there != topic and not clean[at]:
                                clean[at] = True
                                size_clean += 1
                                right_clean += wanted[there]
                                if size_clean > most:
                                    break
                    prefix[nodes] = prefix[node]
                    prefix[nodes, depth], prefix[nodes, hops] = relation, depth + 1
                    fit = fit_of(right_clean, size_clean, len(true)), fit_of(right, end - begin, len(true))
                    if size_clean <= most and max(fit) > floor:
                        slot = total if total < first + _FOUND else _worst(fits, first, total)
                        rows[slot, 0], rows[slot, 1:], fits[slot] = text, prefix[nodes, :hops], fit
                        total, floor = max(total, slot + 1), max(floor, _WORTH * max(fit))
                        if total == first + _FOUND:
                            floor = max(floor, fits[_worst(fits, first, total)].max() * (1 + 1e-6))
                    if not last:
                        nodes += 1
                        ptr[nodes] = end
                node += 1

        found, total = total, first
        worth = _WORTH * fits[first:found].max() if found > first else 0.0
        for slot in range(first, found):
            if fits[slot].max() >= worth:
                rows[total], fits[total] = rows[slot], fits[slot]
                total += 1
        wanted[true] = False
    return rows[:total].copy(), fits[:total].copy()


@kernel
def _worst(fits: Array, start: int, stop: int) -> int:
    worst = start
    for slot in range(start, stop):
        if max(fits[slot, 0], fits[slot, 1]) <= max(fits[worst, 0], fits[worst, 1]):
            worst = slot
    return worst
