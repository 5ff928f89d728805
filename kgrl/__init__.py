"""Reasoning over knowledge graphs, where every answer shows its evidence.

Importing this package is instant: torch and Lightning load when a verb is first used.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgrl.errors import UserError

if TYPE_CHECKING:
    from kgrl.extend.registry import use_plugin
    from kgrl.runs.comparing import compare
    from kgrl.runs.fitting import fit
    from kgrl.runs.loading import load
    from kgrl.runs.run import Run
    from kgrl.runs.sources import load_data

# Torch reads this once. Large tensors then get huge pages, which halves the time to index a large graph.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__all__ = ["Run", "UserError", "compare", "fit", "load", "load_data", "use_plugin"]

_HOMES = {
    "Run": "runs.run",
    "compare": "runs.comparing",
    "fit": "runs.fitting",
    "load": "runs.loading",
    "load_data": "runs.sources",
    "use_plugin": "extend.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kgrl' has no attribute {name!r}")
    return getattr(import_module(f"kgrl.{_HOMES[name]}"), name)
