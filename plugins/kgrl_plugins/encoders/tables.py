"""What the built-in encoders share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.extend.encoders import GraphEncoder


class Factorised(GraphEncoder):
    """An encoder whose `ask` and `match` define its score."""

    def score(self, facts: Tensor) -> Tensor:
        rows = facts.reshape(-1, 1, 3)
        return self.match(self.ask(rows[..., :2]), rows[..., 2]).view(facts.shape[:-1])

    def direction(self, relation: Tensor) -> tuple[Tensor, Tensor]:
        """[...] -> the relation without its direction, and [..., 1] signs that are -1 for an inverse."""
        return relation % self.num_relations, 1 - 2 * (relation[..., None] // self.num_relations)


def table(rows: int, width: int, length: float) -> nn.Parameter:
    """Random vectors of about this length."""
    return nn.Parameter(torch.randn(rows, width) * length / width**0.5)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """Where the table has a gradient already, add to the rows that were used and build no second table."""
    return F.embedding(index, table, sparse=table.grad is not None)
