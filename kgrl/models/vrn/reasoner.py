"""P(answer | topic entity, question): what the two reasoners share."""

from math import log
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.extend.encoders import Encoded, TextEncoder
from kgrl.graph import Graph
from kgrl.graph.segments import first_best
from kgrl.models.vrn.lessons import Lesson
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.sweep import Level, by_edges, merge, trace

_IN_THE_SET = log(0.5)  # of the best answer's probability


class Swept(NamedTuple):
    levels: list[Level]
    log_total: Tensor  # [roots], what turns the weight of an answer into its probability
    log_fit: Tensor  # [roots], the chance that the graph has what the question asks of this root


class Found(NamedTuple):
    """Each root's set of answers."""

    log_fit: Tensor  # [roots]
    root: Tensor  # [answers]
    entity: Tensor
    probability: Tensor
    path: Tensor


class Reasoner(nn.Module):
    """Embeds the reasoning graph from a topic to an entity. Relations and shape enter it, and no entity does."""

    def __init__(self, graph: Graph, encoder: TextEncoder, options: VRNOptions) -> None:
        super().__init__()
        self.options = options
        # The two blocks of the paper's V.
        self.carry = nn.Linear(options.width, options.width, bias=False)
        self.relations = nn.Parameter(torch.randn(graph.stay, options.width))

    def propagate(self, parents: Tensor, parent: Tensor, relation: Tensor) -> Tensor:
        """ReLU(V [g(p); onehot(r)]), for some pairs of a row of `parents` and a relation."""
        return (self.carry(parents).index_select(0, parent) + F.embedding(relation, self.relations)).relu_()

    def sweep(self, graph: Graph, encoded: Encoded, topics: Tensor) -> Swept:
        """Score the scope of each topic against its question."""
        raise NotImplementedError

    def log_likelihood(self, graph: Graph, encoded: Encoded, lesson: Lesson, texts: Tensor, topics: Tensor) -> Tensor:
        """log P(answers | y, q) for some candidates, or minus infinity."""
        raise NotImplementedError

    def backwards(self, graph: Graph, encoded: Encoded, lesson: Lesson) -> tuple[Tensor, Tensor, Tensor]:
        """For the posterior: the text, in order, and the entity of each candidate that reaches the answer, and its
        score from the answer back to it."""
        raise NotImplementedError

    def answer(self, graph: Graph, encoded: Encoded, topics: Tensor) -> Found:
        def work(roots: Tensor) -> Found:
            found = self._answer(graph, self.sweep(graph, encoded.select(roots), topics[roots]))
            return found._replace(root=roots[found.root])

        runs = by_edges(work, torch.arange(len(topics), device=topics.device))
        return Found(*map(torch.cat, zip(*runs, strict=True)))

    def _answer(self, graph: Graph, swept: Swept) -> Found:
        levels, roots = swept.levels, len(swept.log_fit)
        root, entity, weight, answer = merge(graph, levels, roots)
        top = weight.new_full((roots,), -torch.inf).scatter_reduce_(0, root, weight, "amax")
        kept = (weight > top.index_select(0, root) + _IN_THE_SET).nonzero()[:, 0]

        entries = torch.zeros_like(root, dtype=torch.bool).index_fill_(0, kept, True)[answer].nonzero()[:, 0]
        scores = torch.cat([level.score for level in levels])[entries]
        best = entries[first_best(scores, torch.searchsorted(kept, answer[entries]), len(kept))]
        starts = best.new_tensor([0, *(len(level.root) for level in levels)]).cumsum(0)
        depth = torch.searchsorted(starts, best, right=True) - 1
        path = trace(levels, depth, best - starts[depth], self.options.hops)
        probability = (weight[kept] - swept.log_total[root[kept]]).exp().clamp(max=1)
        return Found(swept.log_fit, root[kept], entity[kept], probability, path)
