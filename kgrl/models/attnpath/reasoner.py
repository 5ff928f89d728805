"""Answering with rules. No network runs here."""

from typing import Any, Literal

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.hiding import Hide, choose_hiding
from kgrl.errors import UserError
from kgrl.evidence import Evidence, Rule, Step
from kgrl.graph import Graph
from kgrl.metrics.ranking import leave_out
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.rulebook import Matches, Rulebook
from kgrl.models.chunks import map_cores
from kgrl.models.linking import RuleLearner

SHOWN_FOR, SHOWN_AGAINST = 3, 1

_CPU = torch.device("cpu")
_AT_ONCE = 64


class Reasoner(RuleLearner):
    """Scores and explains with a rulebook, which a subclass writes."""

    def __init__(self, data: Dataset, options: AttnPathOptions) -> None:
        super().__init__(data, options)
        self.options = options
        self.hide = _choose_hiding(data) if options.hide == "auto" else options.hide
        self.walked = tuple(data.splits) if options.walk_held_out else ("train",)
        self.graph = data.graph_of(*self.walked)
        # The relations to learn, and those that have too few facts for it.
        counts, wanted = (
            data.train.true[:, 1].bincount(minlength=len(data.relations)),
            data.tasks or range(len(data.relations)),
        )
        self.relations = [relation for relation in wanted if counts[relation] >= options.min_facts]
        self.skipped = sorted(set(wanted) - set(self.relations))
        if not self.relations:
            raise UserError(f"No relation has {options.min_facts} training facts to learn rules from. Add facts.")
        self.rulebook = Rulebook(loops=options.weights == "deeppath")

    @property
    def hide_links(self) -> Hide:
        """What is hidden from a fact that is judged. No rule holds a hidden relation, but the prior counts facts."""
        return "fact" if self.hide in ("relation", "half_mirror") else self.hide

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["hide"] = self.hide  # what `auto` chose, which must hold for as long as these weights do

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.hide = checkpoint["hide"]

    def learnt(self, relations: Tensor) -> Tensor:
        return torch.isin(relations, relations.new_tensor(self.relations))

    def refuse_unless_learnt(self, relation: int | None) -> None:
        if not self.rulebook.chapters:
            raise UserError("This checkpoint has no rules: they are learnt when a fit ends, and are saved in `best`.")
        if relation is not None and relation not in self.rulebook.chapters:
            why = (
                f"it had fewer than {self.options.min_facts} training facts"
                if relation in self.skipped
                else "it is not one of the tasks"
            )
            raise UserError(f"No rules were learnt for {self.data.relations.label(relation)!r}: {why}.")

    # Facts

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        return self._score(facts, graph)[:, 0]

    def score_twice(self, facts: Tensor) -> tuple[Tensor, Tensor]:
        scores, by_length = self._score(facts, self.graph).unbind(1)
        return scores, by_length if self.options.weights == "deeppath" else scores

    def _score(self, facts: Tensor, graph: Graph) -> Tensor:
        """[fact, 2]: the log-odds, and the sum of 1 / length over the rules that match."""
        scores = torch.zeros(len(facts), 2, device=_CPU)
        for rows, relation, found in self._match(facts, graph):
            lengths = (self.rulebook.chapters[relation].paths >= 0).sum(1)
            by_length = (found.matched / lengths.double()).sum(1).float()  # in double, so that equal sums tie
            scores[rows] = torch.stack([found.prior + found.terms.sum(1), by_length], 1)
        return scores.to(facts.device)

    def explain(self, facts: Tensor, graph: Graph) -> list[tuple[float, list[Evidence]]]:
        explained: list[tuple[float, list[Evidence]]] = [(0.0, [])] * len(facts)
        for rows, _, found in self._match(facts, graph):
            for row, score, terms in zip(rows.tolist(), found.prior + found.terms.sum(1), found.terms, strict=True):
                explained[row] = float(score), self._evidence(graph, facts[row], terms, self.hide_links)
        return explained

    def _match(self, facts: Tensor, graph: Graph) -> list[tuple[Tensor, int, Matches]]:
        facts, graph = facts.cpu(), graph.to(_CPU)

        def match(part: tuple[Tensor, int]) -> tuple[Tensor, int, Matches]:
            return *part, self.rulebook.match_facts(graph, facts[part[0]], self.hide_links)

        return map_cores(match, self._parts(facts))

    # Queries

    def score_answers(self, queries: Tensor, graph: Graph) -> Tensor:
        scores, sources = torch.zeros(len(queries), graph.num_entities, device=_CPU), queries[:, 0].cpu()

        def fill(part: tuple[Tensor, int]) -> None:
            scores.numpy()[part[0]] = self.rulebook.score_all(graph, part[1], sources[part[0]])[0]

        map_cores(fill, self._parts(queries.cpu()))
        return scores.to(queries.device)

    def explain_answers(self, query: Tensor, answers: Tensor, graph: Graph) -> list[list[Evidence]]:
        triples = torch.column_stack([query.expand(len(answers), 2), answers]).cpu()
        terms = self.rulebook.match(graph.to(_CPU), triples, None).terms
        return [self._evidence(graph, triple, row, None) for triple, row in zip(triples, terms, strict=True)]

    def caveat(self, query: Tensor, graph: Graph) -> str | None:
        query, graph = query.cpu(), graph.to(_CPU)
        _, reached = self.rulebook.score_all(graph, int(query[1]), query[:1])
        if (leave_out(graph, query[None], reached.float()) > 0).any():
            return None
        return "No rule leads to a new answer. These are guesses, from the kinds of entity that the relation has."

    # Rules

    def rules(self, relation: int | None = None, top: int | None = None) -> list[Rule]:
        self.refuse_unless_learnt(relation)
        relations = self.rulebook.chapters if relation is None else [relation]
        return [rule for each in relations for rule in self._rules(each, top)]

    def _rules(self, relation: int, top: int | None) -> list[Rule]:
        """Those that speak for the relation's facts, by all that they add to their scores."""
        chapter, graph = self.rulebook.chapters[relation], self.data.graph_of(*self.walked)
        total, listed = chapter.gain * chapter.support, []
        for rule in total.argsort(descending=True, stable=True)[: int((total > 0).sum())][:top].tolist():
            head, tail = chapter.example[rule].tolist()
            moves = list(self.rulebook.path(graph, torch.tensor([head, relation, tail]), rule, self.hide_links))
            listed.append(
                Rule(
                    relation=self.data.relations.ids[relation],
                    relation_label=self.data.relations.label(relation),
                    rule=self._text(relation, rule),
                    weight=float(chapter.gain[rule]),
                    support=int(chapter.support[rule]),
                    facts=int(chapter.facts),
                    confidence=float(chapter.confidence[rule]),
                    example=Step.along(self.data, head, moves),
                )
            )
        return listed

    def _evidence(self, graph: Graph, triple: Tensor, terms: Tensor, hide: Hide | None) -> list[Evidence]:
        """A path for each of the rules that weigh most, either way."""
        triple, graph, order = triple.cpu(), graph.to(_CPU), terms.argsort(descending=True, stable=True)
        shown = order[terms[order] > 0][:SHOWN_FOR].tolist() + order[terms[order] < 0][-SHOWN_AGAINST:].tolist()
        return [
            Evidence(
                "for" if terms[rule] > 0 else "against",
                float(terms[rule]),
                Step.along(self.data, int(triple[0]), self.rulebook.path(graph, triple, rule, hide)),
                self._text(int(triple[1]) % graph.num_relations, rule),
            )
            for rule in shown
        ]

    def _text(self, relation: int, rule: int) -> str:
        """Such as `X -borders-> A -continent-> Y`, where X is the relation's head and Y its tail."""
        edges = [edge for edge in self.rulebook.chapters[relation].paths[rule].tolist() if edge >= 0]
        text = "X"
        for place, edge in enumerate(edges):
            backward, number = divmod(edge, len(self.data.relations))
            label, end = self.data.relations.label(number), "Y" if place == len(edges) - 1 else chr(ord("A") + place)
            text += f" <-{label}- {end}" if backward else f" -{label}-> {end}"
        return text

    def _parts(self, rows: Tensor) -> list[tuple[Tensor, int]]:
        """Work for the cores: a few rows, and their relation or inverse. Rows with no rules are left out."""
        learnt = [
            asked
            for asked in rows[:, 1].unique().tolist()
            if asked % len(self.data.relations) in self.rulebook.chapters
        ]
        return [(some, asked) for asked in learnt for some in (rows[:, 1] == asked).nonzero()[:, 0].split(_AT_ONCE)]


def _choose_hiding(data: Dataset) -> Hide | Literal["relation"]:
    if data.tasks:
        return "relation"
    hide = choose_hiding(data)
    # Our own split keeps a fact with its mirror image, but a fact that a user lacks may well have one. So learn both.
    return "half_mirror" if hide == "mirror" and "valid" not in data.given else hide
