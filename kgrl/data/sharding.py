"""Which rank sees which example, and when. Every data module shards, seeds and resumes through this."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Generic, TypeVar

import torch
from torch import Tensor

from kgrl.graph.noise import fold, permutation

Batch = TypeVar("Batch")


class TrainingStream(Generic[Batch]):
    """An endless stream of examples, shuffled anew on each pass. `position` is all the state that it has.

    On each step the ranks take consecutive runs of `batch_size` examples, so shards are equal and disjoint.
    `collate(rows, keys)` makes a batch. A key depends on the seed and the place in the stream alone, so two
    ranks draw what one process would draw on their joined batch.
    """

    def __init__(self, size: int, batch_size: int, seed: int, collate: Callable[[Tensor, Tensor], Batch]) -> None:
        self.size, self.batch_size, self.seed, self.collate = size, batch_size, seed, collate
        self.rank, self.ranks = 0, 1
        self.position = 0
        self._shuffled = (-1, torch.empty(0))

    def __len__(self) -> int:
        """The batches of an epoch. Because there is a length, Lightning fetches no batch ahead of its use."""
        return batches_per_epoch(self.size, self.batch_size, self.ranks)

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(len(self)):
            start = self.position + self.rank * self.batch_size
            end = start + self.batch_size
            self.position += self.ranks * self.batch_size
            passes = range(start // self.size, (end - 1) // self.size + 1)
            rows = [self._order(n)[max(0, start - n * self.size) : end - n * self.size] for n in passes]
            yield self.collate(torch.cat(rows), fold(torch.tensor(self.seed), 0, torch.arange(start, end)))

    def _order(self, number: int) -> Tensor:
        if self._shuffled[0] != number:
            self._shuffled = number, permutation(self.size, self.seed, 1, number)
        return self._shuffled[1]


def batches_per_epoch(size: int, batch_size: int, ranks: int) -> int:
    return ceil(size / (batch_size * ranks))


def evaluation_shard(rows: Tensor, batch_size: int, rank: int, ranks: int) -> list[Tensor]:
    """This rank's batches, with no row padded or dropped. The batches do not depend on the number of ranks."""
    return list(rows.split(batch_size)[rank::ranks]) or [rows[:0]]  # Lightning refuses a rank with no batch
