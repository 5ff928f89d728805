"""Finds the files of named datasets."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from kgrl.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("KGRL_CACHE") or user_cache_path("kgrl")).expanduser()


def find_local(name: str) -> Path | None:
    """The file `name` under `$KGRL_DATA`, if it is there."""
    root = os.environ.get("KGRL_DATA")
    return path if root and (path := Path(root).expanduser() / name).is_file() else None


def locate(name: str, url: str, sha256: str | None) -> Path:
    """The file `name`: from under `$KGRL_DATA`, else from the cache, else downloaded into the cache."""
    if local := find_local(name):
        return local

    import pooch  # slow to import, and most commands download nothing
    from filelock import FileLock

    path = cache_folder() / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):  # every rank runs the whole command
            return Path(pooch.retrieve(url, sha256, fname=path.name, path=path.parent))
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
        raise UserError(f"Cannot download {url}: {error}\nPut the file at $KGRL_DATA/{name}, or try again.") from None
