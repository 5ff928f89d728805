"""KagNet as a LightningModule."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from kgrl.data.choices import MultipleChoice
from kgrl.data.dataset import Dataset
from kgrl.data.module import QuestionBatch
from kgrl.evidence import Reasons
from kgrl.extend.encoders import GraphEncoder, build_text_encoder
from kgrl.graph import Segments
from kgrl.models.base import decayed
from kgrl.models.choosing import Chooser, choice_loss
from kgrl.models.kagnet.controls import PathCounts, shuffled_relations
from kgrl.models.kagnet.exam import Exam
from kgrl.models.kagnet.grounding import Grounder, avoided
from kgrl.models.kagnet.network import Network, Weighed
from kgrl.models.kagnet.options import KagNetOptions
from kgrl.models.kagnet.reasons import find_reasons
from kgrl.models.kagnet.schemas import Schemas
from kgrl.models.kagnet.statements import Apart, Joined, Statements

_RISE = 0.06  # the share of `tune` over which the text encoder's rate rises
_COUNTS_RATE = 0.01

log = logging.getLogger(__name__)


class KagNet(Chooser):
    controls = ("no_graph", "path_counts", "shuffled_relations")
    checkpointed = ("batches", "seen", "waited")
    _concepts: Tensor

    def __init__(
        self,
        data: Dataset,
        options: KagNetOptions | Mapping[str, Any] | None = None,
        graph_encoder: GraphEncoder | None = None,
    ) -> None:
        options = KagNetOptions.parse(options or {})
        super().__init__(data, options)
        avoided(data, options.grounding.avoid)
        self.options, self.encoder = options, build_text_encoder(options.encoder, replace(data, questions=None))
        self.statement = (Apart if options.statement == "apart" else Joined)(self.encoder.width)
        frozen = cast(GraphEncoder, self.frozen("graph_encoder", graph_encoder))
        self.graph_encoder = frozen
        self.network = Network(frozen.edge_vectors(), frozen.entity_vectors().shape[1], self.encoder.width, options)
        self.trust = nn.Parameter(torch.tensor(1.0)) if options.residual else 0.0  # in the text's own score
        self.counts = PathCounts(self.graph, options.grounding.hops)
        self.seen = self.waited = 0  # questions before the latest batch, and batches that the graph network sat out
        self._forget()
        self.register_load_state_dict_post_hook(KagNet._forget)

    def training_step(self, batch: QuestionBatch, batch_idx: int) -> Tensor:
        """The encoder learns from its own score alone. So it is just what it would be with no graph."""
        exam = self.exam(self.choices.train)
        questions, choices = Segments.spanning(exam.schemas.choice_ptr, batch.rows)
        right, schemas = exam.right[choices], exam.schemas.select(batch.rows)
        vectors, texts = exam.encode(batch.rows, frozen=not self._tuning, together=True)

        losses = {"counts_loss": choice_loss(self.counts(schemas, self._relation), questions, right)}
        if self._progress < 1 or not self.options.tune:
            losses["text_loss"] = self.statement.loss(vectors, texts, right)
        if self.batches > self.waited and self.options.graph != "none":
            statements = Statements(*(part.detach() for part in self.statement(vectors, texts)))
            losses["loss"] = choice_loss(self.weigh(schemas, statements)[0], questions, right)
        self.track(**losses)
        return torch.stack(list(losses.values())).sum()

    def weigh(self, schemas: Schemas, statements: Statements, relation: Tensor | None = None) -> tuple[Tensor, Weighed]:
        """Each choice's score, and what the graph network made of it. `relation` stands in for that of each edge."""
        relation, graph = self._relation if relation is None else relation, self.graph.to(self.device)
        self._concepts = self._concepts.to(self.device)
        weighed = self.network(schemas, graph, schemas.relations(relation), self._concepts, statements.vectors)
        if self.options.graph == "none":
            return statements.scores, weighed
        return weighed.scores + self.trust * statements.scores, weighed

    def score(self, questions: Sequence[MultipleChoice], rows: Tensor) -> Tensor:
        exam = self.exam(questions)
        statements = self.statement(*exam.encode(rows, frozen=self.trainer.state.fn == "fit" and not self._tuning))
        schemas = exam.schemas.select(rows)
        whole, shuffled = (self.weigh(schemas, statements, each)[0] for each in (None, self._shuffled.to(self.device)))
        return torch.stack([whole, statements.scores, self.counts(schemas, self._relation), shuffled], 1)

    def explain(self, questions: Sequence[MultipleChoice]) -> tuple[Tensor, list[Reasons]]:
        exam = Exam(questions, self.statement.texts, self.encoder, self.grounder.ground, self.device)
        statements = self.statement(*exam.encode(torch.arange(len(questions), device=self.device), frozen=True))
        if self.options.graph == "none":
            return statements.scores, [Reasons((), ())] * len(statements.scores)
        scores, weighed = self.weigh(exam.schemas, statements)
        return scores, find_reasons(self.data, exam.schemas, weighed)

    def adopt(self, data: Dataset, known: Tensor) -> None:
        """A new concept has the mean vector."""
        super().adopt(data, known)
        self._concepts = self._concepts[known].where(known[:, None] >= 0, self._concepts.mean(0))
        self.grounder = Grounder(data, self.graph_encoder, self.options.grounding, known)

    def exam(self, questions: Sequence[MultipleChoice]) -> Exam:
        """A split, prepared once."""
        if (key := (id(questions), self.device)) not in self._exams:
            self._exams[key] = Exam(questions, self.statement.texts, self.encoder, self.grounder.ground_once, key[1])
        return self._exams[key]

    def configure_optimizers(self) -> Optimizer:
        text = [p for part in (self.encoder, self.statement) for p in part.parameters() if p.requires_grad]
        network = [*self.network.parameters(), *self.parameters(recurse=False)]
        groups = [{"params": group} for group in (network, [self.counts.weights], text)]
        return AdamW(groups, _COUNTS_RATE, weight_decay=self.options.weight_decay, fused=True)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._forget()  # DDP has just replaced the graph encoder with the first rank's

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        options, (network, _, text) = self.options, self.trainer.optimizers[0].param_groups
        self.seen += len(batch.rows) * self.trainer.world_size * (self.batches > 1)
        self.waited += self._tuning and options.staged
        network["lr"] = decayed(options.learning_rate, self.batches - self.waited, options.decay)
        text["lr"] = (self._tuning and self.encoder.learning_rate) or options.learning_rate
        if options.tune:
            text["lr"] *= max(min(self._progress / _RISE, (1 - self._progress) / (1 - _RISE)), 0)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        for group in optimizer.param_groups:  # apart, so that no part slows another
            torch.nn.utils.clip_grad_norm_(group["params"], self.options.max_grad_norm, foreach=True)

    def earliest_stop(self) -> int:
        return self.waited

    def finalise(self) -> None:
        if self.batches == self.waited:
            log.warning("The graph network is untrained: it waits for %g epoch(s) of model.tune.", self.options.tune)
        elif not len(self.exam(self.choices.valid).schemas.edges):
            log.warning("No choice has a path, so the graph plays no part. If it has ids for names, pass --names FILE.")

    @property
    def _progress(self) -> float:
        """The share of the text encoder's training that is done."""
        tune = self.options.tune
        return 0 if tune is None else self.seen / (tune * len(self.choices.train)) if tune else 1

    @property
    def _tuning(self) -> bool:
        return self._progress < 1 and any(parameter.requires_grad for parameter in self.encoder.parameters())

    @property
    def _relation(self) -> Tensor:
        return (
            self._shuffled.to(self.device) if self.options.graph == "shuffled" else self.graph.to(self.device).relation
        )

    @cached_property
    def _shuffled(self) -> Tensor:
        return shuffled_relations(self.data.answer_graph)

    def _forget(self, *_: Any) -> None:
        """Drop all that was worked out from other weights."""
        self._exams: dict[tuple[int, torch.device], Exam] = {}
        self._concepts = self.graph_encoder.entity_vectors().detach()
        self.grounder = Grounder(self.data, self.graph_encoder, self.options.grounding)
