"""The agents and the judge. They have vectors for relations and none for entities."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.graph import Graph
from kgrl.graph.segments import ranks
from kgrl.graph.trees import JOINS
from kgrl.models.debate.game import Stage
from kgrl.models.debate.routes.offers import FEATURES, Offers, count_tokens
from kgrl.models.layers import Linear, mlp

_COUNTS = 19
_SHORT = 2  # hops
_EAGER = 5  # an agent's logits must grow to the judge's weights over the entropy bonus


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width) / 10)


def _modulate(x: Tensor, by: Tensor) -> Tensor:
    scale, shift = by.chunk(2, 1)
    return (x + shift).addcmul(x, scale)


class Reader(nn.Module):
    """x = (the sum of a route's tokens + W features) * (1 + a_p) + b_p, for the asked relation p."""

    def __init__(self, graph: Graph, hops: int, width: int) -> None:
        super().__init__()
        self.tokens = _table(count_tokens(graph.stay, hops), width)
        self.features = Linear(FEATURES, width)
        self.asked = _table(graph.num_relations, 2 * width)

    def forward(self, offers: Offers) -> Tensor:
        route = F.embedding_bag(offers.tokens, self.tokens, mode="sum") + self.features(offers.features)
        return _modulate(route, self.asked.index_select(0, offers.asked))


class Agent(nn.Module):
    def __init__(self, graph: Graph, hops: int, width: int) -> None:
        super().__init__()
        self.reader, self.head = Reader(graph, hops, width), nn.Linear(width, 1)

    def forward(self, offers: Offers) -> Tensor:
        """[route] logits."""
        return self.head(self.reader(offers).relu())[:, 0].float() * _EAGER


class Opinion(NamedTuple):
    """What the judge thinks before any argument."""

    prior: Tensor  # [query]
    unsupported: Tensor  # [query], what it takes off if no route joins the two ends


class Judge(nn.Module):
    """log-odds = prior + the sum of the arguments' weights."""

    def __init__(self, graph: Graph, hops: int, width: int, layers: int, arguments: int) -> None:
        super().__init__()
        self.exits = _table(2 * graph.stay, width)  # of the head, then of the tail
        self.single = nn.Buffer(graph.single_valued)
        self.counts = Linear(_COUNTS, width)
        self.asked = _table(graph.num_relations, 6 * width)
        self.opinion = mlp(3 * width, width, 2)
        self.reader = Reader(graph, hops, width)
        self.head = mlp(*[width] * layers, 1)
        # Arguments overlap, so the n-th strongest on a side counts for less: 1 / n at first.
        self.discounts = nn.Parameter(-torch.arange(1.0, arguments + 1).log().repeat(2, 1))

    def forward(self, stage: Stage) -> Opinion:
        """From the relations that the two ends have, and how often.

        That an end already has a value, where there is seldom a second, is left for an agent to show.
        """
        graph, (head, asked, tail) = stage.world.graph, stage.facts.unbind(1)
        query = torch.arange(len(head), device=head.device)
        rows, relation, size = stage.world.fans(query.repeat(2), torch.cat([head, tail]))
        end = rows.row // len(head)  # [fan]: 0 at the head and 1 at the tail
        role = rows.spread(torch.cat([asked, graph.inverse(asked)]))
        size = size.float() * ~(self.single[role] & (relation == role))

        strength = size.log1p()
        strength = strength / rows.spread(rows.sum(strength.square()).sqrt().clamp(min=0.5))
        exits = F.embedding_bag(
            relation + end * graph.stay, self.exits, rows.ptr[:-1], mode="sum", per_sample_weights=strength
        ).chunk(2)
        fans = size, size * (relation == role), size * (relation == graph.inverse(role))
        sizes = torch.stack([rows.sum(each).view(2, -1).T for each in fans], 1).flatten(1)
        counts = self.counts(torch.cat([sizes.log1p() / 2, sizes == 0, sizes == 1, (head == tail)[:, None]], 1))

        ends = _modulate(torch.cat([counts, *exits], 1), self.asked.index_select(0, asked))
        prior, unsupported = self.opinion(ends.relu()).float().unbind(1)
        return Opinion(prior, -F.softplus(unsupported))

    def weigh(self, offers: Offers) -> Tensor:
        """The weight of each route, were it the strongest on its side.

        One to a rival can only count against the fact. A long one can only count for it, since nobody would
        accept a roundabout link as a reason to doubt.
        """
        weight = self.head(self.reader(offers).relu())[:, 0].float()
        weight = weight.where(offers.length <= _SHORT, F.softplus(weight - 1))
        return weight.where(offers.kind == JOINS, -F.softplus(-weight - 1))

    def discount(self, weights: Tensor, query: Tensor) -> Tensor:
        """What each of the arguments that were made adds to its verdict."""
        against = (weights < 0).long()
        return weights * self.discounts[against, ranks(weights.detach().abs(), 2 * query + against)].exp()
