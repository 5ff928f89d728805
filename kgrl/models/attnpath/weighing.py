"""Learns the weights of one relation's rules, in one direction."""

from typing import NamedTuple

import numpy as np

from kgrl.graph.paths import Array, kernel
from kgrl.models.attnpath.examples import Example
from kgrl.models.attnpath.matching import CHANNELS, dot


class Schedule(NamedTuple):
    """A short run of Adagrad from zero. Its small steps and early end are what keep the weights from overfitting."""

    epochs: int
    floor: float  # what each sum of squared gradients starts from, so that a rare rule moves little
    rule: tuple[float, ...]  # the rate of each channel of a rule
    edges: tuple[float, ...]  # of the prior, for an entity's edges of one relation
    degree: tuple[float, ...]

    def rates(self, rules: int, features: int) -> Array:
        return np.array([self.rule] * rules + [self.edges] * (features - rules - 1) + [self.degree], np.float32)


RANKING = [
    Schedule(2, 30, (0.005, 0.005, 0.7, 0.7), (0.03,) * 4, (0.3, 0.3, 0.3, 3)),
    Schedule(3, 10, (0.02, 0.02, 1, 1), (0.05,) * 4, (0.3, 0.3, 0.3, 3)),
    Schedule(4, 3, (0.05, 0.05, 1, 1), (0.1,) * 4, (0.3, 0.3, 0.3, 3)),
    Schedule(12, 3, (0.1, 0.1, 1, 1), (0.15,) * 4, (0.3, 0.3, 0.3, 3)),
]
"""From timid to bold. The first suits many weak rules, and the last a few strong ones."""

LOGISTIC = Schedule(20, 1, (0.3, 0, 0, 0), (0, 0, 0, 0), (0.3, 0, 0, 0))
"""Whether each rule matches, and a bias."""

_ONE_IN = 4  # of the examples chooses the schedule


class Review(NamedTuple):
    # For each feature
    support: Array  # the true answers that have it
    gain: Array  # what it adds to their scores, in all
    example: Array  # one of them
    # For each true answer and each plausible wrong one
    scores: Array
    labels: Array
    weights: Array


def fit_ranking(examples: list[Example], count: int, rules: int, features: int) -> Array:
    """A softmax over each fact's candidates, on the boldest schedule that helps on facts that it did not see."""

    def fit(schedule: Schedule, rows: Array) -> Array:
        return _adagrad(examples, rows, True, schedule.rates(rules, features), schedule.epochs, float(schedule.floor))

    rows, chosen, least = np.arange(count), RANKING[0], np.inf
    for schedule in RANKING:
        loss = _ranking_loss(examples, rows[rows % _ONE_IN == 0], fit(schedule, rows[rows % _ONE_IN > 0]))
        if loss > least:
            break
        chosen, least = schedule, loss
    return fit(chosen, rows)


def fit_logistic(examples: list[Example], count: int, rules: int, features: int) -> Array:
    """A logistic regression on each candidate alone."""
    rates = LOGISTIC.rates(rules, features)
    return _adagrad(examples, np.arange(count), False, rates, LOGISTIC.epochs, float(LOGISTIC.floor))


@kernel
def review(examples: list[Example], weights: Array, plausible: Array) -> Review:
    support, gain, matched = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros(len(weights), np.int64)
    scores, labels, stands_for = [], [], []
    for fact, example in enumerate(examples):
        for item, feature in enumerate(example.features):
            if example.rows[item] == 0:
                support[feature] += 1
                gain[feature] += dot(weights, feature, example.values[item])
                matched[feature] = fact
        for row, score in enumerate(_scores(example, weights)):
            if row == 0 or plausible[example.candidates[row]]:
                scores.append(score)
                labels.append(row == 0)
                stands_for.append(example.stands_for[row])
    return Review(support, gain, matched, np.array(scores), np.array(labels), np.array(stands_for, np.float32))


@kernel
def _scores(example: Example, weights: Array) -> Array:
    scores = np.zeros(len(example.candidates), np.float32)
    for item, row in enumerate(example.rows):
        scores[row] += dot(weights, example.features[item], example.values[item])
    return scores


@kernel
def _softmax(example: Example, weights: Array) -> Array:
    scores = _scores(example, weights)
    shares = np.exp(scores - scores.max()) * example.stands_for
    return shares / shares.sum()


@kernel
def _ranking_loss(examples: list[Example], rows: Array, weights: Array) -> float:
    loss = 0.0
    for row in rows:
        loss -= np.log(_softmax(examples[row], weights)[0] + 1e-12)
    return loss


@kernel
def _adagrad(examples: list[Example], rows: Array, softmax: bool, rates: Array, epochs: int, floor: float) -> Array:
    """Gives the mean of the weights over the steps, with later ones counting more."""
    np.random.seed(0)
    weights, mean, gradient, steps = np.zeros_like(rates), np.zeros_like(rates), np.zeros_like(rates), 0
    squares = np.full_like(rates, floor)
    for _ in range(epochs):
        for row in np.random.permutation(rows):
            example = examples[row]
            if softmax:
                error = _softmax(example, weights).astype(np.float32)
            else:
                error = ((1 + np.tanh(_scores(example, weights) / 2)) / 2).astype(np.float32)
            error[0] -= 1
            for item, feature in enumerate(example.features):
                for channel in range(CHANNELS):
                    gradient[feature, channel] += error[example.rows[item]] * example.values[item, channel]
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
