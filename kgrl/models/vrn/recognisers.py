"""P(topic entity | question), built from the entities' names."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.data.mentions import Mention
from kgrl.data.words import MASK
from kgrl.extend.encoders import Encoded, TextEncoder
from kgrl.graph import Names, Segments
from kgrl.graph.segments import log_sums
from kgrl.models.layers import mlp

# Log-odds against a mention. They are fixed, because clean training questions could not teach them.
_RESPELT, _TYPO, _NESTED = -2.0, -1.0, -2.0
_DOUBT = 0.02  # label smoothing, so that an unusual wording alone cannot rule a name out


class Candidates(NamedTuple):
    """The entities that may be each question's topic.

    A question has one or more *texts*. A text proposes the `width` entities from its `first`: the one whose name
    it hides, or else all.
    """

    questions: Segments  # of texts
    width: int
    tokens: Tensor  # [texts, ...]
    name_tokens: Tensor  # [texts, ...], what else the recogniser reads
    first: Tensor  # [texts]
    prior: Tensor  # [texts], in log-odds
    place: Tensor  # [texts], equal for mentions at one place

    @property
    def everyone(self) -> bool:
        return self.width > 1

    def select(self, questions: Tensor) -> tuple["Candidates", Tensor]:
        """Some questions' candidates, and the numbers that their texts had."""
        rows, texts = Segments.spanning(self.questions.ptr, questions)
        return Candidates(rows, self.width, *(column.index_select(0, texts) for column in self[2:])), texts

    def to(self, device: torch.device) -> "Candidates":
        rows = Segments(*(part.to(device) for part in self.questions))
        return Candidates(rows, self.width, *(column.to(device) for column in self[2:]))

    def pick(self, scores: Tensor, text: Tensor, entity: Tensor) -> Tensor:
        """Some proposals' entries in `[texts, width]` scores."""
        row_starts = torch.arange(len(scores), device=scores.device) * self.width - self.first
        return scores.flatten().index_select(0, row_starts.index_select(0, text).add_(entity))

    def log_total(self, scores: Tensor) -> Tensor:
        """What normalises each question's scores."""
        return log_sums(scores.logsumexp(1), self.questions.row, len(self.questions.ptr) - 1)


class Recognised(NamedTuple):
    scores: Tensor  # [texts, width]. Their softmax over a question is P(y | q).
    grounds: Tensor  # [texts, any]: log-odds that the topic is named at the text's place, each by one test


class Recogniser(nn.Module):
    nobody = -torch.inf
    """When answering, the score of there being no topic entity."""

    def learn_names(self, entities: Names) -> None:
        """Take these for the entities that there are."""

    def propose(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], encoder: TextEncoder) -> Candidates:
        raise NotImplementedError

    def forward(self, candidates: Candidates, encoded: Encoded, encoder: TextEncoder) -> Recognised:
        raise NotImplementedError


class EveryName(Recogniser):
    """The paper's: `W_y . f(q)` for every entity, where `W_y` is the vector of its name."""

    def __init__(self, data: Dataset, encoder: TextEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.learn_names(data.entities)

    def learn_names(self, entities: Names) -> None:
        self.names = self.encoder.tokenise([entities.label(entity) for entity in range(len(entities))])

    def propose(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], encoder: TextEncoder) -> Candidates:
        zeros = torch.zeros(len(texts), dtype=torch.long)
        tokens = encoder.tokenise(texts), self.encoder.tokenise(texts)
        return Candidates(Segments.of(zeros + 1), len(self.names), *tokens, zeros, zeros.float(), zeros)

    def forward(self, candidates: Candidates, encoded: Encoded, encoder: TextEncoder) -> Recognised:
        names = self.encoder.sentence_vectors(self.names.to(candidates.first.device))
        scores = (self.encoder.sentence_vectors(candidates.name_tokens) @ names.T).float()
        return Recognised(scores, scores.new_zeros(len(scores), 0))


class Mentioned(Recogniser):
    """Scores each name that the question holds, from that name and the question with the name hidden."""

    nobody = -3.5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_context, self.by_name = mlp(width, 64, 1), mlp(width, 64, 1)

    def propose(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], encoder: TextEncoder) -> Candidates:
        flat = [(text, each, found) for text, found in zip(texts, mentions, strict=True) for each in found]
        prior = [
            _RESPELT * (not each.exact) + _TYPO * each.typo + _NESTED * any(map(each.inside, found))
            for _, each, found in flat
        ]
        return Candidates(
            Segments.of(torch.tensor(list(map(len, mentions)))),
            1,
            encoder.tokenise([f"{text[: each.start]} {MASK} {text[each.end :]}" for text, each, _ in flat]),
            encoder.tokenise([text[each.start : each.end] for text, each, _ in flat]),
            torch.tensor([each.entity for _, each, _ in flat]),
            torch.tensor(prior),
            torch.tensor([each.start << 16 | each.end for _, each, _ in flat]),
        )

    def forward(self, candidates: Candidates, encoded: Encoded, encoder: TextEncoder) -> Recognised:
        name = encoder.sentence_vectors(candidates.name_tokens)
        grounds = torch.cat([self.in_context(encoded.sentence), self.by_name(name)], 1).float()
        return Recognised((grounds.sum(1) + candidates.prior)[:, None], grounds)


def grounding_loss(candidates: Candidates, grounds: Tensor, credit: Tensor) -> Tensor:
    """Teaches each test to find the topic's place alone, so that all of a question's scores can be low.

    `credit` is the posterior probability that each text proposed the topic.
    """
    questions = candidates.questions
    place = (questions.row << 32 | candidates.place).unique(return_inverse=True)[1]
    named_here = torch.zeros_like(credit).index_add_(0, place, credit)[place, None].expand_as(grounds)
    named_here = named_here.clamp(_DOUBT, 1 - _DOUBT)
    counted = questions.spread(questions.sum(credit) > 0)[:, None].float()
    return F.binary_cross_entropy_with_logits(grounds, named_here, counted, reduction="sum")
