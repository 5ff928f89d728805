"""Files that a crash cannot leave half written, and work that is cached for all runs and ranks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

from filelock import FileLock

from kgrl.data.download import cache_folder
from kgrl.errors import UserError

DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile)
"""What reading a damaged file can raise."""


@contextmanager
def writing_whole(path: Path) -> Iterator[IO[bytes]]:
    """Replace a file in one step, once the new one is on the disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def save_tensors(tensors: Any, path: Path) -> None:
    import torch

    with writing_whole(path) as file:
        try:
            torch.save(tensors, file)
        except RuntimeError as error:  # torch trips over a full disk once more as it closes the file
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def load_tensors(path: Path, mapped: bool = False) -> Any:
    """On the CPU. Nothing in the file is executed."""
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # a damaged pickle can fail in any way
        raise UserError(f"{path} is damaged.") from error


@contextmanager
def lock_cached(path: Path) -> Iterator[None]:
    """Wait until no other process is making this part of the cache."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock").acquire()
    except OSError as error:
        raise UserError(f"Cannot write to {path.parent}: {error.strerror}. Set KGRL_CACHE.") from None
    with lock:
        yield


def cached(name: str, make: Callable[[], Any]) -> Any:
    """Tensors, in lists or dictionaries."""
    with lock_cached(path := cache_folder() / f"{name}.pt"):
        with suppress(UserError):
            return load_tensors(path)
        save_tensors(tensors := make(), path)
        return tensors
