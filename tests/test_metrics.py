import pytest
import torch

from kgrl.metrics.verdicts import best_threshold, verdict_metrics


@pytest.mark.parametrize("seed", range(10))
def test_threshold_and_roc_auc_match_their_definitions(seed):
    torch.manual_seed(seed)
    labels = torch.rand(60) < 0.4
    scores = (torch.randn(60) + labels * (seed % 3 - 1)).round() * 50  # tied, and too large for a sigmoid
    metrics = verdict_metrics(scores, labels, best_threshold(scores, labels))
    best = max(((scores > threshold) == labels).float().mean() for threshold in [-1e9, *scores])
    assert metrics["accuracy"] == pytest.approx(float(best))
    wins = (scores[labels][:, None] - scores[~labels]).sign().mean() / 2 + 0.5
    assert metrics["roc_auc"] == pytest.approx(float(wins), abs=1e-6)


def test_pr_auc_is_the_trapezoid_area():
    metrics = verdict_metrics(torch.tensor([4.0, 3, 2, 1]), torch.tensor([True, False, True, False]), 2.0)
    assert metrics["pr_auc"] == pytest.approx(0.5 * 1 + 0.5 * (1 / 2 + 2 / 3) / 2)
    assert metrics["accuracy"] == 0.5  # a score at the threshold is false


def test_equal_scores_earn_nothing():
    metrics = verdict_metrics(torch.zeros(10), torch.arange(10) < 5, -1.0)
    assert {name: float(value) for name, value in metrics.items()} == {"accuracy": 0.5, "roc_auc": 0.5, "pr_auc": 0.5}
