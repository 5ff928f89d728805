"""ConvE."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.models.layers import Linear
from kgrl_plugins.encoders import ConvEOptions
from kgrl_plugins.encoders.tables import Factorised, look_up, table

_COLUMNS = 10


class ConvE(Factorised):
    """f(h, r) . t + b_t, where f is a convolution and a dense layer. An inverse relation has its own vector."""

    def __init__(self, data: Dataset, options: ConvEOptions) -> None:
        super().__init__(data, options)
        width, channels = options.width, options.channels
        self.entities = table(self.num_entities, width, 0.3)
        self.relations = table(2 * self.num_relations, width, 0.3)
        self.biases = nn.Parameter(torch.zeros(self.num_entities, 1))
        self.image = nn.Sequential(
            nn.BatchNorm2d(1),
            nn.Dropout(options.dropout[0]),
            nn.Conv2d(1, channels, 3),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            nn.Dropout2d(options.dropout[1]),
        )
        self.hidden = nn.Sequential(
            Linear(channels * (2 * width // _COLUMNS - 2) * (_COLUMNS - 2), width),
            nn.Dropout(options.dropout[2]),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        )

    def entity_vectors(self) -> Tensor:
        return self.entities

    def relation_vectors(self) -> Tensor:
        return self.relations[: self.num_relations]

    def inverse_vectors(self) -> Tensor:
        return self.relations[self.num_relations :]

    def ask(self, queries: Tensor) -> Tensor:
        source, relation = queries.reshape(-1, 2).unbind(1)
        stacked = torch.cat([look_up(self.entities, source), F.embedding(relation, self.relations)], 1)
        features = self.image(stacked.unflatten(1, (1, -1, _COLUMNS)))
        return self.hidden(features.flatten(1)).unflatten(0, queries.shape[:-1])

    def match(self, asked: Tensor, targets: Tensor) -> Tensor:
        return torch.baddbmm(look_up(self.biases, targets).mT, asked, look_up(self.entities, targets).mT)
