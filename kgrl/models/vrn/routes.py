"""Finds, once, the sequences of relations that lead from each training question's candidates to its answers.

This is the part of the scope that a steered sweep learns from. The search is irregular, so it is Numba.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrl.cores import map_cores
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import key_of
from kgrl.graph.paths import MAX_REACHED, Array, Fans, kernel
from kgrl.graph.segments import ranks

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
    text, relations = rows[:, 0].long(), rows[:, 1:]

    # On a dense graph many routes fit by chance. Those that also fit other questions are likelier to be meant.
    question, best = texts.row[text], fit.amax(1).double()
    sequence = key_of(relations.long()).unique(return_inverse=True)[1]
    support = sequence.bincount(best / question.bincount(best)[question])[sequence]
    kept = (ranks(best * support, question) < _KEPT).nonzero()[:, 0]
    kept = kept[text[kept].argsort(stable=True)]
    return Routes(Segments.of(text[kept].bincount(minlength=len(topics))).ptr, relations[kept].long(), fit[kept])


@kernel
def fit_of(right: int, reached: int, answers: int) -> float:
    """Recall squared times precision. People leave true answers out of a list more often than they add false ones."""
    return (right / answers) ** 2 * right / max(reached, 1)


class _Tree(NamedTuple):
    """The sequences tried from one topic, breadth first. Number `n` reaches `entity[ptr[n]:ptr[n + 1]]`."""

    relations: Array  # [sequences, hops + 1], padded with -1
    ptr: Array
    entity: Array
    clean: Array  # some walk to this entry never came back to the topic
    place: Array  # [entities]; this and the rest are scratch
    last_link: Array  # [2 * relations]
    links: Array  # [fans, 3]: an entry, one of its fans, and the previous link of the same relation


class _Goal(NamedTuple):
    """A question's answers, and the best routes to them so far."""

    answers: int
    wanted: Array  # [entities]
    entering: Array  # [2 * relations], how many answers each leads to from anywhere
    rows: Array  # [_FOUND, 1 + hops]: a text, and relations
    fits: Array  # [_FOUND, 2]


@kernel
def _search(
    fans: Fans, start: int, stop: int, hops: int, text_ptr: Array, topics: Array, answer_ptr: Array, answers: Array
) -> tuple[Array, Array]:
    entities, relations = len(fans.ptr) - 1, len(fans.inverse)
    tree = _Tree(
        np.empty((_PREFIXES + 1, hops + 1), np.int32),
        np.zeros(_PREFIXES + 1, np.int32),
        np.empty(MAX_REACHED + 2 * entities, np.int32),
        np.empty(MAX_REACHED + 2 * entities, np.bool_),
        np.zeros(entities, np.int32),
        np.empty(relations, np.int32),
        np.empty((len(fans.relation), 3), np.int32),
    )
    room, total = (stop - start) * _FOUND, 0
    rows, fits, wanted = (
        np.empty((room, 1 + hops), np.int32),
        np.zeros((room, 2), np.float32),
        np.zeros(entities, np.bool_),
    )
    for question in range(start, stop):
        true, slots = answers[answer_ptr[question] : answer_ptr[question + 1]], slice(total, total + _FOUND)
        goal = _Goal(len(true), wanted, np.zeros(relations, np.int32), rows[slots], fits[slots])
        wanted[true], goal.fits[:] = True, 0
        for answer in true:
            goal.entering[fans.inverse[fans.relation[fans.ptr[answer] : fans.ptr[answer + 1]]]] += 1
        for text in range(text_ptr[question], text_ptr[question + 1]):
            if topics[text] >= 0 and len(true):
                _explore(fans, tree, goal, text, topics[text], hops)
        kept = np.nonzero(np.maximum(goal.fits[:, 0], goal.fits[:, 1]) > _WORTH * goal.fits.max())[0]
        goal.rows[: len(kept)], goal.fits[: len(kept)] = goal.rows[kept], goal.fits[kept]
        wanted[true], total = False, total + len(kept)
    return rows[:total].copy(), fits[:total].copy()


@kernel
def _explore(fans: Fans, tree: _Tree, goal: _Goal, text: int, topic: int, hops: int) -> None:
    """Try the sequences from a topic, shortest first, and put each that is worth it in the goal's worst slot."""
    tree.entity[0], tree.clean[0], tree.ptr[1], tree.relations[0] = topic, True, 1, -1
    (slot, floor), parent, stored = _vacancy(goal.fits), 0, 1
    while parent < stored:
        depth = (tree.relations[parent] >= 0).sum()
        _link(fans, tree, parent, goal.entering, depth + 1 == hops)
        for relation in np.nonzero(tree.last_link >= 0)[0]:
            last = depth + 1 == hops or stored == _PREFIXES or tree.ptr[stored] > MAX_REACHED
            # A last hop is given up as soon as it has reached too much to be worth keeping.
            most = fit_of(goal.entering[relation], 1, goal.answers) / floor if last else 1e30
            if goal.entering[relation] >= most:
                continue
            end, fit_clean, fit = _extend(fans, tree, goal, topic, int(relation), tree.ptr[stored], most)
            tree.relations[stored], tree.relations[stored, depth] = tree.relations[parent], relation
            if max(fit_clean, fit) > floor:
                goal.rows[slot, 0], goal.rows[slot, 1:], goal.fits[slot] = (
                    text,
                    tree.relations[stored, :-1],
                    (fit_clean, fit),
                )
                slot, floor = _vacancy(goal.fits)
            if not last:
                stored += 1
                tree.ptr[stored] = end
        parent += 1


@kernel
def _link(fans: Fans, tree: _Tree, parent: int, entering: Array, last: bool) -> None:
    """List by relation the fans of all that a sequence reached. A last hop must be able to end at an answer."""
    last_link, links, linked = tree.last_link, tree.links, 0
    last_link[:] = -1
    for entry in range(tree.ptr[parent], tree.ptr[parent + 1]):
        if parent and fans.closed[tree.entity[entry]]:
            continue
        for fan in range(fans.ptr[tree.entity[entry]], fans.ptr[tree.entity[entry] + 1]):
            relation = fans.relation[fan]
            if entering[relation] or not last:
                links[linked, 0], links[linked, 1], links[linked, 2] = entry, fan, last_link[relation]
                last_link[relation] = linked
                linked += 1


@kernel
def _extend(
    fans: Fans, tree: _Tree, goal: _Goal, topic: int, relation: int, begin: int, most: float
) -> tuple[int, float, float]:
    """Write what the linked fans of a relation reach, from `begin`. Gives the end, and the two fits."""
    entity, clean, place, links = tree.entity, tree.clean, tree.place, tree.links
    link, end, right, right_clean, reached_clean = tree.last_link[relation], begin, 0, 0, 0
    while link >= 0:
        entry, fan, link = links[link, 0], links[link, 1], links[link, 2]
        for edge in range(fans.edges[fan], fans.edges[fan + 1]):
            there = fans.target[edge]
            at = place[there]
            if not (begin <= at < end and entity[at] == there):
                at = place[there] = end
                entity[at], clean[at], end = there, False, end + 1
                right += goal.wanted[there]
            if clean[entry] and there != topic and not clean[at]:
                clean[at], reached_clean = True, reached_clean + 1
                right_clean += goal.wanted[there]
                if reached_clean > most:
                    return end, 0.0, 0.0
    return end, fit_of(right_clean, reached_clean, goal.answers), fit_of(right, end - begin, goal.answers)


@kernel
def _vacancy(fits: Array) -> tuple[int, float]:
    """The slot of the worst route, and the fit that a new one must beat."""
    best = np.maximum(fits[:, 0], fits[:, 1])
    return int(best.argmin()), max(best.min() * (1 + 1e-6), _WORTH * best.max(), 1e-12)
