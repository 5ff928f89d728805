"""The judge, which reads arguments and gives the log-odds of a fact."""

from typing import Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.models.debate.walks.play import Arguments
from kgrl.models.debate.walks.tokens import Tokens
from kgrl.models.layers import linear, mlp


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
        return self.verdicts(self.read(facts, arguments))

    def verdicts(self, read: Tensor) -> Tensor:
        """The verdict of each debate, g(pool of y_n): [query, rollout]."""
        return self.head(self.pool(read, 2)).squeeze(-1)

    def scores(self, read: Tensor) -> Tensor:
        """The score of each argument alone, t_n = g(y_n): [query, rollout, turn]."""
        return self.head(read).squeeze(-1)

    def read(self, facts: Tensor, arguments: Arguments) -> Tensor:
        """y_n: [query, rollout, turn, width]."""
        head, asked, tail = facts.T[:, :, None, None, None].expand(3, *arguments.entities.shape[:-1], 1)
        relations = torch.cat([arguments.relations, asked], -1)
        entities = torch.cat([self.tokens.disguise(arguments.entities, head), tail], -1)
        first = cast(nn.Linear, self.reader[0])
        for_relations, for_entities = first.weight.unflatten(1, (-1, 2, self.entities.shape[1])).unbind(2)
        hidden = _joined_linear(self.relations, relations, for_relations)
        hidden = hidden + _joined_linear(self.entities, entities, for_entities) + first.bias
        return self.reader[1:](hidden)


def _joined_linear(table: Tensor, ids: Tensor, weight: Tensor) -> Tensor:
    """`F.linear(table[ids].flatten(-2), weight.flatten(1))` for `[..., slot]` ids and `[out, slot, width]` weights.

    Arguments repeat their words, so each distinct word is multiplied once for each slot, and the products summed.
    """
    outputs, slots, _ = weight.shape
    words, index = ids.unique(return_inverse=True)
    products = linear(table.index_select(0, words), weight.transpose(0, 1).flatten(0, 1))  # [word, slot * out]
    index = index.view(-1, slots) * slots + torch.arange(slots, device=ids.device)
    return F.embedding_bag(index, products.reshape(-1, outputs), mode="sum").view(*ids.shape[:-1], outputs)
