"""What a user can pass as data: the name of a dataset, a file or a folder."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from kgrl.data.formats import IN_MEMORY
from kgrl.data.options import DatasetOptions, FileOptions, FolderOptions
from kgrl.errors import UserError, unknown
from kgrl.extend import Plugin, registry

if TYPE_CHECKING:
    from kgrl.data.choices import MultipleChoice
    from kgrl.data.dataset import Dataset


def load_data(data: str | Path | Any = "world", **options: Any) -> "Dataset":
    """Read a dataset: a name, a file, a folder, a DataFrame, a networkx graph, or rows of head, relation and tail.

    A registered name wins over a file of that name, which `./name` reaches.
    """
    from kgrl.data.dataset import Dataset

    name = source_name(data)
    source = find_source(name, data)
    if name in registry.offers("dataset") and Path(name).exists():
        logging.getLogger(__name__).warning("Using the dataset named %s. For the one here, pass ./%s.", name, name)
    chosen = source.options.parse(options, "data")
    if not isinstance(dataset := source.load()(chosen), Dataset):
        raise UserError(f"The dataset {name!r} gave a {type(dataset).__name__}. Pass its rows to `build_dataset`.")
    if not isinstance(chosen, DatasetOptions):
        return dataset
    if chosen.names:
        from kgrl.data.files import with_names

        dataset = with_names(dataset, Path(chosen.names), chosen.encoding)
    if chosen.narrows:
        from kgrl.data.narrowing import narrow

        dataset = narrow(dataset, chosen)
    if chosen.questions is not None:
        from kgrl.data.choice_files import holds_choices, read_choices
        from kgrl.data.question_files import read_questions

        path, how = Path(chosen.questions), (chosen.encoding, chosen.split_seed)
        if holds_choices(path, chosen.encoding):
            return replace(dataset, questions=None, choices=read_choices(path, *how))
        return replace(dataset, questions=read_questions(path, dataset.entities, *how), choices=None)
    return dataset


def load_test_choices(data: str | Path, encoding: str = "auto") -> "Sequence[MultipleChoice]":
    """The multiple-choice questions of a file, or of the test split of a folder or a named dataset."""
    from kgrl.data.choice_files import read_choice_rows
    from kgrl.data.files import SPLITS, split_file

    source = find_source(name := source_name(data))
    if name in registry.offers("dataset"):
        alone = getattr(source.load(), "choices", None)
        if choices := alone(source.options.parse({})) if alone else load_data(name).choices:
            return choices.test
    elif file := split_file(path, SPLITS["test"]) if (path := Path(name).expanduser()).is_dir() else path:
        return read_choice_rows(file, encoding)
    raise UserError(f"{name} has no test split of multiple-choice questions.")


def source_name(data: str | Path | Any) -> str:
    if isinstance(data, os.PathLike):  # which is never a dataset's name
        return str(Path(data).absolute())
    return data if isinstance(data, str) else str(IN_MEMORY)


def find_source(name: str, in_memory: Any = None) -> Plugin:
    datasets = registry.offers("dataset")
    if name in datasets:
        return registry.find("dataset", name)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    if not (name and path.exists()) and path != IN_MEMORY:
        if path.suffix or path.name != name:
            raise UserError(f"There is no file or folder {name}.")
        raise unknown("dataset", name, datasets)
    for layout in registry.available("dataset").values() if path.is_dir() else ():
        markers = layout.options.markers if issubclass(layout.options, FolderOptions) else ()
        if markers and all((path / marker).exists() for marker in markers):
            return replace(layout, options=create_model("Options", __base__=layout.options, folder=(str, name)))

    def read(options: FileOptions) -> "Dataset":
        from kgrl.data.files import read_dataset

        if path == IN_MEMORY and isinstance(in_memory, str):
            raise UserError("That run's data was an object in memory. Pass it again, as `data`.")
        return read_dataset(in_memory if path == IN_MEMORY else path, options)

    return Plugin(name, "A user's own facts.", read, FileOptions)
