"""The paper's reasoner: g(a) is the mean over a's parents, and an answer scores f(q) . g(a)."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kgrl.extend.encoders import Encoded, TextEncoder
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import fold
from kgrl.graph.segments import distinct, log_sums
from kgrl.models.vrn.lessons import Lesson
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.reasoner import Reasoner, Swept
from kgrl.models.vrn.sweep import Exits, Hop, Level, by_edges, merge, refuse_if_crowded

_HELD_FOR_GRADIENTS = 2**28  # bytes. Past them, a sweep is repeated in the backward pass instead.


class Mean(Reasoner):
    """An entity has a state at each depth, and the softmax covers all states.

    No entity enters g, so entries whose parents and relations look alike share one vector. A scope of 30,000 edges
    has a few hundred different ones, and the rest of the work is on scalars.
    """

    def __init__(self, graph: Graph, encoder: TextEncoder, options: VRNOptions) -> None:
        super().__init__(graph, encoder, options)
        self.ask = nn.Identity() if encoder.width == options.width else nn.Linear(encoder.width, options.width)
        for parameter in (self.carry.weight, self.relations):
            nn.init.normal_(parameter, std=0.01)
        self.held = 0

    def sweep(self, graph: Graph, encoded: Encoded, topics: Tensor) -> Swept:
        new_parent, costs = _survey(graph, self.options.hops)
        refuse_if_crowded(costs[topics])
        asked, levels = self.ask(encoded.sentence).float(), list[Level]()
        root, entity = torch.arange(len(topics), device=topics.device), topics
        vectors, state = asked.new_zeros(1, self.options.width), torch.zeros_like(topics)  # g(y) = 0
        for depth in range(1, self.options.hops + 1):
            exits = Exits.of(graph, entity, starting=not levels)
            kinds, kind = distinct(
                state.index_select(0, exits.entry) * graph.stay + exits.relation, len(vectors) * graph.stay
            )
            messages = self.propagate(vectors, kinds // graph.stay, kinds % graph.stay).float()
            root = root.index_select(0, exits.entry)
            hop = Hop.along(graph, exits, root, len(topics))
            parents = asked.new_zeros(len(hop.entity)).scatter_add_(0, hop.entry, new_parent.index_select(0, hop.edge))
            # f . g is the mean of f . message, so the last level needs no vectors.
            bounds = torch.searchsorted(root, torch.arange(len(topics) + 1, device=root.device))
            merit = Segments(bounds, root).dot(asked, messages, kind)
            levels.append(Level(hop, merit.detach(), hop.group, hop.total(merit) / parents))
            if depth < self.options.hops:
                vectors, state = _average(hop, messages, kind, parents)
            root, entity = hop.group, hop.entity
            self.held += 16 * len(hop.edge) + 8 * messages.numel()
        totals = torch.stack([log_sums(level.score, level.root, len(topics)) for level in levels])
        return Swept(levels, totals.clamp(min=-1e30).logsumexp(0), asked.new_zeros(len(topics)))  # a scope may be empty

    def log_likelihood(self, graph: Graph, encoded: Encoded, lesson: Lesson, texts: Tensor, topics: Tensor) -> Tensor:
        answers = lesson.answer[lesson.candidates.questions.row[texts]]

        def at_answer(swept: Swept, roots: Tensor) -> tuple[Tensor]:
            wanted = answers[roots]
            hits = [(level, (level.hop.entity == wanted[level.root]).nonzero()[:, 0]) for level in swept.levels]
            score, root = map(torch.cat, zip(*((x.score[hit], x.root[hit]) for x, hit in hits), strict=True))
            return (log_sums(score - swept.log_total[root], root, len(roots)),)

        return self._sweep_all(graph, encoded.select(texts), topics, at_answer)[0]

    def backwards(self, graph: Graph, encoded: Encoded, lesson: Lesson) -> tuple[Tensor, Tensor, Tensor]:
        candidates = lesson.candidates

        def proposed(swept: Swept, texts: Tensor) -> tuple[Tensor, ...]:
            root, entity, score, _ = merge(graph, swept.levels, len(texts))
            found = texts.index_select(0, root), entity, score
            return found if candidates.everyone else tuple(x[entity == candidates.first[found[0]]] for x in found)

        text, entity, score = self._sweep_all(graph, encoded, candidates.questions.spread(lesson.answer), proposed)
        return text, entity, score

    def _sweep_all(
        self, graph: Graph, encoded: Encoded, sources: Tensor, keep: Callable[[Swept, Tensor], tuple[Tensor, ...]]
    ) -> list[Tensor]:
        """Sweep from the sources, a run of them at a time, and join what `keep` takes from each run."""

        def sweep(roots: Tensor, sentence: Tensor) -> tuple[Tensor, ...]:
            return keep(self.sweep(graph, encoded._replace(sentence=sentence), sources[roots]), roots)

        def work(roots: Tensor) -> tuple[Tensor, ...]:
            run = partial(checkpoint, sweep, use_reentrant=False) if self.held > _HELD_FOR_GRADIENTS else sweep
            return run(roots, encoded.sentence[roots])

        self.held = 0
        runs = by_edges(work, torch.arange(len(sources), device=sources.device))
        return [torch.cat(parts) for parts in zip(*runs, strict=True)]


def _average(hop: Hop, messages: Tensor, kind: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
    """The different vectors that the entries have, and each entry's row of them."""
    tags = fold(kind.new_zeros(()), torch.arange(len(messages), device=kind.device))  # a sum of them names a multiset
    signature = hop.total(tags.index_select(0, kind)).add_(parents.long())
    signatures, state = signature.unique(return_inverse=True)
    entries = torch.arange(len(state), device=state.device)
    example = torch.empty_like(signatures).scatter_reduce_(0, state, entries, "amin", include_self=False)
    is_example = torch.zeros_like(state, dtype=torch.bool).index_fill_(0, example, True)
    edges = is_example.index_select(0, hop.entry).nonzero()[:, 0]
    pairs, counts = (state[hop.entry[edges]] * len(messages) + kind[hop.exit[edges]]).unique(return_counts=True)
    owner = pairs // len(messages)
    offsets = torch.searchsorted(owner, entries[: len(example)])
    weights = counts / parents[example[owner]]
    return F.embedding_bag(pairs % len(messages), messages, offsets, mode="sum", per_sample_weights=weights), state


@lru_cache(2)
@torch.inference_mode(False)
def _survey(graph: Graph, hops: int) -> tuple[Tensor, Tensor]:
    """1 for the first edge between each two entities, and a bound on the edges of each entity's widest hop."""
    source, target = graph.sources[:-1], graph.target[:-1]
    pairs, order = (source * graph.num_entities + target).sort(stable=True)
    new_parent = torch.zeros(len(order), device=order.device)
    new_parent[order] = (pairs.diff(prepend=pairs[:1] - 1) > 0).float()
    costs = graph.degrees
    for _ in range(hops - 1):
        costs = torch.zeros_like(costs).scatter_add_(0, source, costs[target]).clamp(max=graph.num_edges)
    return new_parent, costs
