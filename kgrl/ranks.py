"""Merging what each process has seen. Every rank must make the same calls, on tensors of the same shape."""

import torch
import torch.distributed as dist
from torch import Tensor


def sum_over_ranks(value: Tensor) -> Tensor:
    """The sum of every rank's value, on each of them."""
    if _ranks() > 1:
        dist.all_reduce(value := value.clone())
    return value


def mean_over_ranks(value: Tensor) -> Tensor:
    """The mean of every rank's value, on each of them."""
    return sum_over_ranks(value) / _ranks()


def join_ranks(rows: Tensor) -> Tensor:
    """The rows of all ranks, in the order of the ranks."""
    if _ranks() == 1:
        return rows
    parts = [torch.empty_like(rows) for _ in range(_ranks())]
    dist.all_gather(parts, rows.contiguous())
    return torch.cat(parts)


def _ranks() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1
