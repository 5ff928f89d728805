"""Scoring and answering with rules. No network runs here."""

from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from kgrl.cores import map_cores
from kgrl.data.dataset import Dataset
from kgrl.data.hiding import Hide, choose_hiding
from kgrl.errors import UserError
from kgrl.evidence import Evidence, Rule
from kgrl.graph import Graph
from kgrl.metrics.ranking import leave_out
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.reasons import Reasons
from kgrl.models.attnpath.rulebook import Rulebook
from kgrl.models.checking import Judgement
from kgrl.models.linking import RuleLearner

_CPU = torch.device("cpu")
_AT_ONCE = 64  # rows, on one core


class Reasoner(RuleLearner):
    """Scores and explains with a rulebook, which a subclass writes."""

    checkpointed = ("batches", "hide")  # what `auto` chose must hold for as long as the weights do

    def __init__(self, data: Dataset, options: AttnPathOptions) -> None:
        super().__init__(data, options)
        self.options = options
        self.graph = data.graph_of(*data.splits) if options.walk_held_out else data.graph
        counts = data.train.true[:, 1].bincount(minlength=len(data.relations))
        wanted = data.tasks or data.scope.relations or range(len(data.relations))
        self.relations = [relation for relation in wanted if counts[relation] >= options.min_facts]
        self.skipped = sorted(set(wanted) - set(self.relations))
        if not self.relations:
            raise UserError(f"No relation has {options.min_facts} training facts to learn rules from. Add facts.")
        self.rulebook = Rulebook(loops=options.weights == "deeppath")
        self.reasons = Reasons(data, self.rulebook)
        self._views: dict[int, Graph] = {}

    @cached_property
    def hide(self) -> Hide | Literal["relation"]:
        return _choose_hiding(self.data) if self.options.hide == "auto" else self.options.hide

    @property
    def hide_links(self) -> Hide:
        """What is hidden from a fact that is judged. No rule holds a hidden relation, but the prior counts facts."""
        return "fact" if self.hide in ("relation", "half_mirror") else self.hide

    def view(self, graph: Graph, asked: int) -> Graph:
        """What the rules of a relation or inverse are matched on: the graph, on the CPU, and with `walk_held_out`
        less that relation's own held-out facts, which the prior would count."""
        graph, relation = graph.to(_CPU), asked % graph.num_relations
        if not self.options.walk_held_out or graph is not self.graph.to(_CPU):
            return graph
        if relation not in self._views:
            held_out = torch.cat([self.data.valid.true, self.data.test.true])
            facts = torch.cat([self.data.train.true, held_out[held_out[:, 1] != relation]])
            self._views[relation] = graph.with_facts(facts)
        return self._views[relation]

    def adopt(self, data: Dataset, known: Tensor) -> None:
        super().adopt(data, known)
        self.reasons = Reasons(data, self.rulebook)

    def learnt(self, relations: Tensor) -> Tensor:
        return torch.isin(relations, relations.new_tensor(self.relations))

    def refuse_unless_learnt(self, relation: int | None) -> None:
        if not self.rulebook.chapters:
            raise UserError("This checkpoint has no rules: they are learnt when a fit ends, and are saved in `best`.")
        if relation is not None and relation not in self.rulebook.chapters:
            rare = f"it had fewer than {self.options.min_facts} training facts"
            why = rare if relation in self.skipped else "it was not trained on"
            raise UserError(f"No rules were learnt for {self.data.relations.label(relation)!r}: {why}.")

    def rules(self, relation: int | None = None, top: int | None = None) -> list[Rule]:
        self.refuse_unless_learnt(relation)
        return [
            rule
            for each in (self.rulebook.chapters if relation is None else [relation])
            for rule in self.reasons.rules(self.view(self.graph, each), each, self.hide_links, top)
        ]

    # Facts

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        return self._score(facts, graph)[:, 0]

    def score_twice(self, facts: Tensor) -> tuple[Tensor, Tensor]:
        scores, by_length = self._score(facts, self.graph).unbind(1)
        return scores, by_length if self.options.weights == "deeppath" else scores

    def _score(self, facts: Tensor, graph: Graph) -> Tensor:
        """[fact, 2]: the log-odds, and the sum of 1 / length over the rules that match."""
        device, facts = facts.device, facts.cpu()

        def score(rows: Tensor) -> Tensor:
            relation = int(facts[rows[0], 1])
            chapter, view = self.rulebook.chapters[relation], self.view(graph, relation)
            found, _ = self.rulebook.match_facts(view, facts[rows], self.hide_links)
            counted = (chapter.found > 1) | (chapter.found == 1).all()  # DeepPath drops the paths found only once
            votes = counted / (chapter.paths >= 0).sum(1).double()  # in double, so that equal sums tie
            by_length = (found.matched * votes).sum(1).float()
            return torch.stack([found.scores + self.rulebook.rivals(view, facts[rows])[1].sum(1), by_length], 1)

        scores, parts = torch.zeros(len(facts), 2, device=_CPU), self._parts(facts)
        for rows, some in zip(parts, map_cores(score, parts), strict=True):
            scores[rows] = some
        return scores.to(device)

    def explain(self, facts: Tensor, graph: Graph) -> list[Judgement]:
        facts, graph, explained = facts.cpu(), graph.to(_CPU), {}

        def explain(rows: Tensor) -> None:
            found, searched = self.rulebook.match_facts(graph, facts[rows], self.hide_links)
            rivals, costs = self.rulebook.rivals(graph, facts[rows])
            for place, (row, score) in enumerate(zip(rows.tolist(), found.scores + costs.sum(1), strict=True)):
                evidence = self.reasons.paths(graph, searched[place], found.terms[place], self.hide_links)
                if searched[place, 1] >= graph.num_relations:
                    evidence = [each.reversed() for each in evidence]
                evidence += self.reasons.rivals(graph, rivals[place], costs[place])
                explained[row] = Judgement(float(score), evidence)

        map_cores(explain, self._parts(facts))
        return [explained[row] for row in range(len(facts))]

    # Queries

    def score_answers(self, queries: Tensor, graph: Graph) -> Tensor:
        device, queries = queries.device, queries.cpu()

        def score(rows: Tensor) -> Tensor:
            asked = int(queries[rows[0], 1])
            return self.rulebook.score_all(self.view(graph, asked), asked, queries[rows, 0])

        scores, parts = torch.zeros(len(queries), graph.num_entities, device=_CPU), self._parts(queries)
        for rows, some in zip(parts, map_cores(score, parts), strict=True):
            scores[rows] = some
        return scores.to(device)

    def explain_answers(self, query: Tensor, answers: Tensor, graph: Graph) -> list[list[Evidence]]:
        triples, graph = torch.column_stack([query.expand(len(answers), 2), answers]).cpu(), graph.to(_CPU)
        terms = self.rulebook.match(graph, triples, None).terms
        return [self.reasons.paths(graph, triple, row, None) for triple, row in zip(triples, terms, strict=True)]

    def caveat(self, query: Tensor, graph: Graph) -> str | None:
        query, graph = query.cpu(), graph.to(_CPU)
        backward, relation = divmod(int(query[1]), graph.num_relations)
        if self.rulebook.chapters[relation].rivalry[backward] and graph.span(*query)[1]:
            return "The graph has an answer already, and this relation seldom has two. These are unlikely."
        reached = torch.zeros(1, graph.num_entities).index_fill_(1, self.rulebook.reached(graph, query), 1)
        if (leave_out(graph, query[None], reached) > 0).any():
            return None
        return "No rule leads to a new answer. These are guesses, from the kinds of entity that the relation has."

    def _parts(self, rows: Tensor) -> list[Tensor]:
        """Work for the cores: a few rows with one relation or inverse. Rows with no rules are left out."""
        asked = rows[:, 1].unique()
        asked = asked[self.learnt(asked % len(self.data.relations))]
        return [part for each in asked for part in (rows[:, 1] == each).nonzero()[:, 0].split(_AT_ONCE)]


def _choose_hiding(data: Dataset) -> Hide | Literal["relation"]:
    if data.tasks:
        return "relation"
    hide = choose_hiding(data)
    # Our own split keeps a fact with its mirror image, but a fact that a user lacks may well have one. So learn both.
    return "half_mirror" if hide == "mirror" and "valid" not in data.given else hide
