"""The network that chooses the next relation."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Actions
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.layers import Linear, mlp, tanh

Memory = list[tuple[Tensor, Tensor]]  # the hidden state and the cell of each layer


class Vectors(NamedTuple):
    """A frozen encoder's entities. Relation `r` sees e' = e + lengths[e] * directions[r]."""

    entities: Tensor
    lengths: Tensor
    directions: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, encoder: GraphEncoder) -> Self:
        lengths, directions = encoder.projection()
        return cls(encoder.entity_vectors().detach().contiguous(), lengths.detach(), directions.detach().repeat(2, 1))

    def project(self, entity: Tensor, asked: Tensor) -> Tensor:
        return self.entities[entity].addcmul_(self.lengths[entity, None], self.directions[asked])


class Situation(NamedTuple):
    """Each field has one row for each walker."""

    asked: Tensor
    entity: Tensor
    target: Tensor
    dropout: Tensor
    neighbours: Actions | None


class Attention(nn.Module):
    """a_i = sum_j alpha_ij W e'_j, where alpha_ij = softmax_j LeakyReLU(a . [W e'_i; W e'_j])."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = Linear(width, width, bias=False)
        self.scorer = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2, width)))

    def forward(self, vectors: Vectors, here: Tensor, asked: Tensor, neighbours: Actions) -> Tensor:
        # W and the projection are linear, so both are applied to the sum, and no vector is built for an edge.
        rows, others = neighbours.rows, neighbours.target
        with torch.autocast(here.device.type, enabled=False):
            for_here, for_other = self.scorer @ self.transform.weight
            direction, lengths = vectors.directions[asked], vectors.lengths.index_select(0, others)
            if len(vectors.entities) < 4 * len(others):
                scores = (vectors.entities @ for_other).index_select(0, others)
            else:
                scores = vectors.entities.index_select(0, others) @ for_other
            scores = scores.addcmul(lengths, rows.spread(direction @ for_other)) + rows.spread(here @ for_here)
            # A row's first action is to stay. It is no neighbour, and an entity with none gets a sum of zero.
            stay = rows.ptr[:-1]
            alpha = rows.log_softmax(F.leaky_relu(scores, 0.2).index_fill(0, stay, -1e4)).exp().index_fill(0, stay, 0)
            total = F.embedding_bag(others, vectors.entities, stay, mode="sum", per_sample_weights=alpha)
        return self.transform(total.addcmul(rows.sum(alpha * lengths)[:, None], direction))


class Policy(nn.Module):
    """m_t = [e'_t; e'_target - e'_t], h_t = LSTM(h_{t-1}, m_t), and the logits are dense([m_t; h_t; a_t]).

    A shared policy also sees a learnt vector for the asked relation.
    """

    def __init__(self, width: int, relations: int, options: AttnPathOptions) -> None:
        super().__init__()
        self.asked = nn.Embedding(relations, width) if options.agents == "shared" else None
        seen, self.memory_width = (3 if self.asked else 2) * width, options.memory_width
        inputs = [seen, *[options.memory_width] * options.memory_layers]
        self.cells = nn.ModuleList(
            Linear(size + options.memory_width, 4 * options.memory_width) for size in inputs[:-1]
        )
        self.attention = Attention(width) if options.attention else None
        state = seen + options.memory_width * bool(self.cells) + width * options.attention
        self.head = mlp(state, *options.hidden, relations)
        nn.init.zeros_(self.head.get_parameter(f"{len(self.head) - 1}.weight"))  # start as a random walker

    def begin(self, walkers: Tensor) -> Memory:
        zeros = torch.zeros(len(walkers), self.memory_width, device=walkers.device)
        return [(zeros, zeros)] * len(self.cells)

    def forward(self, vectors: Vectors, now: Situation, memory: Memory) -> tuple[Tensor, Memory]:
        here = vectors.project(now.entity, now.asked)
        parts = [here, vectors.project(now.target, now.asked) - here]
        if self.asked:
            parts.append(self.asked(now.asked))
        state = [x := torch.cat(parts, 1)]

        remembered = []
        for gates, (hidden, cell) in zip(self.cells, memory, strict=True):
            i, f, g, o = gates(torch.cat([x, hidden], 1)).chunk(4, 1)
            cell = (f.sigmoid() * cell).addcmul_(i.sigmoid(), tanh(g))
            x = o.sigmoid() * tanh(cell)
            remembered.append((x, cell))
        state += [x] if remembered else []
        if self.attention:
            state.append(self.attention(vectors, here, now.asked, now.neighbours))

        joined, rate = torch.cat(state, 1), now.dropout[:, None]
        if self.training:
            joined = joined * torch.rand_like(joined, dtype=rate.dtype).ge_(rate).div_(1 - rate)
        return self.head(joined).float(), remembered

    def squared_weights(self) -> Tensor:
        weights = [layer.weight.view(-1) for layer in self.modules() if isinstance(layer, Linear)]
        return torch.stack([weight.dot(weight) for weight in weights]).sum()
