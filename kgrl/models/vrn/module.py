"""VRN as a LightningModule."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from kgrl.data.dataset import Dataset
from kgrl.data.mentions import Mention
from kgrl.data.module import QuestionBatch
from kgrl.errors import UserError
from kgrl.models.answering import QuestionAnswerer, Readings
from kgrl.models.base import decayed
from kgrl.models.vrn.estimators import Exact, Variational
from kgrl.models.vrn.lessons import Lessons
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.reader import Reader
from kgrl.models.vrn.recognisers import grounding_loss
from kgrl.models.vrn.shortlist import Shortlist

_AVERAGING = 10  # the mean is mostly of the last tenth of the batches
_HOPELESS = 1e-4  # a fit, below which no answer is given


class VRN(QuestionAnswerer):
    def __init__(self, data: Dataset, options: VRNOptions | Mapping[str, Any] | None = None) -> None:
        options = VRNOptions.parse(options or {})
        super().__init__(data, options)
        self.options, data = options, replace(data, choices=None)  # no encoder may learn their words
        self.reader = Reader(data, options)
        self.estimator = {"exact": Exact, "variational": Variational}[options.estimator](data, options)
        self.averaged = deepcopy(self.reader).requires_grad_(False) if options.average else None

    @cached_property
    def lessons(self) -> Lessons:
        questions = self.questions.train
        mentions = [self.mentions(question.text, question.topic, training=True) for question in questions]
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
        reader = self.averaged or self.reader
        candidates = reader.recogniser.propose(texts, mentions, reader.encoder).to(self.device)
        (scores, _), encoded = reader(candidates)
        self.refuse_unless_finite(scores.sum())
        tried = Shortlist.of(candidates, scores, topics, self.options.topics, reader.recogniser.nobody)
        found = reader.reasoner.answer(self.graph.to(self.device), encoded.select(tried.text), tried.entity)
        chosen, probability = tried.choose(found.log_fit, len(texts))

        topic, (confidence, fit) = torch.full_like(topics, -1), scores.new_zeros(2, len(texts))
        named, question = tried.question[chosen], tried.question[found.root]
        topic[named], confidence[named], fit[named] = tried.entity[chosen], probability, found.log_fit[chosen].exp()
        kept = torch.isin(found.root, chosen) & (fit[question] > _HOPELESS)
        return Readings(
            topic, confidence, fit, *(x[kept] for x in (question, found.entity, found.probability, found.path))
        )

    def adopt(self, data: Dataset, known: Tensor) -> None:
        super().adopt(data, known)
        (self.averaged or self.reader).recogniser.learn_names(data.entities)

    def configure_optimizers(self) -> Optimizer:
        """A pretrained encoder keeps its own learning rate."""
        own = {
            parameter: encoder.learning_rate for encoder in self.text_encoders() for parameter in encoder.parameters()
        }
        groups: dict[float | None, list[Tensor]] = {}
        for parameter in (parameter for parameter in self.parameters() if parameter.requires_grad):
            groups.setdefault(own.get(parameter), []).append(parameter)
        rated = [{"params": group, "own_rate": rate} for rate, group in groups.items()]
        return AdamW(rated, weight_decay=self.options.weight_decay, fused=True)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        since = self.batches - self.options.warm_up
        rate = self.options.learning_rate if since > 0 else self.options.warm_up_rate
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = decayed(group["own_rate"] or rate, max(since, 0), self.options.decay)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.options.max_grad_norm, foreach=True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.averaged:
            for mean, latest in zip(self.averaged.parameters(), self.reader.parameters(), strict=True):
                mean.lerp_(latest.detach(), _AVERAGING / (self.batches + _AVERAGING - 1))

    def milestones(self) -> Mapping[str, int]:
        return {"warm_up": self.options.warm_up} if self.options.warm_up else {}

    def earliest_stop(self) -> int:
        return self.options.warm_up
