"""What models that find missing facts share: ranking metrics and completions."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.evidence import Answer, Completion, Evidence, Rule
from kgrl.graph import Graph
from kgrl.graph.noise import key_of, uniform
from kgrl.metrics.ranking import filtered_ranks, leave_out, rank_metrics
from kgrl.metrics.rows import Rows
from kgrl.models.checking import FactChecker
from kgrl.models.chunks import map_chunks
from kgrl.options import Options

_SCORES_AS_WALKER = 400  # this many scores take about the memory of one walker
_MOST_COST = 200  # so that queries still share a pass over the entities
_SCORES, _FEWEST = 5e8, 200  # facts times entities that are ranked in a split, and facts however large the graph


class LinkPredictor(FactChecker):
    """A fact checker that also ranks all entities as the answer to a query.

    A *query* is a row of (source, relation). As in `Graph`, relation `r + R` asks for the head of `r`.
    """

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__(data, options)
        # A dataset with tasks lists its own candidates, and its protocol ranks those alone.
        self.monitor = "val/link_map" if data.tasks else "val/mrr"
        self.ranks = Rows(1)

    @cached_property
    def note(self) -> str:
        sampled = self._ranked < 1 and not self.data.tasks
        return f"{super().note} {f'Ranks are of a random {self._ranked:.0%} of the true facts.' * sampled}".strip()

    def score_answers(self, queries: Tensor, graph: Graph) -> Tensor:
        """[query, entity] logits: their softmax is the chance that an entity is the answer that is missing."""
        raise NotImplementedError

    def explain_answers(self, query: Tensor, answers: Tensor, graph: Graph) -> Sequence[Sequence[Evidence]]:
        """The evidence for each answer to one query."""
        raise NotImplementedError

    def caveat(self, query: Tensor, graph: Graph) -> str | None:
        """Why the answers to this query deserve little trust, if they do."""
        return None

    @torch.no_grad()
    def complete(self, queries: Tensor, graph: Graph, top: int, among: Tensor | None = None) -> list[Completion]:
        """The likeliest answers that the graph does not hold, of all entities or of those in the mask `among`."""
        queries, graph = queries.to(self.device), graph.to(self.device)

        def complete_some(some: Tensor) -> list[Completion]:
            scores = leave_out(graph, some, self.score_answers(some, graph))
            completions = []
            for query, row in zip(some, scores, strict=True):
                best = _best(row if among is None else row.where(among.to(row.device), -torch.inf), top)
                evidence = self.explain_answers(query, best, graph) if len(best) else ()
                found = zip(best.tolist(), row.softmax(0)[best].tolist(), evidence, strict=True)
                answers = [Answer.named(self.data, *answer) for answer in found]
                note = self.caveat(query, graph) if answers else "The graph already holds every candidate as an answer."
                completions.append(Completion.named(self.data, query.tolist(), answers, note))
            return completions

        return [completion for chunk in map_chunks(complete_some, queries, self._cost) for completion in chunk]

    def rank(self, facts: Tensor) -> Tensor:
        """The filtered ranks of the facts' tails and heads, by the model and by the control: [2 * facts, 2]."""
        known = self.data.graph_of("train", "valid", "test").to(facts.device)
        triples = torch.cat([facts, self.graph.invert(facts)])
        order = (triples[:, 1] * known.num_entities + triples[:, 0]).argsort(stable=True)

        def rank_some(some: Tensor) -> Tensor:
            queries, query = some[:, :2].unique_consecutive(dim=0, return_inverse=True)
            relations, relation = some[:, 1].unique_consecutive(return_inverse=True)
            scores = (
                self.score_answers(queries, self.graph)[query],
                self.data.graph.to(some.device).arrivals(relations).float()[relation],
            )
            return torch.stack([filtered_ranks(known, some, each) for each in scores], 1)

        return torch.cat(map_chunks(rank_some, triples[order], self._cost))[order.argsort()]

    def evaluate(self, batch: Split) -> None:
        super().evaluate(batch)
        facts = batch.true[:0] if self.data.tasks else batch.true[uniform(key_of(batch.true)) < self._ranked]
        self.ranks.update(self.rank(facts) if len(facts) else torch.empty(0, 2, device=self.device))

    def conclude(self, fit_thresholds: bool) -> dict[str, Tensor]:
        (ranks,) = self.ranks.take(self.trainer.world_size)
        self.refuse_unless_finite(ranks)
        prefixes = ("", "control/prior/") if len(ranks) else ()
        found = {
            prefix + name: value
            for prefix, column in zip(prefixes, ranks.T, strict=False)
            for name, value in rank_metrics(column).items()
        }
        return found | super().conclude(fit_thresholds)

    @property
    def _cost(self) -> int:
        return 1 + min(self.graph.num_entities // _SCORES_AS_WALKER, _MOST_COST)

    @cached_property
    def _ranked(self) -> float:
        """The share of the held-out facts that are ranked."""
        most = max(int(split.labels.sum()) for split in (self.data.valid, self.data.test))
        return max(_SCORES / len(self.data.entities), _FEWEST) / most


class RuleLearner(LinkPredictor):
    def rules(self, relation: int | None = None, top: int | None = None) -> list[Rule]:
        """The rules of one relation or of all, strongest first, and at most `top` for each."""
        raise NotImplementedError


def _best(scores: Tensor, top: int) -> Tensor:
    """The places of the highest finite scores. Of equals, the first come first."""
    bar = scores.topk(min(top, len(scores))).values[-1]
    places = ((scores >= bar) & scores.isfinite()).nonzero()[:, 0]
    return places[scores[places].argsort(descending=True, stable=True)[:top]]
