"""Scores entities by the rules that reach them. One call works on one relation in one direction.

    score(e) = sum_f w_f . x_f(e)  +  power * log(1 + sum_rule exp(u_rule) * chance_rule(e))

The features f are the rules, then a prior that knows only `e`: its edges of each relation, and its degree. In the
first sum each rule multiplies the odds. The second, the *pool*, treats rules as alternatives, of which one is enough.
A rule's *term* is its part of the first sum, plus its share of the pool.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from kgrl.graph.paths import Array, Fans, Reach, Start, Trie, follow, hidden_end, inner, kernel, new_reach, trace

CHANNELS = 4
POOL = CHANNELS  # the column of the weights that holds each rule's u, and the power in its last row
Values = tuple[float, float, float, float]

_ONE = np.float32(1)


class Rules(NamedTuple):
    fans: Fans
    trie: Trie
    loops: bool
    weights: Array  # [rules + 2 * relations + 1, CHANNELS + 1]


class Pairs(NamedTuple):
    source: Array
    target: Array
    hidden: Array  # [pair, 2 * relations], the links from source to target that this pair must not see


@njit(inline="always")
def start_of(pairs: Pairs, pair: int) -> Start:
    return Start(pairs.source[pair], pairs.target[pair], pairs.hidden[pair])


@njit(inline="always")
def rule_values(reach: Reach, entry: int) -> Values:
    """That the rule matches, by how many paths, and how specific they are from either end."""
    count = reach.paths[entry]
    log_count = np.log(count) if count > 1 else np.float32(0)
    return _ONE, log_count, np.sqrt(reach.forward[entry]), np.sqrt(reach.backward[entry])  # type: ignore[return-value]


@njit(inline="always")
def dot(weights: Array, feature: int, x: Values) -> float:
    return (
        weights[feature, 0] * x[0]
        + weights[feature, 1] * x[1]
        + weights[feature, 2] * x[2]
        + weights[feature, 3] * x[3]
    )


@njit(inline="always")
def chance(x: Values) -> float:
    """The geometric mean of the chances that a random walk along a rule gets there, from either end."""
    return x[2] * x[3]


@njit(inline="always")
def pool_rate(weights: Array, pool: float) -> float:
    """What each unit in a pool adds to the score."""
    return weights[-1, POOL] * np.log1p(pool) / pool if pool > 0 else 0.0


@inner
def prior_features(rules: Rules, start: Start, entity: int, features: Array, values: Array) -> int:
    """Write an entity's features of the prior, and say how many there are."""
    fans, first = rules.fans, len(rules.weights) - len(rules.fans.inverse) - 1
    written = degree = 0
    for fan in range(fans.ptr[entity], fans.ptr[entity + 1]):
        size = fans.edges[fan + 1] - fans.edges[fan] - (hidden_end(fans, start, entity, fans.relation[fan]) >= 0)
        if size:
            features[written] = first + fans.relation[fan]
            values[written, 0], values[written, 1] = 1, np.log(np.float32(size)) if size > 1 else 0
            values[written, 2], values[written, 3] = _ONE / np.float32(size), 0
            written, degree = written + 1, degree + size
    features[written] = len(rules.weights) - 1
    values[written, 0], values[written, 1] = 1, np.log1p(degree)
    values[written, 2], values[written, 3] = 1 / (1 + degree), entity == start.source
    return written + 1


@kernel
def priors(rules: Rules, start: Start, entities: Array) -> Array:
    scores = np.zeros(len(entities), np.float32)
    features, values = np.empty(len(rules.weights), np.int32), np.empty((len(rules.weights), CHANNELS), np.float32)
    for place, entity in enumerate(entities):
        for item in range(prior_features(rules, start, entity, features, values)):
            scores[place] += dot(rules.weights, features[item], values[item])
    return scores


@kernel
def score_all(rules: Rules, sources: Array) -> Array:
    """[source, entity] scores."""
    fans, trie, loops, weights = rules
    reach, nothing = new_reach(fans, trie), np.zeros(len(fans.inverse), np.bool_)
    prior = priors(rules, Start(-1, -1, nothing), np.arange(len(fans.ptr) - 1))
    scores, pool = np.empty((len(sources), len(prior)), np.float32), np.zeros(len(prior), np.float32)
    votes = np.exp(weights[:, POOL])
    for row, source in enumerate(sources):
        start, score = Start(source, -1, nothing), scores[row]
        follow(fans, trie, start, loops, reach)
        score[:] = prior
        score[source] = priors(rules, start, sources[row : row + 1])[0]
        for node, rule in enumerate(trie.sequence):
            if rule >= 0:
                for entry in range(reach.ptr[node], reach.ptr[node + 1]):
                    x = rule_values(reach, entry)
                    score[reach.entity[entry]] += dot(weights, rule, x)
                    pool[reach.entity[entry]] += votes[rule] * chance(x)
        for entity in range(len(pool)):
            score[entity] += pool_rate(weights, pool[entity]) * pool[entity]
            pool[entity] = 0
    return scores


@kernel
def score_pairs(rules: Rules, pairs: Pairs) -> tuple[Array, Array, Array]:
    """Each pair's prior, and [pair, rule] tables of each rule's term and of whether it matches.

    Neighbouring pairs that share a source and hide nothing share one search.
    """
    fans, trie, loops, weights = rules
    shape = len(pairs.source), len(weights) - len(fans.inverse) - 1
    prior, terms, matches = np.empty(shape[0], np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.bool_)
    pools, votes = np.zeros(shape, np.float32), np.exp(weights[:, POOL])
    reach, row_of, first = new_reach(fans, trie), np.full(len(fans.ptr) - 1, -1), 0
    while first < len(prior):
        start, end = start_of(pairs, first), first + 1
        while end < len(prior) and pairs.source[end] == start.source and not pairs.hidden[first : end + 1].any():
            end += 1
        follow(fans, trie, start, loops, reach)
        prior[first:end] = priors(rules, start, pairs.target[first:end])
        for row in range(first, end):
            row_of[pairs.target[row]] = row
        for node, rule in enumerate(trie.sequence):
            if rule >= 0:
                for entry in range(reach.ptr[node], reach.ptr[node + 1]):
                    row = row_of[reach.entity[entry]]
                    if row >= first:
                        x = rule_values(reach, entry)
                        terms[row, rule], pools[row, rule] = dot(weights, rule, x), votes[rule] * chance(x)
                        matches[row, rule] = True
        for row in range(first, end):
            last = row_of[pairs.target[row]]  # a pair may be repeated, and then only its last row was filled
            rate = pool_rate(weights, pools[last].sum())
            for rule in range(shape[1]):
                terms[row, rule], matches[row, rule] = terms[last, rule] + rate * pools[last, rule], matches[last, rule]
        first = end
    return prior, terms, matches


@kernel
def find_path(fans: Fans, sequence: Trie, start: Start, loops: bool) -> Array:
    """The entities on a path from `start.source` to `start.other`, along the only sequence of a trie."""
    reach = new_reach(fans, sequence)
    follow(fans, sequence, start, loops, reach)
    return np.array(trace(fans, sequence, start, reach, len(sequence.parent) - 1, start.other))[::-1]
