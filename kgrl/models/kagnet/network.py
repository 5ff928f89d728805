"""The graph network: a GCN over each schema graph, an LSTM over its paths, and attention over paths and pairs."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.graph import Graph, Segments
from kgrl.graph.noise import key_of
from kgrl.models.kagnet import cues
from kgrl.models.kagnet.options import KagNetOptions
from kgrl.models.kagnet.schemas import Schemas
from kgrl.models.layers import Linear, mlp, pad_rows


class Weighed(NamedTuple):
    scores: Tensor  # [choices]
    pairs: Tensor  # [pairs], the attention on each among its choice's
    paths: Tensor  # [paths], among its pair's


class Network(nn.Module):
    def __init__(self, relations: Tensor, concept: int, statement: int, options: KagNetOptions) -> None:
        """`relations` holds the first vectors of edges. `concept` and `statement` are widths."""
        super().__init__()
        self.options, self.relations = options, nn.Parameter(relations.detach().clone())
        layers, bases = (concept, *options.gcn), options.relation_bases
        node, path, pair = layers[-1], 2 * options.path_width, options.pair_width
        pair_cues, path_cues = cues.widths(options.grounding.hops) if options.cues else (0, 0)
        self.gcn = nn.ModuleList(Linear((1 + max(bases, 1)) * inputs, outputs) for inputs, outputs in pairwise(layers))
        self.mix = nn.Parameter(torch.randn(len(options.gcn), len(relations), bases)) if bases else None
        self.lstm = nn.LSTM(2 * node + relations.shape[1], options.path_width, batch_first=True, bidirectional=True)
        self.path_cues = mlp(path + path_cues, path, path) if options.cues else None
        # The first layer of T = MLP([s; c_i; c_j]) is in two parts, so that s is multiplied once for each choice.
        self.from_statement, self.from_pair = Linear(statement, 2 * pair), Linear(2 * node + pair_cues, 2 * pair)
        self.to_pair = Linear(2 * pair, pair)
        self.w1 = Linear(pair, path, bias=False) if options.path_attention else None
        self.w2 = Linear(statement, pair, bias=False) if options.pair_attention else None
        self.w3 = mlp(path + pair, pair, 1) if options.pair_attention and options.cues else None
        self.gate = Linear(pair, path) if options.cues else None
        self.no_path = nn.Parameter(torch.zeros(path))
        self.score = mlp(path + pair, pair, 1)
        for attention in filter(None, (self.w1, self.w2)):
            nn.init.zeros_(attention.weight)  # attention starts even

    def forward(self, schemas: Schemas, graph: Graph, relations: Tensor, concepts: Tensor, s: Tensor) -> Weighed:
        """`relations` is [paths, hops], padded with -1. `concepts` is [entities, width], and `s` [choices, width]."""
        by_choice, by_pair = schemas.by_choice, schemas.by_pair
        reached = graph.target[schemas.edges].where(relations >= 0, -1)
        entities = torch.cat([by_pair.spread(schemas.pairs[:, :1]), reached], 1)
        c, ends, nodes = self._convolve(schemas, graph, concepts, entities, relations)
        p, pair = self._read_paths(c, nodes, relations), F.embedding(ends, c).flatten(1)
        if self.path_cues:
            found = cues.find_cues(schemas, graph, entities, relations)
            p, pair = p + self.path_cues(torch.cat([p, found.paths], 1)), torch.cat([pair, found.pairs], 1)
        s = self._drop(s)
        read = self.from_statement(s)
        t = self.to_pair(F.leaky_relu(by_choice.spread(read) + self.from_pair(pair)))

        # Means in place of sums only rescale W1 and W2, and keep the first steps from saturating the softmax.
        alpha = _attend(by_pair, (by_pair.spread(self.w1(t)) * p).mean(1) if self.w1 else None)
        r = _sum(by_pair, alpha, p).where(by_pair.ptr.diff()[:, None] > 0, self.no_path)
        both = torch.cat([r * (1 + self.gate(t)) if self.gate else r, t], 1)
        heed = (by_choice.spread(self.w2(s)) * t).mean(1) if self.w2 else None
        beta = _attend(by_choice, heed + self.w3(both)[:, 0] if self.w3 else heed)
        # A choice with no pair gets one of blank concepts, through which its text still counts.
        blank = torch.cat([self.no_path.expand(len(s), -1), self.to_pair(F.leaky_relu(read + self.from_pair.bias))], 1)
        g = _sum(by_choice, beta, both).where(by_choice.ptr.diff()[:, None] > 0, blank)
        return Weighed(self.score(g)[:, 0].float(), beta, alpha)

    def _convolve(
        self, schemas: Schemas, graph: Graph, concepts: Tensor, entities: Tensor, relations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The vector of each node, and the nodes of the pairs and of the paths. A choice has a graph of its own."""
        choice, size, links = schemas.by_choice.row, len(concepts), graph.triples(schemas.links)
        owners = choice, choice[schemas.by_pair.row], Segments.of(schemas.link_ptr.diff()).row
        parts = schemas.pairs, entities.where(entities >= 0, entities[:, :1]), links[:, ::2]
        # With no GCN, a concept is the same in every graph.
        keys = [part + owner[:, None] * size * bool(self.gcn) for owner, part in zip(owners, parts, strict=True)]
        distinct, numbers = torch.cat([key.flatten() for key in keys]).unique(return_inverse=True)
        numbered = numbers.split([key.numel() for key in keys])
        ends, nodes, linked = (each.view_as(key) for each, key in zip(numbered, keys, strict=True))

        links[:, ::2] = linked
        steps = torch.cat([torch.stack([nodes[:, :-1], relations, nodes[:, 1:]], 2)[relations >= 0], links])
        here, relation, there = torch.cat([steps, graph.invert(steps)]).unbind(1)
        edges = ((here * len(distinct) + there) * graph.stay + relation * (self.mix is not None)).unique()
        around = Segments.of((edges // graph.stay // max(len(distinct), 1)).bincount(minlength=len(distinct)))
        there, share = edges // graph.stay % max(len(distinct), 1), _attend(around, None)[:, None]
        h = self._drop(F.normalize(concepts.index_select(0, distinct % size)))
        for depth, layer in enumerate(self.gcn):  # h' = ReLU(W_self h + the mean over neighbours of W h)
            mixes = share if self.mix is None else share * F.embedding(edges % graph.stay, self.mix[depth])
            bag = partial(F.embedding_bag, there, h.float(), around.ptr[:-1], mode="sum")
            h = layer(torch.cat([h, *(bag(per_sample_weights=mix) for mix in mixes.T.contiguous())], 1)).relu()
        return h.float(), ends, nodes.where(entities >= 0, -1)

    def _read_paths(self, c: Tensor, nodes: Tensor, relations: Tensor) -> Tensor:
        """The LSTM's last state each way, over steps of [head; relation; tail]. A repeated path is read once."""
        keys, which = key_of(torch.cat([nodes, relations], 1)).unique(return_inverse=True)
        places = torch.arange(len(which), device=which.device)
        first = which.new_full(keys.shape, len(which)).scatter_reduce_(0, which, places, "amin")
        lengths, order = (relations[first] >= 0).sum(1).sort(stable=True)
        vectors = [c.new_zeros(0, 2 * self.options.path_width)]
        for hops, paths in enumerate(first[order].split(lengths.bincount(minlength=1).tolist())):
            if len(paths):
                at = F.embedding(pad_rows(nodes[paths, : hops + 1]), c)
                by = F.embedding(pad_rows(relations[paths, :hops]), self.relations)
                steps = torch.cat([at[:, :-1], by, at[:, 1:]], 2)
                with torch.autocast(c.device.type, enabled=False):  # many CPUs have no LSTM in 16 bits
                    vectors.append(self.lstm(steps)[1][0].transpose(0, 1).flatten(1)[: len(paths)])
        return torch.cat(vectors).index_select(0, order.argsort()[which])

    def _drop(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.options.dropout, self.training)


def _attend(rows: Segments, scores: Tensor | None) -> Tensor:
    """A softmax within each row, or with no scores an even share."""
    return 1 / rows.spread(rows.ptr.diff()) if scores is None else rows.log_softmax(scores.float()).exp()


def _sum(rows: Segments, weights: Tensor, vectors: Tensor) -> Tensor:
    return weights.new_zeros(len(rows.ptr) - 1, vectors.shape[1]).index_add(0, rows.row, weights[:, None] * vectors)
