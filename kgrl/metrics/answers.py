"""How well sets of answers, and choices, match the true ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgrl.data.choices import MultipleChoice
from kgrl.data.questions import Question

_TIED = 1 - 1e-5  # probabilities that differ by rounding alone
_TIED_ODDS = 1e-5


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


def score_choices(questions: Sequence[MultipleChoice], scores: Tensor) -> Tensor:
    """The share of the best choices that is right, for each column of log-odds: [choices, n] -> [questions, n]."""
    sizes = torch.tensor([len(question.choices) for question in questions], device=scores.device)
    right = scores.new_tensor([right for question in questions for right in question.right])[:, None]
    best = (
        scores >= torch.segment_reduce(scores, "max", lengths=sizes).repeat_interleave(sizes, 0) - _TIED_ODDS
    ).float()
    return torch.segment_reduce(best * right, "sum", lengths=sizes) / torch.segment_reduce(best, "sum", lengths=sizes)
