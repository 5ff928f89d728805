"""Merging what each process has seen. Every rank must make the same calls, on tensors of the same shape."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")


def sum_over_ranks(value: Tensor) -> Tensor:
    """The sum of every rank's value, on each of them."""
    if count_ranks() > 1:
        dist.all_reduce(value := value.clone())
    return value


def mean_over_ranks(value: Tensor) -> Tensor:
    """The mean of every rank's value, on each of them."""
    return sum_over_ranks(value) / count_ranks()


def join_ranks(rows: Tensor) -> Tensor:
    """The rows of all ranks, in the order of the ranks."""
    if count_ranks() == 1:
        return rows
    parts = [torch.empty_like(rows) for _ in range(count_ranks())]
    dist.all_gather(parts, rows.contiguous())
    return torch.cat(parts)


def share_out(work: Callable[[list[Item]], list[Result]], items: list[Item]) -> list[Result]:
    """`work(items)`, with every nth item done on each rank. The results are pickled, and all ranks get them all."""
    if (ranks := count_ranks()) == 1:
        return work(items)
    parts: list[Any] = [None] * ranks
    dist.all_gather_object(parts, work(items[dist.get_rank() :: ranks]))
    return [parts[place % ranks][place // ranks] for place in range(len(items))]


def count_ranks() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1
