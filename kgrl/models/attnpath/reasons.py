"""Chooses the rules and the paths that a user is shown."""

from functools import cached_property

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.hiding import Hide
from kgrl.evidence import Evidence, Rule, Step
from kgrl.graph import Graph
from kgrl.graph.noise import fold
from kgrl.models.attnpath.rulebook import Rulebook

SHOWN_FOR, SHOWN_AGAINST = 3, 1
_SYMMETRIC = 0.9  # the share of a relation's facts that have a mirror image


class Reasons:
    """Rules that differ only in which way they walk a symmetric relation say one thing, and are shown as one."""

    def __init__(self, data: Dataset, rulebook: Rulebook) -> None:
        self.data, self.rulebook = data, rulebook

    def rules(self, graph: Graph, relation: int, hide: Hide, top: int | None) -> list[Rule]:
        """Those that speak for the relation's facts, by all that they add to their scores."""
        chapter, listed = self.rulebook.chapters[relation], []
        rules, totals = self._merge(relation, chapter.gain * chapter.support)
        for rule, total in zip(rules[totals > 0][:top].tolist(), totals.tolist(), strict=False):
            (head, tail), support = chapter.example[rule].tolist(), int(chapter.support[rule])
            moves = self.rulebook.path(graph, torch.tensor([head, relation, tail]), rule, hide)
            listed.append(
                Rule(
                    relation=self.data.relations.ids[relation],
                    relation_label=self.data.relations.label(relation),
                    rule=self._text(relation, rule),
                    weight=total / support,
                    support=support,
                    facts=int(chapter.facts),
                    confidence=float(chapter.confidence[rule]),
                    example=Step.along(self.data, head, moves),
                )
            )
        return listed

    def paths(self, graph: Graph, triple: Tensor, terms: Tensor, hide: Hide | None) -> list[Evidence]:
        """A path for each of the rules that add most to a triple's score, and for the one that takes most away."""
        relation = int(triple[1]) % graph.num_relations
        weighed = list(zip(*(column.tolist() for column in self._merge(relation, terms)), strict=True))
        shown = [x for x in weighed[:SHOWN_FOR] if x[1] > 0] + [x for x in weighed[-SHOWN_AGAINST:] if x[1] < 0]
        return [
            Evidence(
                "for" if weight > 0 else "against",
                weight,
                Step.along(self.data, int(triple[0]), self.rulebook.path(graph, triple, rule, hide)),
                self._text(relation, rule),
            )
            for rule, weight in shown
        ]

    def rivals(self, graph: Graph, edges: Tensor, costs: Tensor) -> list[Evidence]:
        """The facts that an end already has, where its relation seldom has two."""
        return [
            Evidence("against", cost, Step.along(self.data, source, [move]))
            for (source, *move), cost in zip(graph.triples(edges).tolist(), costs.tolist(), strict=True)
            if cost
        ]

    def _merge(self, relation: int, values: Tensor) -> tuple[Tensor, Tensor]:
        """Sum a value over rules that say the same. Gives the rule that leads each sum and the sum, largest first."""
        rules = values.abs().argsort(descending=True, stable=True)[: int(values.count_nonzero())]
        paths = self._undirected[self.rulebook.chapters[relation].paths[rules]]
        keys, group = fold(paths[:, 0], *paths.unbind(1)).unique(return_inverse=True)
        first = torch.full_like(keys, len(rules)).scatter_reduce_(0, group, torch.arange(len(rules)), "amin")
        sums, order = values.new_zeros(len(keys)).index_add_(0, group, values[rules]).sort(descending=True, stable=True)
        return rules[first[order]], sums

    @cached_property
    def _undirected(self) -> Tensor:
        """Each relation and inverse, with a symmetric one's inverse as itself. Then -1, for padding."""
        graph, facts = self.data.graph, self.data.train.true
        mirrored = facts[graph.contains(facts.flip(1)), 1].bincount(minlength=graph.num_relations)
        symmetric = mirrored >= _SYMMETRIC * facts[:, 1].bincount(minlength=graph.num_relations)
        relations = torch.arange(graph.num_relations)
        return torch.cat([relations, relations.where(symmetric, graph.inverse(relations)), torch.tensor([-1])])

    def _text(self, relation: int, rule: int) -> str:
        """Such as `X -borders-> A -continent-> Y`, where X is the relation's head and Y its tail."""
        edges = [edge for edge in self.rulebook.chapters[relation].paths[rule].tolist() if edge >= 0]
        text = "X"
        for place, edge in enumerate(edges):
            backward, number = divmod(edge, len(self.data.relations))
            label, end = self.data.relations.label(number), "Y" if place == len(edges) - 1 else chr(ord("A") + place)
            text += f" <-{label}- {end}" if backward else f" -{label}-> {end}"
        return text
