"""Encoders in which a relation is a move from the head to the tail."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.linalg import vecdot, vector_norm

from kgrl.data.dataset import Dataset
from kgrl_plugins.encoders import TransEOptions, VectorOptions
from kgrl_plugins.encoders.tables import Factorised, look_up, table


class TransE(Factorised):
    """-|h + r - t|, with entities on the unit sphere."""

    bounded = translates = True
    options: TransEOptions

    def __init__(self, data: Dataset, options: TransEOptions) -> None:
        super().__init__(data, options)
        self.entities = table(self.num_entities, options.width, 0.3)  # short, so that their directions turn sooner
        self.relations = table(self.num_relations, options.width, 1)

    def entity_vectors(self) -> Tensor:
        return F.normalize(self.entities, dim=-1)

    def relation_vectors(self) -> Tensor:
        return self.relations

    def ask(self, queries: Tensor) -> Tensor:
        relation, sign = self.direction(queries[..., 1])
        return self._entities(queries[..., 0]) + sign * F.embedding(relation, self.relations)

    def match(self, asked: Tensor, targets: Tensor) -> Tensor:
        vectors = self._entities(targets)
        if self.options.norm == 1:
            return -torch.cdist(asked, vectors, p=1)
        squares = torch.baddbmm(vecdot(asked, asked)[..., None] + 1, asked, vectors.mT, alpha=-2)
        return -squares.clamp(min=1e-12).sqrt()

    def _entities(self, index: Tensor) -> Tensor:
        vectors = look_up(self.entities, index)
        return vectors * vecdot(vectors, vectors).rsqrt()[..., None]


class TransD(Factorised):
    """-|h' + r - t'|^2, where e' is e + (e_p . e) r_p, shortened to length 1 if it is longer."""

    bounded = translates = True

    def __init__(self, data: Dataset, options: VectorOptions) -> None:
        super().__init__(data, options)
        self.entities = table(self.num_entities, 2 * options.width, 1)  # [e; e_p]
        self.relations = table(self.num_relations, 2 * options.width, 0.3)  # [r; r_p]

    def entity_vectors(self) -> Tensor:
        return self.entities.chunk(2, 1)[0]

    def relation_vectors(self) -> Tensor:
        return self.relations.chunk(2, 1)[0]

    def projection(self) -> tuple[Tensor, Tensor]:
        return vecdot(*self.entities.chunk(2, 1)), self.relations.chunk(2, 1)[1]

    def ask(self, queries: Tensor) -> Tensor:
        relation, sign = self.direction(queries[..., 1])
        e, e_p = look_up(self.entities, queries[..., 0]).chunk(2, -1)
        r, r_p = F.embedding(relation, self.relations).chunk(2, -1)
        source = e.addcmul(vecdot(e, e_p)[..., None], r_p)
        goal = (sign * r).addcmul(source, vector_norm(source, dim=-1, keepdim=True).clamp(min=1).reciprocal())
        products = torch.stack([vecdot(goal, goal), vecdot(goal, r_p), vecdot(r_p, r_p)], -1)
        return torch.cat([goal, r_p, products], -1)

    def match(self, asked: Tensor, targets: Tensor) -> Tensor:
        # The square is multiplied out, so that no target is projected for each query.
        e, e_p = look_up(self.entities, targets).chunk(2, -1)
        goal, r_p, goal_goal, goal_r_p, r_p_r_p = asked.split([e.shape[-1]] * 2 + [1] * 3, -1)
        length = vecdot(e, e_p)[:, None]
        square = vecdot(e, e)[:, None].addcmul(length, torch.baddbmm(length * r_p_r_p, r_p, e.mT, alpha=2))
        along = torch.baddbmm(length * goal_r_p, goal, e.mT)
        return (-goal_goal - square.clamp(max=1)).addcmul(along, square.clamp(min=1).rsqrt(), value=2)
