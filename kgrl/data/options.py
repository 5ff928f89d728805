"""The options of datasets. This module imports no torch."""

from typing import Any

from pydantic import Field, field_validator

from kgrl.options import Options


class DatasetOptions(Options):
    """The options that every dataset should have."""

    split_seed: int = Field(0, ge=0, lt=2**32)
    """Decides which facts or questions are held out, and which false facts are made."""
    questions: str | None = None
    """A file or folder of questions and their answers, in place of any that the dataset has."""
    encoding: str = "utf-8"
    """The encoding of your files."""


class LabelledOptions(DatasetOptions):
    labelled: float = Field(0, ge=0, le=1)
    """The share of the training questions whose topic entity a model is told."""


class FileOptions(DatasetOptions):
    columns: tuple[str, ...] | None = None
    """The head, relation and tail columns, by title or by position from 1. A fourth is the label, or `none`."""
    names: str | None = None
    """A file of (id, name) rows that gives entities readable names."""

    @field_validator("columns", mode="before")
    @classmethod
    def _split_at_commas(cls, columns: Any) -> Any:
        columns = columns.split(",") if isinstance(columns, str) else columns
        return [str(column).strip() for column in columns] if isinstance(columns, list | tuple) else columns
