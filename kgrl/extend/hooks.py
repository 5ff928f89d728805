"""The hooks through which datasets, reward shapers, encoders and models register."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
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
    """Datasets: `factory(options)` gives a `kgrl.data.dataset.Dataset`."""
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
