"""VRN as a LightningModule."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf, log, sqrt
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from kgrl.data.dataset import Dataset
from kgrl.data.mentions import Mention
from kgrl.data.module import QuestionBatch
from kgrl.errors import UserError
from kgrl.extend.encoders import TextEncoder
from kgrl.graph.segments import log_sums
from kgrl.models.answering import QuestionAnswerer, Readings
from kgrl.models.vrn.estimators import Exact, Variational
from kgrl.models.vrn.lessons import Lessons
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.reader import Reader
from kgrl.models.vrn.recognisers import Candidates, grounding_loss
from kgrl.models.vrn.sweep import first_best, ranks

_NEGLIGIBLE = log(1e-3)  # of the best topic entity's probability
_RULED_OUT = -1e4  # a score
_HOPELESS = 1e-4  # a fit, below which no answer is given


class VRN(QuestionAnswerer):
    def __init__(self, data: Dataset, options: VRNOptions | Mapping[str, Any] | None = None) -> None:
        options = VRNOptions.parse(options or {})
        super().__init__(data, options)
        self.options = options
        self.reader = Reader(data, options)
        self.estimator = {"exact": Exact, "variational": Variational}[options.estimator](data, options)

    @cached_property
    def lessons(self) -> Lessons:
        questions = self.questions.train
        mentions = [self.mentions(question.text, question.topic) for question in questions]
        if not any(mentions):
            raise UserError("No training question names an entity. If the graph has ids for names, pass --names FILE.")
        candidates = self.reader.recogniser.propose([each.text for each in questions], mentions, self.reader.encoder)
        return Lessons(questions, candidates, self.graph, self.options.hops)

    def prepare(self) -> None:
        if not self.lessons.pools[self.options.warm_up > 0].any():
            raise UserError("The warm-up needs questions with a topic entity: in [brackets], or by data.labelled.")

    def training_step(self, batch: QuestionBatch, batch_idx: int) -> Tensor:
        warming = self.batches <= self.options.warm_up
        lesson = self.lessons.select(batch.rows, batch.keys, labelled=warming)
        if self.options.warm_up and not warming:
            lesson = lesson._replace(topic=torch.full_like(lesson.topic, -1))
        candidates, reasoner = lesson.candidates, self.reader.reasoner
        (scores, grounds), encoded = self.reader(candidates)
        log_total = candidates.questions.spread(candidates.log_total(scores))

        def log_joint(text: Tensor, entity: Tensor) -> Tensor:
            recognised = candidates.pick(scores, text, entity) - log_total[text]
            return recognised + reasoner.log_likelihood(self.graph, encoded, lesson, text, entity)

        loss, bound, credit = self.estimator(self.graph, lesson, log_joint, batch.keys)
        self.track(bound=bound / len(batch.keys))
        return (loss + grounding_loss(candidates, grounds, credit)) / len(batch.keys)

    def read(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], topics: Tensor) -> Readings:
        """Sweep from the likeliest topic entities, and keep the one that the question and the graph fit best."""
        candidates = self.reader.recogniser.propose(texts, mentions, self.reader.encoder).to(self.device)
        (scores, _), encoded = self.reader(candidates)
        self.refuse_unless_finite(scores.sum())
        text, entity, log_prior = self._shortlist(candidates, scores, topics)
        found = self.reader.reasoner.answer(self.graph.to(self.device), encoded.select(text), entity)

        question, weight = candidates.questions.row[text], log_prior + found.log_fit.clamp(min=-100)
        chosen = first_best(weight, question, len(texts))[question.unique()]
        topic = torch.full_like(topics, -1).index_put_((question[chosen],), entity[chosen])
        # The graph moves probability among the entities that were tried, and two mentions of one entity add up.
        share = weight + (log_sums(log_prior, question, len(texts)) - log_sums(weight, question, len(texts)))[question]
        confidence = scores.new_zeros(len(texts)).index_add_(0, question, share.exp() * (entity == topic[question]))
        fit = torch.zeros_like(confidence).index_put_((question[chosen],), found.log_fit[chosen].exp())
        kept = torch.isin(found.root, chosen) & (fit[question[found.root]] > _HOPELESS)
        answers = question[found.root], found.entity, found.probability, found.path
        return Readings(topic, confidence.clamp(max=1), fit, *(column[kept] for column in answers))

    def _shortlist(self, candidates: Candidates, scores: Tensor, topics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The text, the entity and log P(y | q) of each candidate that is worth a sweep."""
        questions, given = candidates.questions, candidates.questions.spread(topics)
        if (pinned := given >= 0).any():
            others = torch.arange(candidates.width, device=self.device) != (given - candidates.first)[:, None]
            scores = scores.masked_fill(pinned[:, None], 0).masked_fill_(pinned[:, None] & others, _RULED_OUT)
        best, column = scores.topk(min(self.options.topics, candidates.width))
        text = torch.arange(len(best), device=self.device).repeat_interleave(best.shape[1])
        best, question = best.flatten(), questions.row[text]
        top = best[first_best(best, question, len(topics))][question]
        worth = (ranks(best, question) < self.options.topics) & (best > top + _NEGLIGIBLE)
        nobody = torch.full_like(best, self.reader.recogniser.nobody).where(topics[question] < 0, -inf)
        worth &= top > nobody.clamp(min=_RULED_OUT)
        log_prior = best - candidates.log_total(scores)[question].logaddexp(nobody)
        return text[worth], (candidates.first[text] + column.flatten())[worth], log_prior[worth]

    def configure_optimizers(self) -> Optimizer:
        """A pretrained encoder keeps its own learning rate."""
        encoders = (part for part in self.modules() if isinstance(part, TextEncoder))
        own = {parameter: encoder.learning_rate for encoder in encoders for parameter in encoder.parameters()}
        groups: dict[float | None, list[Tensor]] = {}
        for parameter in (parameter for parameter in self.parameters() if parameter.requires_grad):
            groups.setdefault(own.get(parameter), []).append(parameter)
        return Adam([{"params": group, "own_rate": rate} for rate, group in groups.items()], fused=True)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        since = self.batches - self.options.warm_up
        rate = self.options.learning_rate if since > 0 else self.options.warm_up_rate
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = (group["own_rate"] or rate) / sqrt(1 + max(since, 0) / (self.options.decay or inf))

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.options.max_grad_norm, foreach=True)

    def milestones(self) -> Mapping[str, int]:
        return {"warm_up": self.options.warm_up} if self.options.warm_up else {}

    def earliest_stop(self) -> int:
        return self.options.warm_up
