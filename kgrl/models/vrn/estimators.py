"""Two ways to learn P(a | q) = sum over y of P(y | q) P(a | y, q), where the topic entity y is not seen."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import uniform
from kgrl.graph.segments import log_sums
from kgrl.models.layers import mlp
from kgrl.models.vrn.lessons import Lesson
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.reader import Reader
from kgrl.ranks import sum_over_ranks

LogJoint = Callable[[Tensor, Tensor], Tensor]
"""log P(y | q) + log P(a | y, q), for the texts and entities of some candidates."""

_AVERAGING_RATE = 0.1
_ANSWER_WIDTH = 16


class Estimate(NamedTuple):
    loss: Tensor  # summed over the questions, as is the bound
    bound: Tensor  # on log P(a | q)
    credit: Tensor  # [texts], the posterior. It is 0 for a question whose answer no candidate reaches.


class Exact(nn.Module):
    """The sum itself, which is cheap where a question holds few names."""

    def __init__(self, data: Dataset, options: VRNOptions) -> None:
        super().__init__()

    def forward(self, graph: Graph, lesson: Lesson, log_joint: LogJoint, keys: Tensor) -> Estimate:
        questions, entities = lesson.candidates.questions, lesson.candidates.first
        given = questions.spread(lesson.topic)
        text = ((given < 0) | (given == entities)).nonzero()[:, 0]
        joint = log_joint(text, entities[text])
        text, joint = text[joint != -torch.inf], joint[joint != -torch.inf]
        marginal = log_sums(joint, questions.row[text], len(keys))
        posterior = (joint - marginal[questions.row[text]]).detach().exp()
        bound = marginal[marginal != -torch.inf].sum()
        return Estimate(-bound, bound, joint.new_zeros(len(entities)).index_copy_(0, text, posterior))


class Variational(nn.Module):
    """The paper's: maximise E_Q[A], A = log P(y | q) + log P(a | y, q) - log Q(y | q, a), by REINFORCE.

    Q covers only the entities that reach the answer. Its signal is normalised, and a learnt baseline is taken off.
    """

    def __init__(self, data: Dataset, options: VRNOptions) -> None:
        super().__init__()
        self.samples = options.samples
        self.posterior = Reader(data, options)
        self.answers = nn.Parameter(torch.zeros(len(data.entities), _ANSWER_WIDTH))
        self.baseline = mlp(self.posterior.encoder.width + _ANSWER_WIDTH, 64, 1)
        self.moments = nn.Buffer(torch.tensor([0.0, 1.0, 0.0]))  # of A: its mean, its variance, and whether any is seen

    def forward(self, graph: Graph, lesson: Lesson, log_joint: LogJoint, keys: Tensor) -> Estimate:
        candidates = lesson.candidates
        (names, _), encoded = self.posterior(candidates)
        text, entity, scores = self.posterior.reasoner.backwards(graph, encoded, lesson)
        scores = scores + candidates.pick(names, text, entity)
        sizes = torch.searchsorted(text, candidates.questions.ptr).diff()
        question = sizes.nonzero()[:, 0]
        support, topic = Segments.of(sizes[question]), lesson.topic[question]
        drawn = self._draw(support, scores, entity == support.spread(topic), keys[question])
        kept = (topic < 0) | (entity[drawn[:, 0]] == topic)  # a given entity may not reach this answer
        question, drawn, latent = question[kept], drawn[kept], topic[kept] < 0

        log_q, text, entity = support.log_softmax(scores)[drawn], text[drawn.flatten()], entity[drawn.flatten()]
        joint = log_joint(text, entity).view_as(log_q)
        signal = (joint - log_q).detach()
        asked = encoded.sentence.detach()[candidates.questions.ptr[question[latent]]]
        baseline = self.baseline(torch.cat([asked, self.answers.index_select(0, lesson.answer[question[latent]])], 1))
        advantage = self._normalise(signal[latent]) - baseline
        # Where the entity is given, Q simply learns it.
        gain = joint.sum() + (advantage.detach() * log_q[latent]).sum() + log_q[~latent].sum()
        sums = advantage.square().sum() - gain, signal.sum(), text.bincount(minlength=len(names))
        return Estimate(*(each / self.samples for each in sums))

    def _draw(self, support: Segments, scores: Tensor, given: Tensor, keys: Tensor) -> Tensor:
        """[questions, samples] items of the support: the given one if there is one, and otherwise from Q."""
        rows, items = torch.arange(len(keys), device=keys.device), given.nonzero()[:, 0]
        drawn = support.sample(scores, rows[:, None], uniform(keys, self.samples))
        chosen = torch.full_like(rows, -1).scatter_reduce_(0, support.row[items], items, "amax")[:, None]
        return chosen.where(chosen >= 0, drawn)

    def _normalise(self, signal: Tensor) -> Tensor:
        """By moving averages, which the first batch sets outright. A small signal is never scaled up."""
        sums = torch.stack([signal.new_tensor(signal.numel()), signal.sum(), signal.square().sum()])
        count, total, squares = sum_over_ranks(sums)
        if count > 0:
            batch = torch.stack([total / count, squares / count - (total / count) ** 2, count / count])
            self.moments.lerp_(batch, _AVERAGING_RATE if self.moments[2] else 1)
        return (signal - self.moments[0]) / self.moments[1].clamp(min=1).sqrt()
