"""Finds plugins by name. Built-in ones arrive through the `kgrl` entry points, like any other.

A plugin that fails to load is named once, and the others go on working.
"""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Literal, NamedTuple

import pluggy

from kgrl.errors import UserError, unknown
from kgrl.extend import hooks
from kgrl.extend.hooks import Plugin, describe

Kind = Literal["model", "dataset", "reward", "encoder"]

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """A package with its version, or a file."""

    name: str
    version: str | None = None


class Offer(NamedTuple):
    plugin: Plugin
    source: Source


_sources: dict[str, Source] = {}  # by the name under which the manager knows each module
_found: ContextVar[dict[tuple[Kind, str], Source] | None] = ContextVar("found", default=None)


@cache
def manager() -> pluggy.PluginManager:
    """The plugin manager. Register an object with it to add plugins to this process alone."""
    plugins = pluggy.PluginManager("kgrl")
    plugins.add_hookspecs(hooks)
    for entry in entry_points(group="kgrl"):
        source = Source(entry.dist.name, entry.dist.version) if entry.dist else Source(entry.value)
        try:
            _register(plugins, entry.load(), f"{source.name}:{entry.name}", source)
        except Exception as error:
            _warn_once(f"The plugin {entry.value} of {source.name} is broken, and is left out. {describe(error)}")
    return plugins


def use_plugin(path: str | Path) -> None:
    """Run a Python file, and add the plugins that its hooks offer to this process."""
    file, plugins = Path(path).resolve(), manager()
    if plugins.has_plugin(str(file)):
        return
    # Under its own name, so that it can give its factories as strings, unless that would hide another module.
    taken = not file.stem.isidentifier() or file.stem in sys.modules or find_spec(file.stem) is not None
    spec = spec_from_file_location(f"kgrl_plugin_{len(sys.modules)}" if taken else file.stem, file)
    if spec is None or spec.loader is None or not file.is_file():
        raise UserError(f"--plugin takes a Python file, and {path} is not one.")
    sys.path.append(str(file.parent))  # so that it can import the files beside it, as a script can
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        _register(plugins, module, str(file), Source(file.name))
    except Exception as error:
        del sys.modules[spec.name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        raise UserError(f"{path}{f', line {lines[-1]}' if lines else ''}: {describe(error)}") from error


def offers(kind: Kind) -> dict[str, list[Offer]]:
    """Every offer of each name."""
    found: dict[str, list[Offer]] = {}
    for hook in getattr(manager().hook, f"kgrl_{kind}s").get_hookimpls():
        source = _sources.get(hook.plugin_name) or Source(getattr(hook.function, "__module__", hook.plugin_name))
        try:
            plugins = list(hook.function())
            if not all(isinstance(plugin, Plugin) for plugin in plugins):
                raise TypeError("It must return a list of `Plugin` records.")
        except Exception as error:
            _warn_once(f"The hook kgrl_{kind}s of {source.name} is broken, and is left out. {describe(error)}")
            continue
        for plugin in plugins:
            found.setdefault(plugin.name, []).append(Offer(plugin, source))
    return dict(sorted(found.items()))


def available(kind: Kind) -> dict[str, Plugin]:
    """Without the names that clash, of which it warns."""
    found = offers(kind)
    for name in (name for name in found if len(found[name]) > 1):
        _warn_once(_clash(kind, name, found[name]))
    return {name: each[0].plugin for name, each in found.items() if len(each) == 1}


def find(kind: Kind, name: str) -> Plugin:
    found = offers(kind)
    if name not in found:
        raise unknown(kind, name, found)
    if len(found[name]) > 1:
        raise UserError(_clash(kind, name, found[name]))
    if (record := _found.get()) is not None:
        record[kind, name] = found[name][0].source
    return found[name][0].plugin


@contextmanager
def recording() -> Iterator[dict[tuple[Kind, str], Source]]:
    """Where each plugin that is found within the block comes from."""
    record: dict[tuple[Kind, str], Source] = {}
    token = _found.set(record)
    try:
        yield record
    finally:
        _found.reset(token)


def _register(plugins: pluggy.PluginManager, module: object, name: str, source: Source) -> None:
    known = [hook for hook in vars(hooks) if hook.startswith("kgrl_")]
    given = [hook for hook in dir(module) if plugins.parse_hookimpl_opts(module, hook) is not None]
    if unmarked := [hook for hook in known if hasattr(module, hook) and hook not in given]:
        raise UserError(f"{unmarked[0]} needs the decorator @hookimpl.")
    if not given:
        raise UserError(f"It has no @hookimpl function called {', '.join(known)}.")
    for hook in given:
        if hook not in known:
            raise unknown("hook", hook, known)
    try:
        plugins.register(module, name)
    except pluggy.PluginValidationError:
        with suppress(AssertionError):
            plugins.unregister(module)
        raise
    _sources[name] = source


def _clash(kind: Kind, name: str, found: list[Offer]) -> str:
    sources = " and ".join(sorted(offer.source.name for offer in found))
    return f"{sources} each offer a {kind} called {name!r}, so it cannot be used. Rename or uninstall one."


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
