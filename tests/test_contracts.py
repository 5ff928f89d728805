"""The public contract checks: the built-in plugins pass them, and each kind of mistake fails."""

import random

import pytest
import torch
from torch import nn

from kgrl.extend import (
    GraphEncoder,
    Plugin,
    RewardShaper,
    build_dataset,
    check_dataset,
    check_encoder,
    check_reward,
    registry,
)
from kgrl_plugins.encoders import BagOptions, VectorOptions
from kgrl_plugins.encoders.bag import Bag
from kgrl_plugins.encoders.translation import TransD

GRAPH_ENCODERS = [
    name for name, plugin in registry.available("encoder").items() if issubclass(plugin.load(), GraphEncoder)
]
BUILT_IN = [
    (check_dataset, "world"),
    *((check_reward, name) for name in registry.available("reward")),
    *((check_encoder, name) for name in GRAPH_ENCODERS),
]


@pytest.mark.parametrize(("check", "name"), BUILT_IN)
def test_a_built_in_plugin_passes(check, name):
    check(name)


def counting(self, episodes):
    self.calls = getattr(self, "calls", 0) + 1
    return self.calls * episodes.moved


def with_parameter(self, graph, encoder):
    self.unused = nn.Parameter(torch.zeros(1))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"forward": lambda _, e: e.stance}, "has shape"),
        ({"forward": lambda _, e: e.moved.numpy()}, "not a tensor"),
        ({"forward": lambda _, e: e.moved, "loss": lambda _, e: e.stance}, "not one finite number"),
        ({"forward": lambda _, e: e.moved / e.moved.sum(1, keepdim=True)}, "not finite"),
        ({"forward": lambda _, e: e.at_last_step(e.reached)}, "missing from `needs`"),
        ({"forward": lambda _, e: e.moved, "needs": "target"}, "`needs` must be"),
        ({"forward": lambda _, e: e.entities.zero_()}, "changes the episodes"),
        ({"forward": counting}, "does not restore"),
        ({"forward": lambda _, e: e.moved, "prepare": with_parameter}, "No gradient"),
    ],
)
def test_a_faulty_reward_fails(register, members, message):
    register("rewards", Plugin("faulty", "", type("Faulty", (RewardShaper,), members)))
    with pytest.raises(AssertionError, match=message):
        check_reward("faulty")


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (TransD, {"relation_vectors": lambda _: torch.zeros(3, 7)}, "of one width"),
        (TransD, {"score": lambda self, f: TransD.score(self, f).flatten()}, "leading dimensions"),
        (TransD, {"score": lambda self, f: (s := TransD.score(self, f)) - s.mean()}, "rest of its batch"),
        (TransD, {"score": lambda self, f: TransD.score(self, f) + 1}, "`match` disagrees"),
        (Bag, {"sentence_vectors": lambda self, t: 2 * Bag.sentence_vectors(self, t)}, "disagrees with `forward`"),
        (Bag, {"tokenise": lambda self, texts: Bag.tokenise(self, texts).abs()}, "Is padding masked"),
    ],
)
def test_a_faulty_encoder_fails(register, base, members, message):
    register(
        "encoders", Plugin("faulty", "", type("Faulty", (base,), members), BagOptions if base is Bag else VectorOptions)
    )
    with pytest.raises(AssertionError, match=message):
        check_encoder("faulty")


def test_a_dataset_that_changes_fails(register):
    chance = random.Random(0)
    register(
        "datasets",
        Plugin(
            "faulty", "", lambda _: build_dataset([(str(chance.randrange(40)), "r", str(n % 40)) for n in range(300)])
        ),
    )
    with pytest.raises(AssertionError, match="Two loads"):
        check_dataset("faulty")
