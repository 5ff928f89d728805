"""What models that judge facts share: validation, the threshold, controls and verdicts."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset, Split
from kgrl.errors import UserError
from kgrl.evidence import Evidence, Verdict
from kgrl.graph import Graph
from kgrl.metrics.verdicts import ScoredFacts, best_threshold, verdict_metrics
from kgrl.models.base import Model
from kgrl.options import Options

_NEW_TAIL = 10  # with a tenth of the facts held out, the odds of a tail that was seen ten times


class FactChecker(Model):
    """A model that scores facts. A subclass trains itself, and gives `score` and `explain`."""

    monitor = "val/roc_auc"
    controls: ClassVar[Sequence[str]] = ("prior",)
    """The scores that use no evidence, in the order of `score_controls`."""

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__(data, options)
        self.thresholds = nn.Buffer(torch.zeros(1 + len(self.controls)))  # the model's, then each control's
        self.scored = ScoredFacts()

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        """The log-odds of each fact, judged without itself and whatever else is in the batch."""
        raise NotImplementedError

    def explain(self, facts: Tensor, graph: Graph) -> Sequence[tuple[float, Sequence[Evidence]]]:
        """Each fact's score, with its evidence."""
        raise NotImplementedError

    def score_controls(self, facts: Tensor) -> list[Tensor]:
        return [prior(self.graph, facts)]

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
            verdicts.append(Verdict.named(self.data, fact, evidence=tuple(evidence), **fields))
        return verdicts

    def validation_step(self, batch: Split, batch_idx: int) -> None:
        scores = self.thresholds.new_empty(0, len(self.thresholds))
        if len(batch.facts):  # a rank with no rows gets one empty batch
            with torch.autocast(self.device.type, enabled=False):  # in half precision, scores tie
                scores = torch.stack([self.score(batch.facts, self.graph), *self.score_controls(batch.facts)], 1)
        self.scored.update(scores, batch.labels)

    def test_step(self, batch: Split, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        scores, labels = self._gather()
        if not self.trainer.sanity_checking:
            self.choose_thresholds(scores, labels)
            self._log_metrics(scores, labels, ["val", *(f"val/control/{name}" for name in self.controls)])

    def on_test_epoch_end(self) -> None:
        scores, labels = self._gather()
        self._log_metrics(scores, labels, ["test", *(f"control/{name}" for name in self.controls)])

    def _gather(self) -> tuple[Tensor, Tensor]:
        scores, labels = self.scored.compute()
        self.scored.reset()
        if not scores.isfinite().all():
            raise UserError(f"Scores are not finite after {self.batches} batches. Try a lower learning rate.")
        return scores, labels

    def _log_metrics(self, scores: Tensor, labels: Tensor, prefixes: list[str]) -> None:
        for prefix, column, threshold in zip(prefixes, scores.T, self.thresholds.tolist(), strict=True):
            for name, value in verdict_metrics(column, labels, threshold).items():
                # Every rank holds the same value, and the maximum leaves it exact.
                key = f"{prefix}/{name}"
                self.log(key, value.float(), prog_bar=key == self.monitor, sync_dist=True, reduce_fx="max")


def prior(graph: Graph, facts: Tensor) -> Tensor:
    """How often the tail is the tail of this relation, against the relation's average. It never sees the head.

    Made-up false facts borrow their tails from true ones, so a tail that is new to the relation is nearly always
    a held-out true one. A model can learn that, so the control knows it too, and counts such a tail as common.
    """
    inverse = facts[:, 1] + graph.num_relations
    _, count = graph.span(facts[:, 2], inverse)
    return (count.where(count > 0, _NEW_TAIL) / graph.mean_fan_out[inverse].clamp(min=1)).log()
