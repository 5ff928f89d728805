"""How well scores tell true facts from false ones."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import (
    binary_accuracy,
    binary_auroc,
    binary_calibration_error,
    binary_precision_recall_curve,
)


def best_threshold(scores: Tensor, labels: Tensor) -> float:
    """The threshold with the best accuracy, halfway between two scores. A fact is true when strictly above it."""
    values, level = scores.double().unique(return_inverse=True)
    # Raising the threshold past a value gains its false facts and loses its true ones.
    gain = values.new_zeros(len(values) + 1).index_add_(0, level + 1, 1 - 2 * labels.double())
    bounds = torch.cat([values[:1] - 1, values, values[-1:] + 1])
    best = int(gain.cumsum(0).argmax())
    return float(bounds[best : best + 2].mean())


def calibration_error(odds: Tensor, labels: Tensor) -> Tensor:
    """Expected, over 15 bins of probability. Log-odds for an even share are first moved to these rows' own."""
    share = labels.double().mean().logit(1e-6)
    return binary_calibration_error((odds.double() + share).sigmoid().cpu(), labels.long().cpu()).to(odds.device)


def verdict_metrics(scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """A fact is judged true when its score is above zero."""
    # torchmetrics would squash scores with a sigmoid, which makes large ones tie. Ranks keep their order.
    values, level = scores.unique(return_inverse=True)
    ranks, target = level.double() / len(values), labels.long()
    precision, recall, _ = binary_precision_recall_curve(ranks, target)
    precision[-1] = precision[-2]  # not the customary 1, which would reward giving all facts the top score
    return {
        "accuracy": binary_accuracy((scores > 0).long(), target),
        "roc_auc": binary_auroc(ranks, target),
        "pr_auc": -torch.trapezoid(precision, recall),  # recall falls along the curve
    }
