"""The options of datasets. This module imports no torch."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, field_validator

from kgrl.errors import UserError
from kgrl.options import Options


class DatasetOptions(Options):
    """The options that every dataset should have."""

    split_seed: int = Field(0, ge=0, lt=2**32)
    """Decides which facts or questions are held out, and which false facts are made."""
    questions: str | None = None
    """A file or folder of questions and their answers, in place of any that the dataset has."""
    encoding: str = "auto"
    """The encoding of your files. `auto` is what a byte-order mark says, or UTF-8, or else Windows-1252."""
    names: str | None = None
    """A file of (id, name) rows that gives entities readable names."""
    relations: tuple[str, ...] = ()
    """Train on these relations and score them, while walking all."""
    types: str | None = None
    """A file of (entity, type) rows, or the relation that leads from an entity to its types."""
    avoid: tuple[str, ...] = ()
    """Entities and types that no path may pass through, and relations that none may use."""
    labels: tuple[str, ...] = ()
    """Files of reviewed facts, each with a `label` of true or false. They overrule the data."""

    @field_validator("relations", "avoid", "labels", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        names = [names] if isinstance(names, str | Path) else names
        return [str(each) if isinstance(each, Path) else each for each in names] if isinstance(names, list) else names

    @property
    def narrows(self) -> bool:
        return bool(self.relations or self.types or self.avoid or self.labels)


class FolderOptions(DatasetOptions):
    """For a dataset that reads any folder in some layout."""

    markers: ClassVar[tuple[str, ...]] = ()
    """The files by which `--data FOLDER` recognises the layout."""
    folder: str = "."
    """The folder to read."""

    @property
    def path(self) -> Path:
        folder = Path(self.folder).expanduser()
        for name in self.markers:
            if not (folder / name).exists():
                raise UserError(f"{folder} holds no {name}. Pass a folder in this layout to --data.")
        return folder


class LabelledOptions(DatasetOptions):
    labelled: float = Field(0, ge=0, le=1)
    """The share of the training questions whose topic entity a model is told."""


class FileOptions(DatasetOptions):
    columns: tuple[str, ...] | None = None
    """The head, relation and tail columns, by title or by position from 1. A fourth is the label, or `none`."""

    @field_validator("columns", mode="before")
    @classmethod
    def _split_at_commas(cls, columns: Any) -> Any:
        columns = columns.split(",") if isinstance(columns, str) else columns
        return [str(column).strip() for column in columns] if isinstance(columns, list | tuple) else columns
