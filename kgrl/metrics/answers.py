"""How well sets of answers match the true ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgrl.data.questions import Question

_TIED = 1 - 1e-5  # probabilities that differ by rounding alone


def score_answers(questions: Sequence[Question], row: Tensor, entity: Tensor, probability: Tensor) -> Tensor:
    """Hits@1 and F1 for each question, from flat answers that each belong to a `row`: [questions, 2].

    Where the best answers tie, hits@1 is the share of them that is right. A question with no answer scores 0.
    """
    true = torch.tensor([n << 32 | answer for n, each in enumerate(questions) for answer in each.answers]).long()
    right = torch.isin(row << 32 | entity, true)
    top = probability.new_zeros(len(questions)).scatter_reduce_(0, row, probability, "amax")
    best = probability >= _TIED * top[row]

    def count(chosen: Tensor | slice) -> Tensor:
        return row[chosen].bincount(minlength=len(questions))

    wanted = torch.tensor([len(each.answers) + each.unknown for each in questions])
    hits = count(best & right) / count(best).clamp(min=1)
    return torch.stack([hits, 2 * count(right) / (count(slice(None)) + wanted)], 1)
