"""From scores to log-odds."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim import LBFGS

from kgrl.metrics.verdicts import best_threshold

Threshold = Literal["calibrated", "by_relation", "accuracy"]

_SPREAD = 1.0  # how far, in log-odds, a relation's threshold is expected to lie from the common one


class Scale(nn.Module):
    """log-odds = slope * (score - the relation's threshold), among facts of which half are false."""

    def __init__(self, relations: int, threshold: Threshold) -> None:
        super().__init__()
        self.threshold = threshold
        self.slope, self.thresholds = nn.Buffer(torch.ones(())), nn.Buffer(torch.zeros(relations))

    def forward(self, scores: Tensor, relations: Tensor) -> Tensor:
        return self.slope * (scores - self.thresholds[relations])

    def fit(self, scores: Tensor, labels: Tensor, relations: Tensor) -> None:
        """On the CPU, where sums do not depend on the order of threads."""
        scores, labels, relations = scores.cpu().double(), labels.cpu(), relations.cpu()
        slope, bias = calibrate(scores, labels)
        offsets = scores.new_zeros(len(self.thresholds))
        for _ in range(10 if self.threshold == "by_relation" else 0):  # in turn with the line that they share
            chance = (slope * scores + bias + offsets[relations]).sigmoid()
            pull = (-offsets / _SPREAD**2).index_add(0, relations, labels.double() - chance)
            offsets += pull / (relations.bincount(minlength=len(offsets)) / 4 + 1 / _SPREAD**2)
            moved, bias = calibrate(scores + offsets[relations] / slope, labels)
            offsets, slope = offsets * moved / slope, moved
        centre = best_threshold(scores, labels) if self.threshold == "accuracy" else -bias / slope
        self.slope.copy_(slope)
        self.thresholds.copy_(centre - offsets / slope)


def calibrate(scores: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The slope and the bias of a logistic regression in which true and false rows weigh the same (Platt 1999)."""
    weights = torch.ones_like(scores) if weights is None else weights
    true, false = weights * labels, weights * ~labels
    if not true.any() or not false.any():
        return scores.new_tensor([1.0, 0.0])
    weights = (true / true.sum() + false / false.sum()) / 2
    # Platt's soft targets keep the slope finite when the classes do not overlap.
    target = torch.where(labels, 1 - 1 / (labels.sum() + 2), 1 / (labels.sum() + 2))
    centre = weights @ scores
    spread = (weights @ (scores - centre).square()).sqrt() + 1e-6
    inputs = torch.stack([(scores - centre) / spread, torch.ones_like(scores)], 1)

    line = scores.new_zeros(2)

    def loss() -> Tensor:
        odds = inputs @ line
        line.grad = (weights * (odds.sigmoid() - target)) @ inputs
        return weights @ (odds.logaddexp(odds.new_zeros(())) - target * odds)

    LBFGS([line], max_iter=20, history_size=10, line_search_fn="strong_wolfe").step(loss)
    slope, bias = line
    slope = slope.clamp(min=0.01) / spread  # it must never turn a ranking round
    return torch.stack([slope, bias - slope * centre])
