"""Registers the bridge to PyKEEN. This module imports neither PyKEEN nor torch."""

from pydantic import Field, JsonValue, PositiveInt

from kgrl.extend import DatasetOptions, Options, Plugin, hookimpl


class PyKEENDataOptions(DatasetOptions):
    dataset: str = "nations"
    """A name from `pykeen ls datasets`."""


class PyKEENModelOptions(Options):
    model: str = "rotate"
    """A name from `pykeen ls models`."""
    width: PositiveInt = 64
    """PyKEEN's `embedding_dim`."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Other arguments of the model's class."""


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    return [Plugin("pykeen", "Any of PyKEEN's datasets.", "kgrl_pykeen.datasets:load", PyKEENDataOptions)]


@hookimpl
def kgrl_encoders() -> list[Plugin]:
    summary = "Graph: any of PyKEEN's interaction models."
    return [Plugin("pykeen", summary, "kgrl_pykeen.encoders:PyKEENEncoder", PyKEENModelOptions)]
