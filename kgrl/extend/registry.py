"""Finds plugins by name. Built-in ones arrive through the `kgrl` entry points, like any other."""

from functools import cache
from typing import Literal

import pluggy

from kgrl.errors import UserError, unknown
from kgrl.extend import hooks
from kgrl.extend.hooks import Plugin

Kind = Literal["model", "dataset", "reward", "encoder"]


@cache
def manager() -> pluggy.PluginManager:
    """The plugin manager. Register an object with it to add plugins to this process alone."""
    plugins = pluggy.PluginManager("kgrl")
    plugins.add_hookspecs(hooks)
    plugins.load_setuptools_entrypoints("kgrl")
    return plugins


def available(kind: Kind) -> dict[str, Plugin]:
    plugins: dict[str, Plugin] = {}
    for offered in getattr(manager().hook, f"kgrl_{kind}s")():
        for plugin in offered:
            if plugin.name in plugins:
                raise UserError(f"Two plugins offer a {kind} called {plugin.name!r}. Uninstall one of them.")
            plugins[plugin.name] = plugin
    return dict(sorted(plugins.items()))


def find(kind: Kind, name: str) -> Plugin:
    plugins = available(kind)
    if name not in plugins:
        raise unknown(kind, name, plugins)
    return plugins[name]


def versions() -> dict[str, str]:
    """The version of each installed package that offers plugins, kgrl among them."""
    return {package.project_name: package.version for _, package in manager().list_plugin_distinfo()}
