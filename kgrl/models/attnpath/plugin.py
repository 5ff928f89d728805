"""Registers AttnPath."""

from kgrl.extend import Plugin, hookimpl
from kgrl.models.attnpath.options import AttnPathOptions


@hookimpl
def kgrl_models() -> list[Plugin]:
    summary = "What is missing? An agent finds paths, which become weighted rules (AttnPath)."
    trainer = {"batch_size": 1024, "max_epochs": 1, "patience": None}  # an epoch is every relation's episodes
    return [Plugin("attnpath", summary, "kgrl.models.attnpath.module:AttnPath", AttnPathOptions, trainer)]
