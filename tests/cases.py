"""How each registered model is tested. A new model adds one entry to `CASES`."""

from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import yaml

from kgrl.extend import registry
from kgrl.runs.config import merge


class Case(NamedTuple):
    batches: int
    """Enough, with default options, to beat the controls on `world`..."""
    metric: str
    margin: float
    """...by this much."""
    brief: dict
    """Options with which 40 batches pass through all phases, and touch all state."""
    steady: dict
    """Changes to those, so that two batches train every part, with no noise from torch's own generator."""


CASES = {
    "attnpath": Case(
        50,
        "mrr",
        0.4,
        {"encoder": {"epochs": 1}, "episodes": 340, "rewards": {"diversity": 0.1}},
        {"dropout": 0, "action_dropout": 0},
    ),
    "embedding": Case(
        200,
        "mrr",
        0.2,
        {"encoder": {"name": "conve", "width": 20, "channels": 2}, "negatives": 16},
        {"encoder": "transd"},
    ),
    "debate": Case(
        150,
        "roc_auc",
        0.15,
        {"block": 6, "switch": 36, "width": 8, "baseline": "running_mean", "judge_blocks": 1},
        {"block": 1},
    ),
    "kagnet": Case(
        150,
        "accuracy",
        0.02,
        {"graph_encoder": {"epochs": 1, "width": 8}, "encoder": {"width": 16}, "tune": 1.5, "grounding": {"paths": 4}},
        {"encoder": {"width": 16, "noise": 0}, "dropout": 0},
    ),
    "vrn": Case(
        100,
        "hits@1",
        0.8,
        {"estimator": "variational", "width": 8, "encoder": {"width": 16}},
        {"encoder": {"width": 16, "noise": 0}},
    ),
}

MODELS = list(registry.available("model"))
each_model = pytest.mark.parametrize("name", MODELS)

ROUNDING = 1e-4  # it can break a tie between two scores; one row more or less would move a metric by about 1e-3


def brief(name, steady=False, **trainer):
    """A recipe in which an epoch is about 16 batches."""
    trainer = {
        "max_batches": 40,
        "validate_every": 8,
        "batch_size": 128,
        "patience": None,
        "max_epochs": None,
    } | trainer
    recipe = Path(f"{name}{'-steady' * steady}.yaml")
    options = CASES[name].brief | (CASES[name].steady if steady else {})
    values = merge({"model": name, "trainer.accelerator": "cpu"}, {"model": options, "trainer": trainer})
    recipe.write_text(yaml.safe_dump(values))
    return recipe


def scores(metrics):
    return {key: value for key, value in metrics.items() if key.startswith(("test/", "control/"))}


def weights(path, checkpoint):
    return torch.load(Path(path, "checkpoints", f"{checkpoint}.ckpt"), weights_only=True)["state_dict"]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)
