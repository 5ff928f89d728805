"""The facts of a graph that a model doubts most, and the absent ones that it believes most."""

import torch
from torch import Tensor

from kgrl.cores import map_cores
from kgrl.data.dataset import Split
from kgrl.errors import UserError
from kgrl.evidence import Verdict
from kgrl.graph import Graph
from kgrl.models.checking import FactChecker
from kgrl.models.proposing import Proposer

_PROPOSED = 2, 50  # for each fact that is wanted, and at least
_CLEAR = 3  # a likelier value has this many times the odds of the next


class Auditor:
    def __init__(self, model: FactChecker, relations: list[int], reviews: Split, false_share: float) -> None:
        """The graph is taken with the `reviews` applied. No reviewed fact is reported."""
        self.model, self.relations, self.false_share = model, relations, false_share
        graph, data = model.data.answer_graph, model.data
        self.settled = graph.with_facts(torch.cat([reviews.facts, torch.tensor(data.scope.settled).long().view(-1, 3)]))
        self.stated = data.graph_of(*data.splits)  # with any splits that came apart, which are judged but not walked
        if len(reviews.facts):
            graph = graph.with_facts(torch.cat([graph.without(reviews.facts).facts, reviews.true]))
        self.graph, self.proposer = graph, Proposer(graph)

    def doubts(self, top: int) -> list[tuple[Verdict, Verdict | None]]:
        """Facts, least likely first, each judged without itself. Also a likelier value for it, if one is found."""
        if not self.model.hides_facts:
            raise UserError("This model has memorised its facts, so it cannot doubt them. Fit with --model attnpath.")
        facts = self.stated.facts
        facts = facts[torch.isin(facts[:, 1], torch.tensor(self.relations)) & ~self.settled.contains(facts)]
        facts = facts[self.model.log_odds(facts, self.graph).argsort(stable=True)[:top]]
        verdicts = self._check(facts, self.graph)
        doubted = (self.model.log_odds(facts, self.graph) <= 0).tolist()  # at even odds, whatever the false share
        return [
            (each, self._likelier(fact) if doubt else None)
            for fact, each, doubt in zip(facts, verdicts, doubted, strict=True)
        ]

    def gaps(self, top: int) -> list[Verdict]:
        """Facts that the graph lacks and the model accepts, likeliest first."""
        limit = max(_PROPOSED[0] * top, _PROPOSED[1])

        def propose(relation: int) -> tuple[Tensor, Tensor]:
            facts, confidence = self.proposer.propose(relation, self.proposer.heads(relation))
            new = (~self.settled.contains(facts) & ~self.stated.contains(facts)).nonzero()[:, 0]
            best = new[confidence[new].argsort(descending=True, stable=True)[:limit]]
            return facts[best], confidence[best]

        facts, confidence = map(torch.cat, zip(*map_cores(propose, self.relations), strict=True))
        facts = facts[confidence.argsort(descending=True, stable=True)[:limit]]
        facts = facts[self.model.log_odds(facts, self.graph).argsort(descending=True, stable=True)[:top]]
        return [each for each in self._check(facts, self.graph) if each.verdict]

    def _check(self, facts: Tensor, graph: Graph) -> list[Verdict]:
        return self.model.check(facts, graph, self.false_share) if len(facts) else []

    def _likelier(self, fact: Tensor) -> Verdict | None:
        if not self.graph.single_valued[relation := int(fact[1])]:
            return None
        graph = self.graph.without(fact[None])
        others, _ = self.proposer.propose(relation, fact[:1], graph)
        others = others[(others[:, 2] != fact[2]) & ~self.settled.contains(others)]
        ranked = sorted(self._check(others, graph), key=lambda each: -each.probability)
        odds = [each.probability / (1 - each.probability + 1e-12) for each in ranked] + [0]
        return ranked[0] if ranked and ranked[0].verdict and odds[0] > _CLEAR * odds[1] else None
