from itertools import permutations
from statistics import mean

import pytest
import torch

from kgrl.graph import Graph
from kgrl.metrics.ranking import filtered_ranks, mean_average_precision
from kgrl.metrics.verdicts import best_threshold, verdict_metrics


@pytest.mark.parametrize("seed", range(10))
def test_threshold_and_roc_auc_match_their_definitions(seed):
    torch.manual_seed(seed)
    labels = torch.rand(60) < 0.4
    scores = (torch.randn(60) + labels * (seed % 3 - 1)).round() * 50  # tied, and too large for a sigmoid
    metrics = verdict_metrics(scores - best_threshold(scores, labels), labels)
    best = max(((scores > threshold) == labels).float().mean() for threshold in [-1e9, *scores])
    assert metrics["accuracy"] == pytest.approx(float(best))
    wins = (scores[labels][:, None] - scores[~labels]).sign().mean() / 2 + 0.5
    assert metrics["roc_auc"] == pytest.approx(float(wins), abs=1e-6)


def test_pr_auc_is_the_trapezoid_area():
    metrics = verdict_metrics(torch.tensor([2.0, 1, 0, -1]), torch.tensor([True, False, True, False]))
    assert metrics["pr_auc"] == pytest.approx(0.5 * 1 + 0.5 * (1 / 2 + 2 / 3) / 2)
    assert metrics["accuracy"] == 0.5  # a score at the threshold is false


def test_equal_scores_earn_nothing():
    metrics = verdict_metrics(torch.ones(10), torch.arange(10) < 5)
    assert {name: float(value) for name, value in metrics.items()} == {"accuracy": 0.5, "roc_auc": 0.5, "pr_auc": 0.5}


def average_precision(labels):
    return sum(sum(labels[: place + 1]) / (place + 1) for place, true in enumerate(labels) if true) / sum(labels)


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_the_mean_over_all_orders_of_ties(seed):
    torch.manual_seed(seed)
    task, group = torch.tensor([3] * 15 + [7] * 5), torch.tensor([0, 1, 2, 0]).repeat_interleave(5)
    scores, labels = torch.randint(3, (20,)).float(), torch.rand(20) < 0.4
    labels[::5], labels[10:15] = True, False  # the third list has no true row

    def expected(first):
        rows = list(zip(scores[first : first + 5].tolist(), labels[first : first + 5].tolist(), strict=True))
        orders = [sorted(order, key=lambda row: -row[0]) for order in permutations(rows)]
        return mean(average_precision([true for _, true in order]) for order in orders)

    order = torch.randperm(20)
    found = mean_average_precision(scores[order], labels[order], task[order], group[order])
    assert float(found) == pytest.approx(((expected(0) + expected(5)) / 2 + expected(15)) / 2)


def test_a_rank_leaves_out_other_true_answers_and_halves_ties():
    known = Graph(torch.tensor([[0, 0, 1], [0, 0, 2]]), 6, 1)
    scores = torch.tensor([[9.0, 5, 8, 5, 5, 1], [0, 0, 0, 0, 0, 0], [0, torch.nan, 0, 0, 0, 0]])
    ranks = filtered_ranks(known, torch.tensor([[0, 0, 1]] * 3), scores)
    assert (ranks[:2].tolist(), bool(ranks[2].isnan())) == ([3, 3], True)
