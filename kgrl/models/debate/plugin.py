"""Registers the debate."""

from kgrl.extend import Plugin, hookimpl
from kgrl.models.debate.options import DebateOptions


@hookimpl
def kgrl_models() -> list[Plugin]:
    summary = "Is this fact true? Two agents argue with paths, and a judge decides (R2D2)."
    return [Plugin("debate", summary, "kgrl.models.debate.module:Debate", DebateOptions, {"batch_size": 128})]
