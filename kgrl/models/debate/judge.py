"""The judge, which reads arguments and gives the log-odds of a fact."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.models.debate.game import Arguments
from kgrl.models.debate.tokens import Tokens
from kgrl.models.layers import mlp


class Judge(nn.Module):
    """y_n = f([r_1; e_1; ...; r_T; e_T; r_p; e_o]). It is told neither the head nor which agent spoke."""

    def __init__(self, tokens: Tokens, width: int, hops: int, layers: int, pooling: Literal["sum", "mean"]) -> None:
        super().__init__()
        self.tokens = tokens
        self.entities, self.relations = tokens.tables(width)
        self.reader = mlp(2 * width * (hops + 1), *[width] * layers)  # f
        self.head = mlp(width, width, 1)  # g
        self.pool = {"sum": torch.sum, "mean": torch.mean}[pooling]

    def forward(self, facts: Tensor, arguments: Arguments) -> Tensor:
        """The verdict of each debate, g(pool of y_n): [query, rollout]."""
        return self.head(self.pool(self._read(facts, arguments), 2)).squeeze(-1)

    def score_arguments(self, facts: Tensor, arguments: Arguments) -> Tensor:
        """The score of each argument alone, t_n = g(y_n): [query, rollout, turn]."""
        return self.head(self._read(facts, arguments)).squeeze(-1)

    def _read(self, facts: Tensor, arguments: Arguments) -> Tensor:
        head, asked, tail = facts.T[:, :, None, None, None].expand(3, *arguments.entities.shape[:-1], 1)
        relations = torch.cat([arguments.relations, asked], -1)
        entities = torch.cat([self.tokens.disguise(arguments.entities, head, tail), tail], -1)
        # One lookup in the joined tables lays the vectors out as [r_1; e_1; ...], with nothing left to copy.
        used, index = torch.stack([relations, entities + len(self.relations)], -1).unique(return_inverse=True)
        split = int((used < len(self.relations)).sum())
        table = torch.cat([self.relations[used[:split]], self.entities[used[split:] - len(self.relations)]])
        return self.reader(F.embedding(index, table).flatten(-3))
