"""Rules with their weights: learnt from the agent's paths, and applied to a graph."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kgrl.data.hiding import Hide, hidden_with
from kgrl.graph import Graph
from kgrl.graph.paths import Start, Trie, fans_of, reached_from
from kgrl.models.attnpath.found import reverse
from kgrl.models.attnpath.matching import Pairs, Rules, find_path, score_all, score_pairs


class Chapter(NamedTuple):
    """The rules of one relation. Where there are two of something, they ask for its tail and for its head."""

    paths: Tensor  # [rule, length], from head to tail, padded with -1
    found: Tensor  # [rule], by how many episodes
    weights: Tensor  # [2, rule + prior, channel]
    calibration: Tensor  # [ends, 2], a slope and a bias for each end that judges a fact
    rivalry: Tensor  # [2], the log-odds lost if the head has another tail, and if the tail has another head
    facts: Tensor  # [], how many training facts the rest was counted on
    support: Tensor  # [rule]
    confidence: Tensor  # [rule]
    gain: Tensor  # [rule], in log-odds, for a fact that it matches
    example: Tensor  # [rule, 2], a head and a tail


class Matches(NamedTuple):
    """A pair's score is its prior plus its terms."""

    prior: Tensor  # [pair]
    terms: Tensor  # [pair, rule]
    matched: Tensor  # [pair, rule]

    @property
    def scores(self) -> Tensor:
        return self.prior + self.terms.sum(1)


class Rulebook(nn.Module):
    """A chapter for each relation that was learnt. It lives on the CPU, wherever the model is."""

    def __init__(self, loops: bool) -> None:
        super().__init__()
        self.loops = loops
        self.chapters: dict[int, Chapter] = {}
        self._tries: dict[int, Trie] = {}

    def write(self, chapters: dict[int, Chapter]) -> None:
        self.chapters, self._tries = chapters, {}

    def score_all(self, graph: Graph, asked: int, sources: Tensor) -> Tensor:
        """[source, entity] scores."""
        return torch.from_numpy(score_all(self._rules(graph, asked), sources.contiguous().numpy()))

    def reached(self, graph: Graph, query: Tensor) -> Tensor:
        """The entities to which a rule leads, perhaps with repeats."""
        fans, trie, loops, _ = self._rules(graph, int(query[1]))
        return torch.from_numpy(reached_from(fans, trie, query[:1].contiguous().numpy(), loops)[:, 2])

    def match(self, graph: Graph, triples: Tensor, hide: Hide | None) -> Matches:
        """Score triples that have one relation, each without the links that `hide` names."""
        order = triples[:, 0].argsort(stable=True)
        found = score_pairs(self._rules(graph, int(triples[0, 1])), pairs_of(graph, triples[order], hide))
        back = order.argsort()
        return Matches(*(torch.from_numpy(column)[back] for column in found))

    def match_facts(self, graph: Graph, facts: Tensor, hide: Hide) -> tuple[Matches, Tensor]:
        """The log-odds of facts that have one relation. Both ends must accept a fact, so the lower one counts.

        Also gives the triples as they were searched: from the head, or else from the tail.
        """
        ends, triples = [], torch.stack([facts, graph.invert(facts)])
        for (slope, bias), asked in zip(self.chapters[int(facts[0, 1])].calibration, triples, strict=False):
            prior, terms, matched = self.match(graph, asked, hide)
            ends.append(Matches(slope * prior + bias, slope * terms, matched))
        lower = torch.stack([end.scores for end in ends]).argmin(0), torch.arange(len(facts))
        return Matches(*(torch.stack(field)[lower] for field in zip(*ends, strict=True))), triples[lower]

    def rivals(self, graph: Graph, facts: Tensor) -> tuple[Tensor, Tensor]:
        """For both ends of facts that have one relation: another edge of that relation there, and the log-odds that
        this costs. Where a relation is single-valued, that is much. Both are [fact, 2], and 0 where there is none."""
        source, relation, target = torch.stack([facts, graph.invert(facts)], 1).unbind(2)
        first, count = graph.span(source, relation)
        skip = (count > 0) & (graph.target[first] == target)
        exists = (count > skip) & ~graph.closed[graph.target[first + skip]]
        return (first + skip) * exists, self.chapters[int(facts[0, 1])].rivalry * exists

    def path(self, graph: Graph, triple: Tensor, rule: int, hide: Hide | None) -> Iterator[tuple[int, int]]:
        """The (relation, entity reached) moves by which a rule matches a triple."""
        sequence = self._paths(graph, int(triple[1]))[rule : rule + 1]
        start = Start(*(column[0] for column in pairs_of(graph, triple[None], hide)))
        entities = find_path(fans_of(graph), Trie.of(sequence), start, self.loops)
        return zip(sequence[0].tolist(), entities[1:].tolist(), strict=False)

    def get_extra_state(self) -> dict[int, dict[str, Tensor]]:
        return {relation: chapter._asdict() for relation, chapter in self.chapters.items()}

    def set_extra_state(self, state: dict[int, dict[str, Tensor]]) -> None:
        self.write({relation: Chapter(**{k: v.cpu() for k, v in fields.items()}) for relation, fields in state.items()})

    def _paths(self, graph: Graph, asked: int) -> Tensor:
        backward, relation = divmod(asked, graph.num_relations)
        return reverse(graph, self.chapters[relation].paths) if backward else self.chapters[relation].paths

    def _rules(self, graph: Graph, asked: int) -> Rules:
        if asked not in self._tries:
            self._tries[asked] = Trie.of(self._paths(graph, asked))
        backward, relation = divmod(asked, graph.num_relations)
        return Rules(fans_of(graph), self._tries[asked], self.loops, self.chapters[relation].weights[backward].numpy())


def pairs_of(graph: Graph, triples: Tensor, hide: Hide | None) -> Pairs:
    hidden = torch.zeros(len(triples), graph.stay, dtype=torch.bool)
    if hide is not None:
        links, row = hidden_with(graph, triples[:, None], hide)
        links, row = torch.cat([links, graph.invert(links)]), row.repeat(2)
        outward = graph.contains(links) & (links[:, 0] == triples[row, 0])
        hidden[row[outward], links[outward, 1]] = True
    return Pairs(*(np.ascontiguousarray(column) for column in (triples[:, 0], triples[:, 2], hidden)))
