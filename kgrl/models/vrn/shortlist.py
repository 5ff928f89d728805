"""Choosing the topic entity of a question that is asked: first by its words, and then by what the graph holds."""

from math import inf, log
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgrl.graph.segments import first_best, log_sums, ranks
from kgrl.models.vrn.recognisers import Candidates

_UNLIKELY = log(1e-3)  # of the likeliest candidate's probability
_RULED_OUT = -1e4  # a score


class Shortlist(NamedTuple):
    """The candidates that are worth a sweep."""

    question: Tensor
    text: Tensor
    entity: Tensor
    log_prior: Tensor  # log P(y | q)

    @classmethod
    def of(cls, candidates: Candidates, scores: Tensor, given: Tensor, size: int, nobody: float) -> Self:
        """A question's `given` topic, unless that is -1, or else its `size` best that outscore `nobody`."""
        questions, device = candidates.questions, scores.device
        if (pinned := questions.spread(given >= 0)[:, None]).any():
            others = (
                torch.arange(candidates.width, device=device) != (questions.spread(given) - candidates.first)[:, None]
            )
            scores = scores.masked_fill(pinned, 0).masked_fill_(pinned & others, _RULED_OUT)
        best, column = scores.topk(min(size, candidates.width))
        text = torch.arange(len(best), device=device).repeat_interleave(best.shape[1])
        best, entity, question = best.flatten(), candidates.first[text] + column.flatten(), questions.row[text]

        # Namesakes tie, and only the graph can tell them apart: all that equal the last of the best stay in.
        top = best[first_best(best, question, len(given))][question]
        last = best[first_best(-best.where(ranks(best, question) < size, inf), question, len(given))][question]
        none = torch.full_like(best, nobody).where(given[question] < 0, -inf)
        worth = (best >= last - 1e-4) & (best > top + _UNLIKELY) & (top > none)
        log_prior = best - candidates.log_total(scores)[question].logaddexp(none)
        return cls(question[worth], text[worth], entity[worth], log_prior[worth])

    def choose(self, log_fit: Tensor, questions: int) -> tuple[Tensor, Tensor]:
        """The best candidate of each question that has any, and the probability of its entity."""
        weight = self.log_prior + log_fit.clamp(min=-100)
        best = first_best(weight, self.question, questions)
        # The graph moves probability among the entities that were tried, and two mentions of one entity add up.
        scale = log_sums(self.log_prior, self.question, questions) - log_sums(weight, self.question, questions)
        shares = (weight + scale[self.question]).exp() * (self.entity == self.entity[best[self.question]])
        named = self.question.unique()
        return best[named], shares.new_zeros(questions).index_add_(0, self.question, shares)[named].clamp(max=1)
