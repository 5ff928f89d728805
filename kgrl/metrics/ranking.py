"""How well scores rank answers. Ties are averaged, so the order of rows never matters."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.graph import Graph, Segments


def leave_out(known: Graph, queries: Tensor, scores: Tensor) -> Tensor:
    """In `[query, entity]` scores, set each answer that the graph holds to minus infinity, in place."""
    rows, answers = known.answers(queries)
    return scores.index_put_((rows.row, answers), scores.new_tensor(-torch.inf))


def filtered_ranks(known: Graph, triples: Tensor, scores: Tensor) -> Tensor:
    """The rank of each target among the entities that are not known answers. This overwrites `scores`.

    `known` must hold the triples. The rank is halfway between the best and the worst that ties allow.
    """
    own = scores.gather(1, triples[:, 2:])
    above_minus_below = leave_out(known, triples, scores).sub_(own).sign_().sum(1)  # the left out count as below
    return 1 + (scores.shape[1] + above_minus_below + 0 * own[:, 0]) / 2  # a score that is not finite stays so


def rank_metrics(ranks: Tensor) -> dict[str, Tensor]:
    ranks = ranks.double()
    return {"mrr": ranks.reciprocal().mean(), **{f"hits@{k}": (ranks <= k).double().mean() for k in (1, 3, 10)}}


def mean_average_precision(scores: Tensor, labels: Tensor, task: Tensor, group: Tensor) -> Tensor:
    """Average precision within each group of a task, over all orders of ties; then the mean of each task's mean.

    A group with no true row has no precision, and is left out.
    """
    level = (-scores).unique(return_inverse=True)[1]
    ties, tie, size = torch.stack([task, group, level], 1).unique(dim=0, return_inverse=True, return_counts=True)
    true = torch.zeros_like(size).index_add_(0, tie, labels.long()).double()
    groups, group, ties_in_group = ties[:, :2].unique(dim=0, return_inverse=True, return_counts=True)
    first = F.pad(ties_in_group.cumsum(0), (1, -1))[group]
    above, true_above = ((before := x.cumsum(0) - x) - before[first] for x in (size, true))

    # Place j of a tie holds a true row with chance true / size. If so, the other true rows are spread evenly.
    places = Segments.of(size)
    j, tie = places.count_from(torch.zeros_like(size)), places.row
    hits = true_above[tie] + 1 + j * ((true - 1) / (size - 1).clamp(min=1))[tie]
    precision = (true / size)[tie] * hits / (above[tie] + j + 1)

    total, wanted = group[tie].bincount(precision), group.bincount(true)
    task = groups[wanted > 0, 0].unique(return_inverse=True)[1]
    return (task.bincount((total / wanted)[wanted > 0]) / task.bincount()).mean()
