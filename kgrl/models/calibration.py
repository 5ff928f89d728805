"""From scores to log-odds."""

import torch
from torch import Tensor
from torch.optim import LBFGS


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
