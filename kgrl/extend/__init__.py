"""All that a plugin needs. Registering takes `Options`, `Plugin` and `hookimpl`, which import no torch.

The other names are imported when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgrl.data.options import DatasetOptions, FolderOptions
from kgrl.extend.hooks import Plugin, hookimpl
from kgrl.options import Options

if TYPE_CHECKING:
    from kgrl.data.building import build_dataset
    from kgrl.data.choices import MultipleChoice, build_choices
    from kgrl.data.dataset import Dataset
    from kgrl.data.download import locate
    from kgrl.data.questions import QuestionRow, build_questions
    from kgrl.extend.checks import check_dataset, check_encoder, check_reward
    from kgrl.extend.encoders import Encoded, GraphEncoder, TextEncoder
    from kgrl.extend.rewards import Episodes, RewardShaper
    from kgrl.graph import Graph
    from kgrl.ranks import join_ranks, mean_over_ranks, sum_over_ranks

__all__ = [
    "Dataset",
    "DatasetOptions",
    "Encoded",
    "Episodes",
    "FolderOptions",
    "Graph",
    "GraphEncoder",
    "MultipleChoice",
    "Options",
    "Plugin",
    "QuestionRow",
    "RewardShaper",
    "TextEncoder",
    "build_choices",
    "build_dataset",
    "build_questions",
    "check_dataset",
    "check_encoder",
    "check_reward",
    "hookimpl",
    "join_ranks",
    "locate",
    "mean_over_ranks",
    "sum_over_ranks",
]

_HOMES = {
    "data.building": ("build_dataset",),
    "data.choices": ("MultipleChoice", "build_choices"),
    "data.dataset": ("Dataset",),
    "data.download": ("locate",),
    "data.questions": ("QuestionRow", "build_questions"),
    "extend.checks": ("check_dataset", "check_encoder", "check_reward"),
    "extend.encoders": ("Encoded", "GraphEncoder", "TextEncoder"),
    "extend.rewards": ("Episodes", "RewardShaper"),
    "graph": ("Graph",),
    "ranks": ("join_ranks", "mean_over_ranks", "sum_over_ranks"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"kgrl.{home}"), name)
    raise AttributeError(f"module 'kgrl.extend' has no attribute {name!r}")
