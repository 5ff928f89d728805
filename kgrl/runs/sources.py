"""What a user can pass as data: the name of a dataset, a file or a folder."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgrl.data.options import DatasetOptions, FileOptions
from kgrl.errors import UserError, unknown
from kgrl.extend import Plugin, registry

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset


def load_data(data: str | Path = "world", **options: Any) -> "Dataset":
    """Read a dataset. A registered name wins over a file of that name, which `./name` reaches."""
    from kgrl.data.dataset import Dataset

    name = source_name(data)
    source = find_source(name)
    if name in registry.offers("dataset") and Path(name).exists():
        logging.getLogger(__name__).warning("Using the dataset named %s. For the one here, pass ./%s.", name, name)
    chosen = source.options.parse(options, "data")
    if not isinstance(dataset := source.load()(chosen), Dataset):
        raise UserError(f"The dataset {name!r} gave a {type(dataset).__name__}. Pass its rows to `build_dataset`.")
    if isinstance(chosen, DatasetOptions) and chosen.questions is not None:
        from kgrl.data.question_files import read_questions

        questions = read_questions(Path(chosen.questions), dataset.entities, chosen.encoding, chosen.split_seed)
        return replace(dataset, questions=questions)
    return dataset


def source_name(data: str | Path) -> str:
    return str(data.absolute()) if isinstance(data, Path) else data  # a Path is never a dataset's name


def find_source(name: str) -> Plugin:
    datasets = registry.offers("dataset")
    if name in datasets:
        return registry.find("dataset", name)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    if name and path.exists():

        def read(options: FileOptions) -> "Dataset":
            from kgrl.data.files import read_dataset

            return read_dataset(path, options)

        return Plugin(name, "A user's own facts.", read, FileOptions)
    if path.suffix or path.name != name:
        raise UserError(f"There is no file or folder {name}.")
    raise unknown("dataset", name, datasets)
