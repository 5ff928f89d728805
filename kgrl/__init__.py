"""Reasoning over knowledge graphs, where every answer shows its evidence.

Importing this package is instant: torch and Lightning load when a verb is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgrl.errors import UserError

if TYPE_CHECKING:
    from kgrl.runs.fitting import fit
    from kgrl.runs.run import Run, load
    from kgrl.runs.sources import load_data

__all__ = ["Run", "UserError", "fit", "load", "load_data"]

_HOMES = {"fit": "fitting", "Run": "run", "load": "run", "load_data": "sources"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kgrl' has no attribute {name!r}")
    return getattr(import_module(f"kgrl.runs.{_HOMES[name]}"), name)
