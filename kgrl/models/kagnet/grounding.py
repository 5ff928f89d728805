"""From the text of questions to their schema graphs: recognise concepts, find paths, and prune them."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from inspect import getmodule, getsource

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.cores import map_cores
from kgrl.data.choices import MultipleChoice
from kgrl.data.concepts import Concept, ConceptFinder
from kgrl.data.dataset import Dataset
from kgrl.data.mentions import spellings
from kgrl.data.storing import cached
from kgrl.data.words import words
from kgrl.errors import unknown
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Segments
from kgrl.graph.joining import Joins, Links
from kgrl.graph.segments import ptr_of, ranks
from kgrl.models.chunks import progress
from kgrl.models.kagnet.options import GroundingOptions
from kgrl.models.kagnet.schemas import MARKS, Schemas

_QUESTION_CONCEPTS, _CHOICE_CONCEPTS = 32, 8  # longest first
_SPARED = 3  # a pair with fewer paths loses none
_CHUNK = 256  # questions
_SCORED = 2**14  # facts at a time


class Grounder:
    """Works on the CPU, whatever the model's device."""

    def __init__(
        self, data: Dataset, encoder: GraphEncoder, options: GroundingOptions, known: Tensor | None = None
    ) -> None:
        """`known` is the encoder's number for each entity, or -1, if it was trained on another graph."""
        self.known = torch.arange(len(data.entities)) if known is None else known
        self.data, self.graph, self.encoder, self.options = data, data.answer_graph, encoder, options

    @cached_property
    def finder(self) -> ConceptFinder:
        return ConceptFinder(self.data.entities)

    @cached_property
    def links(self) -> Links:
        """The edges that paths may use, with their scores."""
        graph, options = self.graph, self.options
        entities, relations = avoided(self.data, options.avoid)
        facts = graph.facts
        barred = torch.isin(facts[:, ::2], entities).any(1) | torch.isin(facts[:, 1], relations)
        facts = facts[~barred & (facts[:, 0] != facts[:, 2])]
        head, tail = self.known[facts[:, ::2]].unbind(1)
        scores = _score(self.encoder, torch.stack([head, facts[:, 1], tail], 1).clamp(min=0))
        scores = (
            scores.where(head.minimum(tail) >= 0, scores.median())
            / graph.degrees[facts[:, ::2]].prod(1) ** options.hub_penalty
        )
        if not options.parallel:
            ends = facts[:, ::2].sort(1).values
            best = ranks(scores, ends[:, 0] * graph.num_entities + ends[:, 1]) == 0
            facts, scores = facts[best], scores[best]
        edges, order = graph.find(torch.cat([facts, graph.invert(facts)])).sort()
        return Links.of(graph, edges, scores.repeat(2)[order])

    def ground_once(self, questions: Sequence[MultipleChoice]) -> Schemas:
        """As `ground`, but kept in the cache under a hash of all that decides the result, the code included."""
        names = self.data.entities
        code = [
            getsource(getmodule(part) or part) for part in (Grounder, Schemas, ConceptFinder, Links, spellings, words)
        ]
        about = [each[:2] for each in questions], names.ids, names.labels, self.options.model_dump(), code
        digest = hashlib.sha256(json.dumps([about, version("simplemma")]).encode())
        for array in self.links:
            digest.update(array.tobytes())
        return Schemas(*cached(f"schemas/{digest.hexdigest()[:20]}", lambda: list(self.ground(questions))))

    def ground(self, questions: Sequence[MultipleChoice]) -> Schemas:
        _ = self.finder, self.links  # before the threads need them
        with progress("Grounding", questions) as bar:

            def ground_some(start: int) -> Schemas:
                schemas = self._ground(some := questions[start : start + _CHUNK])
                bar.update(len(some))
                return schemas

            return Schemas.join(map_cores(ground_some, range(0, max(len(questions), 1), _CHUNK)))

    def _ground(self, questions: Sequence[MultipleChoice]) -> Schemas:
        sides: tuple[list[list[Concept]], list[list[Concept]]] = [], []  # for each choice
        for question in questions:
            in_question = self.finder.find(question.text)[:_QUESTION_CONCEPTS]
            for text in question.choices:
                in_choice = self.finder.find(text)[:_CHOICE_CONCEPTS]
                taken = {concept.entity for concept in in_choice}
                sides[0].append([concept for concept in in_question if concept.entity not in taken])
                sides[1].append(in_choice)
        asked, offered = map(_flatten, sides)
        by_choice, mentions = _product(asked, offered)
        pairs = mentions[:, :, 0]
        found = self._join(pairs, self.options.hops, min(self.options.pair_paths, self.options.paths))
        kept = (found.score >= self.options.threshold) | (found.counts.sum(1) < _SPARED)[found.pair]
        kept &= ranks(found.score.where(kept, -1), by_choice.row[found.pair]) < self.options.paths
        paths = found.pair[kept].bincount(minlength=len(pairs))
        wanted = (paths > 0) | self.options.unjoined

        inner = [_product(side, side) for side in (asked, offered)]
        choice, links = torch.cat([rows.row for rows, _ in inner]), torch.cat([ends[:, :, 0] for _, ends in inner])
        joined = (links[:, 0] < links[:, 1]).nonzero()[:, 0]
        direct = self._join(links[joined], 1, 1)
        choice, order = choice[joined[direct.pair]].sort(stable=True)
        return Schemas(
            ptr_of(torch.tensor([len(question.choices) for question in questions], dtype=torch.long)),
            ptr_of(wanted)[by_choice.ptr],
            ptr_of(choice.bincount(minlength=len(sides[0]))),
            ptr_of(paths[wanted]),
            pairs[wanted].int(),
            mentions[wanted, :, 1:].bool(),
            found.counts[wanted],
            direct.edges[order, 0],
            found.edges[kept],
        )

    def _join(self, pairs: Tensor, hops: int, keep: int) -> Joins:
        """Searches each different pair once."""
        entities = self.graph.num_entities
        keys, which = (pairs[:, 0] * entities + pairs[:, 1]).unique(return_inverse=True)
        found = self.links.join(torch.stack([keys // entities, keys % entities], 1), hops, keep)
        by_pair, paths = Segments.spanning(ptr_of(found.pair.bincount(minlength=len(keys))), which)
        return Joins(by_pair.row, found.edges[paths], found.score[paths], found.counts[which])


def avoided(data: Dataset, names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """The entities and the relations that have these names."""
    kinds = data.entities, data.relations
    for name in names:
        if all(kind.get(name) is None for kind in kinds):
            raise unknown("entity or relation to avoid", name, [id_ for kind in kinds for id_ in kind.ids])
    entities, relations = ([n for name in names if (n := kind.get(name)) is not None] for kind in kinds)
    return torch.tensor(entities, dtype=torch.long), torch.tensor(relations, dtype=torch.long)


@torch.no_grad()
def _score(encoder: GraphEncoder, facts: Tensor) -> Tensor:
    """(1 + cos(r, t - h)) / 2 where relations are moves. Otherwise half the probability, so that short paths lead."""
    device = encoder.calibration.device
    with torch.autocast(device.type, enabled=False):
        e, r, chunks = encoder.entity_vectors(), encoder.relation_vectors(), facts.to(device).split(_SCORED)
        if encoder.translates:
            return (1 + torch.cat([F.cosine_similarity(r[f[:, 1]], e[f[:, 2]] - e[f[:, 0]]) for f in chunks])).cpu() / 2
        return torch.cat([encoder.probability(some) for some in chunks]).cpu() / 2


def _flatten(concepts: list[list[Concept]]) -> tuple[Tensor, Tensor]:
    """[choices] sizes, and [concepts, 1 + MARKS] entities with their marks."""
    flat = torch.tensor([concept for listed in concepts for concept in listed], dtype=torch.long)
    return torch.tensor(list(map(len, concepts)), dtype=torch.long), flat.view(-1, 1 + MARKS)


def _product(left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor]) -> tuple[Segments, Tensor]:
    """For each choice, every left concept with every right one: [pairs, 2, 1 + MARKS]."""
    rows = Segments.of(left[0] * right[0])
    place, width = rows.count_from(torch.zeros_like(left[0])), rows.spread(right[0])
    first, second = rows.spread(ptr_of(left[0])) + place // width, rows.spread(ptr_of(right[0])) + place % width
    return rows, torch.stack([left[1][first], right[1][second]], 1)
