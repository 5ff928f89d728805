"""What models that judge facts share: validation, the threshold, controls and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset, Split
from kgrl.data.summary import describe_test
from kgrl.errors import UserError
from kgrl.evidence import Evidence, Verdict
from kgrl.graph import Graph
from kgrl.metrics.ranking import mean_average_precision
from kgrl.metrics.rows import Rows
from kgrl.metrics.verdicts import calibration_error, verdict_metrics
from kgrl.models.base import Model
from kgrl.models.calibration import Scale, Threshold
from kgrl.models.chunks import progress
from kgrl.options import Options

EVEN = 0.5
"""The share of false facts for which probabilities are calibrated."""

_SCORED = 4096  # facts at a time
_SURE = 1e4  # log-odds
_NEW_TAIL = 10  # with a tenth of the facts held out, the odds of a tail that was seen ten times


class Judgement(NamedTuple):
    score: float
    evidence: Sequence[Evidence]
    prior: float | None = None
    """The score before any evidence, if the model has one."""


class FactChecker(Model):
    """A model that scores facts. A subclass trains itself, and gives `score` and `explain`."""

    monitor = "val/roc_auc"
    controls: ClassVar[Sequence[str]] = ("prior",)
    """The scores that use no evidence, in the order of `score_controls`."""
    hides_facts: ClassVar[bool] = True
    """Whether a fact that the graph holds is judged without itself."""

    def __init__(self, data: Dataset, options: Options, threshold: Threshold = "accuracy") -> None:
        super().__init__(data, options)
        if not len(data.valid.facts):
            raise UserError("This data holds out questions, and this model learns from facts. See `kgrl list models`.")
        of_controls: Threshold = "by_relation" if threshold == "by_relation" else "accuracy"
        self.scale = Scale(len(data.relations), threshold)
        self.control_scales = nn.ModuleList(Scale(len(data.relations), of_controls) for _ in self.controls)
        self.scored = Rows(3)

    @cached_property
    def note(self) -> str:
        return describe_test(self.data)

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        """How likely each fact is, judged without itself and whatever else is in the batch."""
        raise NotImplementedError

    def explain(self, facts: Tensor, graph: Graph) -> Sequence[Judgement]:
        """Each fact's score, with its evidence."""
        raise NotImplementedError

    def learnt(self, relations: Tensor) -> Tensor:
        """Whether the model can judge facts of each relation."""
        return self.data.scope.covers(relations)

    def refuse_unless_learnt(self, relation: int) -> None:
        """Raise a `UserError` if nothing can be said about this relation."""
        if not self.learnt(torch.tensor(relation)):
            raise UserError(f"This run was not trained on {self.data.relations.label(relation)!r}.")

    def score_twice(self, facts: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and those that `fact_map` ranks, for a protocol that scores a fact in another way there."""
        return (scores := self.score(facts, self.graph)), scores

    @torch.no_grad()
    def log_odds(self, facts: Tensor, graph: Graph) -> Tensor:
        """Calibrated, for any number of facts that are on the CPU, and in their order."""
        order, graph = facts[:, 1].argsort(stable=True), graph.to(self.device)  # facts of one relation share work
        chunks = progress("Judging", facts[order].split(_SCORED) if len(facts) else ())
        on_device = (some.to(self.device) for some in chunks)
        scores = [self.scale(self.score(some, graph), some[:, 1]).cpu() for some in on_device]
        return torch.cat([torch.zeros(0), *scores])[order.argsort()]

    def score_controls(self, facts: Tensor) -> list[Tensor]:
        return [prior(self.data.graph.to(facts.device), facts)]

    @torch.no_grad()
    def check(self, facts: Tensor, graph: Graph, false_share: float = EVEN) -> list[Verdict]:
        """The probabilities hold among facts of which `false_share` are false. Above 50%, a fact is judged true."""
        facts, graph = facts.to(self.device), graph.to(self.device)
        judged = self.explain(facts, graph)
        scores = torch.tensor([(each.score, each.prior or 0) for each in judged], device=self.device)
        odds = self.scale(scores.T, facts[:, 1]).double() + math.log((1 - false_share) / false_share)
        slope, verdicts = float(self.scale.slope), []
        columns = facts, graph.contains(facts), odds[0].sigmoid(), *odds
        for each, fact, known, probability, total, prior in zip(judged, *(x.tolist() for x in columns), strict=True):
            evidence = tuple(replace(one, weight=slope * one.weight) for one in each.evidence)
            fields = {"probability": probability, "verdict": total > 0, "known": known, "evidence": evidence}
            fields |= {"hidden": known and self.hides_facts, "false_share": false_share, "log_odds": total}
            rest = total - prior - sum(one.weight for one in evidence)
            parts = dict.fromkeys(("prior", "remainder")) if each.prior is None else {"prior": prior, "remainder": rest}
            verdicts.append(Verdict.named(self.data, fact, **fields, **parts))
        return verdicts

    def evaluate(self, batch: Split) -> None:
        """Score a batch, and keep the result for `conclude`. A rank with no rows gets one empty batch."""
        scores = torch.empty(0, len(self.controls) + 2, device=self.device)
        if len(batch.facts):
            wrong = _SURE * (1 - 2 * batch.labels.float())  # a row that cannot be answered counts as wrong
            own, across_heads = (x.where(self.learnt(batch.facts[:, 1]), wrong) for x in self.score_twice(batch.facts))
            scores = torch.stack([own, *self.score_controls(batch.facts), across_heads], 1)
        self.scored.update(scores.float(), batch.labels.long(), batch.facts)

    def conclude(self, fit_thresholds: bool) -> dict[str, Tensor]:
        """The metrics of all that was evaluated on all ranks."""
        scores, labels, facts = self.scored.take(self.trainer.world_size)
        self.refuse_unless_finite(scores)
        metrics: dict[str, Tensor] = {}
        head, relation, _ = facts.unbind(1)
        learnt = self.learnt(relation)
        for number, prefix in enumerate(["", *(f"control/{name}/" for name in self.controls)]):
            scale = cast(Scale, self.control_scales[number - 1]) if number else self.scale
            if fit_thresholds and learnt.any():
                scale.fit(scores[learnt, number], labels[learnt].bool(), relation[learnt])
            odds = scale(scores[:, number], relation)
            found = verdict_metrics(odds, labels)
            if not number:
                found["calibration_error"] = calibration_error(odds, labels)
            if self.data.tasks:
                found["link_map"] = mean_average_precision(scores[:, number], labels, relation, head)
                found["fact_map"] = mean_average_precision(scores[:, number or -1], labels, relation, relation)
            metrics |= {prefix + name: value for name, value in found.items()}
        return metrics

    def validation_step(self, batch: Split, batch_idx: int) -> None:
        with torch.autocast(self.device.type, enabled=False):  # in half precision, scores tie
            self.evaluate(batch)

    def test_step(self, batch: Split, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self.report(self.conclude(fit_thresholds=not self.trainer.sanity_checking))

    def on_test_epoch_end(self) -> None:
        self.report(self.conclude(fit_thresholds=False))


def prior(graph: Graph, facts: Tensor) -> Tensor:
    """How often the tail is the tail of this relation, against the relation's average. It never sees the head.

    Made-up false facts borrow their tails from true ones, so a tail that is new to the relation is nearly always
    a held-out true one. A model can learn that, so the control knows it too, and counts such a tail as common.
    """
    inverse = facts[:, 1] + graph.num_relations
    _, count = graph.span(facts[:, 2], inverse)
    return (count.where(count > 0, _NEW_TAIL) / graph.mean_fan_out[inverse].clamp(min=1)).log()
