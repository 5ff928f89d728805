"""The hooks through which datasets, reward shapers, encoders and models register."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pluggy

from kgrl.errors import UserError
from kgrl.options import Options

hookspec = pluggy.HookspecMarker("kgrl")
hookimpl = pluggy.HookimplMarker("kgrl")


@dataclass(frozen=True)
class Plugin:
    """What a hook returns: it names a dataset, a shaper, an encoder or a model, and need not import it."""

    name: str
    summary: str
    factory: str | Callable[..., Any]
    """A callable, or `"module:name"` for one that is imported only when it is used."""
    options: type[Options] = Options
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """For a model, the trainer options that it prefers to the usual defaults."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and isinstance(self.summary, str)):
            raise UserError("A Plugin takes a name, a summary, a factory and a class of options, in that order.")
        if not (isinstance(self.options, type) and issubclass(self.options, Options)):
            raise UserError(f"The options of {self.name!r} must be a subclass of kgrl.extend.Options.")

    def code(self) -> str:
        """A hash of the file that holds the factory, which its author may be editing."""
        file = getattr(inspect.getmodule(self.load()), "__file__", None)
        return hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()[:8]

    def load(self) -> Any:
        if not isinstance(self.factory, str):
            return self.factory
        try:
            return resolve_name(self.factory)
        except Exception as error:
            raise UserError(f"The plugin {self.name!r} cannot import {self.factory}. {describe(error)}") from error


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


@hookspec
def kgrl_datasets() -> Iterable[Plugin]:
    """Datasets: `factory(options)` gives a `kgrl.data.dataset.Dataset`.

    If there is a `factory.choices(options)`, it gives the multiple-choice questions without reading the graph.
    """
    return ()


@hookspec
def kgrl_rewards() -> Iterable[Plugin]:
    """Reward shapers: `factory(options)` gives a `kgrl.extend.rewards.RewardShaper`."""
    return ()


@hookspec
def kgrl_encoders() -> Iterable[Plugin]:
    """Encoders: `factory(dataset, options)` gives a `GraphEncoder` or `TextEncoder` of `kgrl.extend.encoders`."""
    return ()


@hookspec
def kgrl_models() -> Iterable[Plugin]:
    """Models: the factory is a subclass of `kgrl.models.base.Model`, called as `factory(dataset, options)`.

    Each `Pretrained` option adds a keyword: the trained encoder, under the option's name.
    """
    return ()
