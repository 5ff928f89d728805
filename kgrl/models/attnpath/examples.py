"""Turns training facts into lists of candidates with features. Each fact is hidden from itself."""

from typing import NamedTuple

import numpy as np
from numba.typed import List

from kgrl.graph.paths import Array, Reach, Start, follow, kernel, new_reach, targets_of
from kgrl.models.attnpath.matching import CHANNELS, Pairs, Rules, prior_features, rule_values, start_of

REACHED = 128  # about how many wrong answers are drawn from those that a rule reaches
OTHERS = 32  # how many from all entities, and again from the relation's answers


class Lessons(NamedTuple):
    relation: int
    facts: Pairs
    sample: bool  # wrong answers, or else take each fact's from its list
    wrong_ptr: Array  # [facts + 1]
    wrong: Array
    answers: Array  # the target of each fact of the relation


class Example(NamedTuple):
    """Candidates for one fact, with the true one first, and their features as sparse (row, feature, values)."""

    candidates: Array
    stands_for: Array  # how many entities each candidate stands for in the sample
    rows: Array
    features: Array
    values: Array
    matches: int  # this many come first and are of rules, and the rest are of the prior


@kernel
def make_examples(rules: Rules, lessons: Lessons) -> tuple[list[Example], Array]:
    """An example for each fact. Also each rule's wrong answers, with a source counted once over all its facts."""
    np.random.seed(lessons.relation)  # Numba's generator belongs to this thread
    fans, trie, loops, weights = rules
    entities, errors = len(fans.ptr) - 1, np.zeros(len(weights) - len(fans.inverse) - 1)
    popularity = np.bincount(lessons.answers, minlength=entities) / len(lessons.answers)
    reach, known, pull = new_reach(fans, trie), np.zeros(entities, np.bool_), np.zeros(entities, np.float32)
    row_of, examples = np.full(entities, -1, np.int32), List()
    for fact in range(len(lessons.facts.source)):
        start = start_of(lessons.facts, fact)
        follow(fans, trie, start, loops, reach)
        answers = targets_of(fans, start.source, lessons.relation)
        known[answers] = True
        reached = _tally(rules, reach, known, 1 / len(answers), errors, pull)
        wrong = lessons.wrong[lessons.wrong_ptr[fact] : lessons.wrong_ptr[fact + 1]]
        stands_for = np.ones(len(wrong))
        if lessons.sample:
            wrong, stands_for = _sample(reached, pull, known, lessons.answers, popularity)
        known[answers], pull[reached] = False, 0
        examples.append(_describe(rules, start, reach, np.append(start.other, wrong), np.append(1, stands_for), row_of))
    return examples, errors


@kernel
def _tally(rules: Rules, reach: Reach, known: Array, share: float, errors: Array, pull: Array) -> Array:
    """Count each rule's wrong answers, and give them all. `pull` sums how strongly the rules reach each."""
    reached, found = np.empty(len(known), np.int64), 0
    for node, rule in enumerate(rules.trie.sequence):
        if rule >= 0:
            wrong = 0
            for entry in range(reach.ptr[node], reach.ptr[node + 1]):
                entity = reach.entity[entry]
                if not known[entity]:
                    reached[found], wrong = entity, wrong + 1
                    found += pull[entity] == 0
                    pull[entity] += np.sqrt(reach.forward[entry]) + np.float32(1e-6)
            errors[rule] += share * wrong
    return reached[:found]


@kernel
def _sample(reached: Array, pull: Array, known: Array, answers: Array, popularity: Array) -> tuple[Array, Array]:
    """Wrong answers, each with the inverse of its chance, so that a weighted sum over them is unbiased."""
    chosen, stands_for, entities = [], [], len(known)
    total = (pull[reached].astype(np.float64) ** 2).sum()
    for entity in reached:
        chance = REACHED * pull[entity] ** 2 / total + OTHERS * (popularity[entity] + 1 / entities)
        if np.random.random() < chance:
            chosen.append(entity)
            stands_for.append(max(1, 1 / chance))
    for draw in range(2 * OTHERS):
        entity = answers[np.random.randint(len(answers))] if draw % 2 else np.random.randint(entities)
        if not known[entity] and pull[entity] == 0:
            weight = 1 / (OTHERS * (popularity[entity] + 1 / entities))
            if entity in chosen:
                stands_for[chosen.index(entity)] += weight
            else:
                chosen.append(entity)
                stands_for.append(weight)
    return np.array(chosen), np.array(stands_for)


@kernel
def _describe(rules: Rules, start: Start, reach: Reach, candidates: Array, stands_for: Array, row_of: Array) -> Example:
    size = 0
    for row, entity in enumerate(candidates):
        row_of[entity] = row
        size += rules.fans.ptr[entity + 1] - rules.fans.ptr[entity] + 1
    for entry in range(reach.ptr[-1]):
        size += row_of[reach.entity[entry]] >= 0
    rows, features, values = np.empty(size, np.int32), np.empty(size, np.int32), np.empty((size, CHANNELS), np.float32)

    size = 0
    for node, rule in enumerate(rules.trie.sequence):
        if rule >= 0:
            for entry in range(reach.ptr[node], reach.ptr[node + 1]):
                row = row_of[reach.entity[entry]]
                if row >= 0:
                    rows[size], features[size], values[size] = row, rule, rule_values(reach, entry)
                    size += 1
    matches = size
    for row, entity in enumerate(candidates):
        written = prior_features(rules, start, entity, features[size:], values[size:])
        rows[size : size + written], row_of[entity] = row, -1
        size += written
    return Example(candidates, stands_for, rows[:size], features[:size], values[:size], matches)
