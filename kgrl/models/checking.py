"""What models that judge facts share: validation, the threshold, controls and verdicts."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset, Split
from kgrl.data.summary import describe_test
from kgrl.errors import UserError
from kgrl.evidence import Evidence, Verdict
from kgrl.graph import Graph
from kgrl.metrics.ranking import mean_average_precision
from kgrl.metrics.rows import Rows
from kgrl.metrics.verdicts import best_threshold, verdict_metrics
from kgrl.models.base import Model
from kgrl.models.chunks import progress
from kgrl.options import Options

_SCORED = 4096  # facts at a time
_SURE = 1e4  # log-odds
_NEW_TAIL = 10  # with a tenth of the facts held out, the odds of a tail that was seen ten times


class FactChecker(Model):
    """A model that scores facts. A subclass trains itself, and gives `score` and `explain`."""

    monitor = "val/roc_auc"
    controls: ClassVar[Sequence[str]] = ("prior",)
    """The scores that use no evidence, in the order of `score_controls`."""
    hides_facts: ClassVar[bool] = True
    """Whether a fact that the graph holds is judged without itself."""

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__(data, options)
        if not len(data.valid.facts):
            raise UserError("This data holds out questions, and this model learns from facts. See `kgrl list models`.")
        self.thresholds = nn.Buffer(torch.zeros(1 + len(self.controls)))  # the model's, then each control's
        self.scored, self.note = Rows(3), describe_test(data)

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        """The log-odds of each fact, judged without itself and whatever else is in the batch."""
        raise NotImplementedError

    def explain(self, facts: Tensor, graph: Graph) -> Sequence[tuple[float, Sequence[Evidence]]]:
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
    def score_many(self, facts: Tensor, graph: Graph) -> Tensor:
        """As `score`, for any number of facts that are on the CPU, and in their order."""
        order, graph = facts[:, 1].argsort(stable=True), graph.to(self.device)  # facts of one relation share work
        chunks = progress("Judging", facts[order].split(_SCORED) if len(facts) else ())
        scores = [self.score(some.to(self.device), graph).cpu() for some in chunks]
        return torch.cat([torch.zeros(0), *scores])[order.argsort()]

    def score_controls(self, facts: Tensor) -> list[Tensor]:
        return [prior(self.data.graph.to(facts.device), facts)]

    def choose_thresholds(self, scores: Tensor, labels: Tensor) -> None:
        """Set the thresholds from `[facts, 1 + controls]` validation scores. Every validation does this."""
        self.thresholds.copy_(scores.new_tensor([best_threshold(column, labels) for column in scores.T]))

    @torch.no_grad()
    def check(self, facts: Tensor, graph: Graph) -> list[Verdict]:
        facts, graph = facts.to(self.device), graph.to(self.device)
        threshold, verdicts = float(self.thresholds[0]), []
        for fact, known, (score, evidence) in zip(
            facts.tolist(), graph.contains(facts).tolist(), self.explain(facts, graph), strict=True
        ):
            # Odds are counted from the threshold, so that a fact is judged true exactly when it is above 50%.
            probability = float(torch.tensor(score - threshold, dtype=torch.float64).sigmoid())
            fields = {"probability": probability, "verdict": score > threshold, "known": known}
            fields["hidden"] = known and self.hides_facts
            verdicts.append(Verdict.named(self.data, fact, evidence=tuple(evidence), **fields))
        return verdicts

    def evaluate(self, batch: Split) -> None:
        """Score a batch, and keep the result for `conclude`. A rank with no rows gets one empty batch."""
        scores = self.thresholds.new_empty(0, len(self.thresholds) + 1)
        if len(batch.facts):
            wrong = _SURE * (1 - 2 * batch.labels.float())  # a row that cannot be answered counts as wrong
            own, across_heads = (x.where(self.learnt(batch.facts[:, 1]), wrong) for x in self.score_twice(batch.facts))
            scores = torch.stack([own, *self.score_controls(batch.facts), across_heads], 1)
        self.scored.update(scores.float(), batch.labels.long(), batch.facts)

    def conclude(self, fit_thresholds: bool) -> dict[str, Tensor]:
        """The metrics of all that was evaluated on all ranks."""
        scores, labels, facts = self.scored.take(self.trainer.world_size)
        self.refuse_unless_finite(scores)
        if fit_thresholds and (learnt := self.learnt(facts[:, 1])).any():
            self.choose_thresholds(scores[learnt, :-1], labels[learnt].bool())
        metrics: dict[str, Tensor] = {}
        head, relation, _ = facts.unbind(1)
        for number, prefix in enumerate(["", *(f"control/{name}/" for name in self.controls)]):
            found = verdict_metrics(scores[:, number], labels, float(self.thresholds[number]))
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
