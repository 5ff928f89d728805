"""The text's side: a statement vector s for each choice, and a score from the text alone."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.data.choices import MultipleChoice
from kgrl.data.words import BREAK
from kgrl.graph import Segments
from kgrl.models.choosing import choice_loss
from kgrl.ranks import mean_over_ranks

_SCALE = 20  # from a cosine to log-odds, as sentence encoders are trained
_LENGTH, _MOMENTUM = 4, 0.1  # of s, and of its running mean
_POOLED = 32  # neighbouring questions of a batch, which lend each other wrong choices


class Statements(NamedTuple):
    vectors: Tensor  # [choices, width]
    scores: Tensor  # [choices]


class Joined(nn.Module):
    """The question and the choice are one text."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)

    def texts(self, question: MultipleChoice) -> Sequence[str]:
        return [f"{question.text} {BREAK} {choice}" for choice in question.choices]

    def forward(self, vectors: Tensor, texts: Segments) -> Statements:
        """From the vectors of each question's texts."""
        return Statements(vectors, self.score(vectors)[:, 0])

    def loss(self, vectors: Tensor, texts: Segments, right: Tensor) -> Tensor:
        return choice_loss(self(vectors, texts).scores, texts, right)


class Apart(nn.Module):
    """The score is the cosine of the question and the choice. The question is encoded once, and is s for them all."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Questions' unit vectors can be nearly alike, so s is standardised by their running mean.
        self.mean, self.weight = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.zeros(()))

    def texts(self, question: MultipleChoice) -> Sequence[str]:
        return [question.text, *question.choices]

    def forward(self, vectors: Tensor, texts: Segments) -> Statements:
        question, choice, questions = _part(vectors, texts)
        if self.training:
            latest = mean_over_ranks(question.detach().mean(0))
            self.mean.lerp_(latest, _MOMENTUM / self.weight.lerp_(torch.ones_like(self.weight), _MOMENTUM))
        s = _LENGTH * (question - self.mean) / (1 - self.mean.square().sum()).clamp(min=1e-3).sqrt()
        return Statements(questions.spread(s), _cosines(question, choice, questions))

    def loss(self, vectors: Tensor, texts: Segments, right: Tensor) -> Tensor:
        """The right choice must beat the question's own wrong ones, and also those of its neighbours."""
        question, choice, questions = _part(vectors, texts)
        rows = torch.arange(len(question), device=vectors.device)[:, None]
        scores = (_SCALE * question @ choice.T).float().where(rows // _POOLED == questions.row // _POOLED, -1e4)
        among_all = scores.log_softmax(1).where(right & (rows == questions.row), -1e4).logsumexp(1)
        return choice_loss(_cosines(question, choice, questions), questions, right) - among_all.mean()


def _cosines(question: Tensor, choice: Tensor, questions: Segments) -> Tensor:
    return _SCALE * (questions.spread(question) * choice).sum(1)


def _part(vectors: Tensor, texts: Segments) -> tuple[Tensor, Tensor, Segments]:
    """The unit vectors of the questions and of the choices, and whose each choice is."""
    questions, unit = Segments.of(texts.ptr.diff() - 1), F.normalize(vectors)
    first = texts.ptr[:-1]
    return unit.index_select(0, first), unit.index_select(0, questions.count_from(first + 1)), questions
