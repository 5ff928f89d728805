"""Registers KagNet."""

from kgrl.extend import Plugin, hookimpl
from kgrl.models.kagnet.options import KagNetOptions


@hookimpl
def kgrl_models() -> list[Plugin]:
    summary = "Which choice is right? Weighs the paths between the concepts of a question and those of each choice."
    trainer = {"batch_size": 32}
    return [Plugin("kagnet", summary, "kgrl.models.kagnet.module:KagNet", KagNetOptions, trainer)]
