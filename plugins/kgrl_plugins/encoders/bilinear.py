"""Encoders that multiply a fact's three vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl_plugins.encoders import DistMultOptions
from kgrl_plugins.encoders.tables import Factorised, look_up, table


class DistMult(Factorised):
    """The sum of h r t, which cannot tell a head from a tail."""

    options: DistMultOptions

    def __init__(self, data: Dataset, options: DistMultOptions) -> None:
        super().__init__(data, options)
        self.entities = table(self.num_entities, options.width, 0.3)
        self.relations = table(self.num_relations, options.width, 3)

    def entity_vectors(self) -> Tensor:
        return self.entities

    def relation_vectors(self) -> Tensor:
        return self.relations

    def inverse_vectors(self) -> Tensor:
        return self.relations

    def ask(self, queries: Tensor) -> Tensor:
        return self._product(look_up(self.entities, queries[..., 0]), F.embedding(queries[..., 1], self.edge_vectors()))

    def match(self, asked: Tensor, targets: Tensor) -> Tensor:
        return asked @ look_up(self.entities, targets).mT

    def penalty(self, facts: Tensor) -> Tensor:
        vectors = torch.cat([look_up(self.entities, facts[:, ::2]), F.embedding(facts[:, 1:2], self.relations)], 1)
        return self.options.penalty * self._cubes(vectors).sum() / len(facts)

    def _product(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def _cubes(self, vectors: Tensor) -> Tensor:
        return vectors.abs() ** 3


class ComplEx(DistMult):
    """The real part of the sum of h r conj(t). A vector holds its real parts, then its imaginary ones."""

    def inverse_vectors(self) -> Tensor:
        real, imaginary = self.relations.chunk(2, -1)
        return torch.cat([real, -imaginary], -1)

    def _product(self, a: Tensor, b: Tensor) -> Tensor:
        (a_re, a_im), (b_re, b_im) = a.chunk(2, -1), b.chunk(2, -1)
        return torch.cat([a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re], -1)

    def _cubes(self, vectors: Tensor) -> Tensor:
        real, imaginary = vectors.square().chunk(2, -1)
        return (square := real + imaginary + 1e-12) * square.sqrt()
