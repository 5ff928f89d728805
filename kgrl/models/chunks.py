"""Inference on many rows, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from kgrl.cores import map_cores
from kgrl.launch import is_first_rank

Item = TypeVar("Item")
Result = TypeVar("Result")

_CPU_WALKERS = 3200  # more would fall out of the cache
_CARD_WALKERS = 32_000


def map_chunks(work: Callable[[Tensor], Result], rows: Tensor, cost: int) -> list[Result]:
    """Apply `work` to chunks of `rows`, in order and without gradients. Each row needs `cost` walkers.

    Much of a walk is gathers and running sums, which torch does on one core. So on a CPU, each core takes
    whole chunks.
    """
    chunks = rows.split(max(1, (_CPU_WALKERS if rows.is_cpu else _CARD_WALKERS) // cost))
    work = torch.no_grad()(work)
    return map_cores(work, chunks) if rows.is_cpu else [work(chunk) for chunk in chunks]


def progress(title: str, items: Sequence[Item]) -> "tqdm[Item]":
    """A bar on a terminal, for work that turns out to be slow."""
    return tqdm(items, title, delay=1, leave=False, dynamic_ncols=True, disable=None if is_first_rank() else True)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """With dropout off, and then back in the mode that it had."""
    training = module.training
    try:
        module.eval()
        yield
    finally:
        module.train(training)
