"""What a plugin needs in order to register. Nothing imported here imports torch."""

from kgrl.extend.hooks import Plugin, hookimpl
from kgrl.options import Options

__all__ = ["Options", "Plugin", "hookimpl"]
