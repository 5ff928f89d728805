"""Registers VRN."""

from kgrl.extend import Plugin, hookimpl
from kgrl.models.vrn.options import VRNOptions


@hookimpl
def kgrl_models() -> list[Plugin]:
    summary = "What is the answer to this question? Finds the entity that it names, and the chain to each answer."
    trainer = {"batch_size": 128, "validate_every": 200, "min_gain": 0.001}
    return [Plugin("vrn", summary, "kgrl.models.vrn.module:VRN", VRNOptions, trainer)]
