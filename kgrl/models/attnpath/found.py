"""The paths that the agent has found."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgrl.graph import Graph
from kgrl.graph.noise import fold
from kgrl.ranks import join_ranks

_UNIT = 2**30  # chances are summed as whole numbers, so that the order of the sum does not matter


class Tally(NamedTuple):
    paths: Tensor  # [path, 1 + length]: a relation, then the relations from its head to its tail, padded with -1
    sums: Tensor  # [path, 2]: how often it was found, and its specificity summed over those times

    def best(self, relation: int, limit: int) -> tuple[Tensor, Tensor]:
        """The relation's paths that were found most often and most specifically, and how often each was."""
        rows = (self.paths[:, 0] == relation).nonzero()[:, 0]
        rows = rows[self.sums[rows, 1].argsort(descending=True, stable=True)[:limit]]
        return self.paths[rows, 1:], self.sums[rows, 0]


class Found(nn.Module):
    """A tally of distinct sequences of relations. It is the same on every rank, and is saved with the model."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self._parts = [Tally(torch.empty(0, 1 + length, dtype=torch.long), torch.empty(0, 2, dtype=torch.long))]

    def add(self, graph: Graph, asked: Tensor, path: Tensor, via: Tensor, reached: Tensor) -> None:
        """Count the walks that reached their targets. Call this on every rank."""
        reached = reached & (path[:, 0] >= 0) & (path[:, self.length :] < 0).all(1)
        path, via = path[:, : self.length], via[:, : self.length + 1].clamp(min=0)
        # The chance that a random walk along the same relations takes this very path, one way or the other.
        fans = graph.span(via[:, :-1], path)[1], graph.span(via[:, 1:], graph.inverse(path))[1]
        chance = torch.stack(fans).where(path >= 0, 1).double().prod(2).reciprocal().amax(0)
        path = path.where(asked[:, None] < graph.num_relations, reverse(graph, path))
        columns = asked % graph.num_relations, path, reached, (chance.sqrt() * _UNIT).long()
        rows = join_ranks(torch.column_stack(columns)).cpu()
        rows = rows[rows[:, -2] > 0]
        self._parts.append(Tally(rows[:, :-2], rows[:, -2:]))

    def tally(self) -> Tally:
        if len(self._parts) > 1:
            paths, sums = (torch.cat(field) for field in zip(*self._parts, strict=True))
            keys, place = fold(paths[:, 0], *paths.unbind(1)).unique(return_inverse=True)
            distinct = paths.new_empty(len(keys), paths.shape[1]).index_copy_(0, place, paths)
            self._parts = [Tally(distinct, sums.new_zeros(len(keys), 2).index_add_(0, place, sums))]
        return self._parts[0]

    def get_extra_state(self) -> dict[str, Tensor]:
        return self.tally()._asdict()

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self._parts = [Tally(**{name: value.cpu() for name, value in state.items()})]


def reverse(graph: Graph, paths: Tensor) -> Tensor:
    """The same padded rows of relations, walked from the other end."""
    place = (paths >= 0).sum(1, keepdim=True) - 1 - torch.arange(paths.shape[1], device=paths.device)
    return graph.inverse(paths.gather(1, place.clamp(min=0))).where(place >= 0, -1)
