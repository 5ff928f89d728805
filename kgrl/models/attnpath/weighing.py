"""Learns the weights of one relation's rules, in one direction."""

from typing import NamedTuple

import numpy as np

from kgrl.graph.paths import Array, kernel
from kgrl.models.attnpath.examples import Example
from kgrl.models.attnpath.matching import CHANNELS, POOL, chance, dot, pool_rate


class Layout(NamedTuple):
    rules: int
    features: int
    answered: int  # the feature of the prior that counts how often an entity is an answer


class Schedule(NamedTuple):
    """A short run of Adagrad. Its small steps and early end are what keep the weights from overfitting."""

    epochs: int
    floor: float  # what each sum of squared gradients starts from, so that a rare rule moves little
    rule: tuple[float, ...]  # the rate of each channel of a rule
    edges: float  # of the prior, for an entity's edges of one relation
    answered: float = 1  # for those by which it is an answer already
    degree: tuple[float, ...] = (0.3, 0.3, 0.3, 3)
    pool: float = 0.7

    def begin(self, layout: Layout) -> tuple[Array, Array, Array]:
        """The first weights, the first sums of squares, and the rates."""
        shape = layout.features, CHANNELS + 1
        weights, squares, rates = (np.full(shape, x, np.float32) for x in (0, self.floor, self.edges))
        rates[: layout.rules, :POOL] = self.rule
        # These two are the only features of the prior that most candidates have, so they cannot overfit.
        rates[layout.answered, :POOL], rates[-1, :POOL] = self.answered, self.degree
        if self.pool:
            weights[: layout.rules, POOL], squares[: layout.rules, POOL], rates[:, POOL] = 4, 1, self.pool
            weights[-1, POOL], rates[-1, POOL] = 0.7, 0.3
        return weights, squares, rates


RANKING = [
    Schedule(3, 30, (0.005, 0.005, 0.2, 0.2), 0.03),
    Schedule(3, 10, (0.02, 0.02, 0.4, 0.4), 0.05),
    Schedule(4, 3, (0.05, 0.05, 0.7, 0.7), 0.1),
    Schedule(12, 3, (0.1, 0.1, 1, 1), 0.15),
]
"""From timid to bold. The first suits many weak rules, and the last a few strong ones."""

LOGISTIC = Schedule(20, 1, (0.3, 0, 0, 0), edges=0, answered=0, degree=(0.3, 0, 0, 0), pool=0)
"""Whether each rule matches, and a bias."""

_ONE_IN = 4  # of the examples chooses the schedule


class Review(NamedTuple):
    # For each rule
    support: Array  # the true answers that it matches
    gain: Array  # what it adds to their scores, in all
    example: Array  # one of them
    # For each true answer and each plausible wrong one
    scores: Array
    labels: Array
    weights: Array


def fit_ranking(examples: list[Example], count: int, layout: Layout) -> Array:
    """A softmax over each fact's candidates, on the boldest schedule that helps on facts that it did not see."""

    def fit(schedule: Schedule, rows: Array) -> Array:
        return _adagrad(examples, rows, True, schedule.epochs, *schedule.begin(layout))

    rows, chosen, least = np.arange(count), RANKING[0], np.inf
    for schedule in RANKING:
        loss = _ranking_loss(examples, rows[rows % _ONE_IN == 0], fit(schedule, rows[rows % _ONE_IN > 0]))
        if loss > least:
            break
        chosen, least = schedule, loss
    return fit(chosen, rows)


def fit_logistic(examples: list[Example], count: int, layout: Layout) -> Array:
    """A logistic regression on each candidate alone."""
    return _adagrad(examples, np.arange(count), False, LOGISTIC.epochs, *LOGISTIC.begin(layout))


@kernel
def review(examples: list[Example], weights: Array, plausible: Array) -> Review:
    support, gain, matched = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros(len(weights), np.int64)
    votes = np.exp(weights[:, POOL])
    scores, labels, stands_for = [], [], []
    for fact, example in enumerate(examples):
        own, pools = _scores(example, weights, votes)
        rate = pool_rate(weights, pools[0])
        for item in range(example.matches):
            if example.rows[item] == 0:
                rule, x = example.features[item], example.values[item]
                support[rule] += 1
                gain[rule] += dot(weights, rule, x) + rate * votes[rule] * chance(x)
                matched[rule] = fact
        for row, score in enumerate(own):
            if row == 0 or plausible[example.candidates[row]]:
                scores.append(score)
                labels.append(row == 0)
                stands_for.append(example.stands_for[row])
    return Review(support, gain, matched, np.array(scores), np.array(labels), np.array(stands_for, np.float32))


@kernel
def _scores(example: Example, weights: Array, votes: Array) -> tuple[Array, Array]:
    """Each candidate's score, and its pool. `votes` is exp(u)."""
    _, _, rows, features, values, matches = example
    scores, pools = np.zeros(len(example.candidates), np.float32), np.zeros(len(example.candidates), np.float32)
    for item in range(len(rows)):
        x = values[item, 0], values[item, 1], values[item, 2], values[item, 3]
        scores[rows[item]] += dot(weights, features[item], x)
        if item < matches:
            pools[rows[item]] += votes[features[item]] * chance(x)
    return scores + weights[-1, POOL] * np.log1p(pools), pools


@kernel
def _softmax(scores: Array, stands_for: Array) -> Array:
    shares = np.exp(scores - scores.max()) * stands_for
    return (shares / shares.sum()).astype(np.float32)


@kernel
def _ranking_loss(examples: list[Example], rows: Array, weights: Array) -> float:
    loss, votes = 0.0, np.exp(weights[:, POOL])
    for row in rows:
        loss -= np.log(_softmax(_scores(examples[row], weights, votes)[0], examples[row].stands_for)[0] + 1e-12)
    return loss


@kernel
def add_gradient(example: Example, weights: Array, softmax: bool, gradient: Array) -> None:
    """Of the cross-entropy on one example."""
    _, stands_for, rows, features, values, matches = example
    votes = np.exp(weights[: features[:matches].max() + 1 if matches else 0, POOL])
    scores, pools = _scores(example, weights, votes)
    error = _softmax(scores, stands_for) if softmax else ((1 + np.tanh(scores / 2)) / 2).astype(np.float32)
    error[0] -= 1
    through_pool = error * weights[-1, POOL] / (1 + pools)
    gradient[-1, POOL] += (error * np.log1p(pools)).sum()
    for item in range(len(rows)):
        row, feature, x = (
            rows[item],
            features[item],
            (values[item, 0], values[item, 1], values[item, 2], values[item, 3]),
        )
        for channel in range(CHANNELS):
            gradient[feature, channel] += error[row] * x[channel]
        if item < matches:
            gradient[feature, POOL] += through_pool[row] * votes[feature] * chance(x)


@kernel
def _adagrad(
    examples: list[Example], rows: Array, softmax: bool, epochs: int, weights: Array, squares: Array, rates: Array
) -> Array:
    """Gives the mean of the weights over the steps, with later ones counting more."""
    np.random.seed(0)
    mean, gradient, steps = weights.copy(), np.zeros_like(weights), 0
    for _ in range(epochs):
        for row in np.random.permutation(rows):
            add_gradient(examples[row], weights, softmax, gradient)
            steps += 1
            share = np.float32(3 / (steps + 2))
            _step(weights.ravel(), gradient.ravel(), squares.ravel(), rates.ravel(), mean.ravel(), share)
    return mean


@kernel
def _step(weights: Array, gradient: Array, squares: Array, rates: Array, mean: Array, share: np.float32) -> None:
    for i in range(len(weights)):
        squares[i] += gradient[i] * gradient[i]
        weights[i] -= rates[i] * gradient[i] / np.sqrt(squares[i])
        mean[i] += share * (weights[i] - mean[i])
        gradient[i] = 0
