"""Keeps what was made of a large file in the cache, so that it is read and indexed once."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from kgrl.data.dataset import Dataset, saved_tables
from kgrl.data.download import cache_folder
from kgrl.data.options import FileOptions
from kgrl.data.storing import DAMAGE, load_tensors, lock_cached, save_tensors
from kgrl.errors import UserError
from kgrl.graph.adjacency import Index

LARGE = 2**24  # bytes

log = logging.getLogger(__name__)


def remembered(path: Path, options: FileOptions, read: Callable[[], Dataset]) -> Dataset:
    """A path has one entry, which holds for as long as the contents, the options and kgrl's own code do."""
    folder = cache_folder() / "graphs" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:20]
    with ExitStack() as lock:
        try:
            digest = _digest(path, options)
            lock.enter_context(lock_cached(folder))
        except (OSError, UserError):
            return read()
        with suppress(*DAMAGE, UserError):
            if (folder / "digest").read_text() == digest:
                tables = [replace(table, path=path) for table in saved_tables(folder)]
                data = replace(Dataset.load(folder), tables=tables, folder=None)
                return data.indexed(Index(*load_tensors(folder / "index.pt", mapped=True)))
        data = read()
        shutil.rmtree(folder, ignore_errors=True)
        try:
            data.save(folder)
            save_tensors(list(data.graph.index), folder / "index.pt")
            (folder / "digest").write_text(digest if digest == _digest(path, options) else "it changed meanwhile")
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            log.warning("Cannot keep %s in %s: %s.", path, folder, error.strerror)
        return data


def _digest(path: Path, options: FileOptions) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(options.model_dump_json().encode())
    for part in ("data", "graph"):
        for source in sorted((Path(__file__).parents[1] / part).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
