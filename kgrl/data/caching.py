"""Work that is done once for all runs and all ranks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from pickle import UnpicklingError

import torch
from filelock import FileLock
from torch import Tensor

from kgrl.data.download import cache_folder
from kgrl.errors import UserError


def lock_cached(path: Path) -> AbstractContextManager[object]:
    """Wait until no other process is making this part of the cache. Use it in a `with`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{path}.lock").acquire()
    except OSError as error:
        raise UserError(f"Cannot write to {path.parent}: {error.strerror}. Set KGRL_CACHE.") from None


def cached(name: str, make: Callable[[], list[Tensor]]) -> list[Tensor]:
    path = cache_folder() / f"{name}.pt"
    with lock_cached(path):
        try:
            return torch.load(path, weights_only=True)
        except (UnpicklingError, RuntimeError, OSError, EOFError):  # missing, or cut short: its index is written last
            torch.save(tensors := make(), path)
            return tensors
