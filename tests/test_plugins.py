import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data.building import build_dataset
from kgrl.extend import Options, Plugin, registry
from kgrl.extend.choices import Weighted
from kgrl.extend.rewards import Episodes, Rewards, RewardShaper


class StayOptions(Options):
    bonus: float = 1.0
    """Paid for each step that ends at the start."""


class Stay(RewardShaper):
    def forward(self, episodes):
        return self.options.bonus * (episodes.entities == episodes.start[:, None])


STAY = Plugin("stay", "Likes home.", Stay, StayOptions)
EPISODES = Episodes(
    start=torch.tensor([1, 1]),
    asked=torch.tensor([0, 0]),
    relations=torch.zeros(2, 2).long(),
    entities=torch.tensor([[1, 2], [3, 1]]),
    moved=torch.ones(2, 2, dtype=torch.bool),
    stance=torch.tensor([1.0, -1.0]),
    judge_score=torch.tensor([2.0, 0.0]),
)


def test_shapers_combine_by_weights(register):
    register("rewards", STAY)
    chosen = {"judge": Weighted(weight=3), "stay": Weighted(weight=0.5, bonus=10)}
    assert Rewards(chosen, ["judge_score"], None)(EPISODES).tolist() == [[5, 6], [0, 5]]
    assert Rewards({"judge": Weighted(squash=True)}, ["judge_score"], None)(EPISODES)[1].tolist() == [0, -0.5]


def test_a_shaper_that_does_not_fit_is_named(register):
    with pytest.raises(UserError, match="'judge' needs judge_score"):
        Rewards({"judge": Weighted()}, ["target"], None)

    class Flat(RewardShaper):
        def forward(self, episodes):
            return episodes.stance

    register("rewards", Plugin("flat", "", Flat))
    with pytest.raises(UserError, match=r"'flat' has shape \[2\], not \[2, 2\]"):
        Rewards({"flat": Weighted()}, [], None)(EPISODES)


def test_a_strangers_reward_changes_what_the_agents_do(register, trained):
    register("rewards", STAY)
    run = kgrl.fit(settings={"model.rewards.stay": {"weight": 2, "bonus": 50}}, max_batches=40)
    assert run.config.model.options["rewards"].keys() == {"judge", "stay"}
    facts = trained.data.test.facts[:50]
    walked = [
        sum(len(e.path) for verdict in each.model.check(facts, each.data.graph) for e in verdict.evidence)
        for each in (run, trained)
    ]
    assert walked[0] < walked[1] / 4


def test_a_strangers_dataset_trains_and_its_run_opens_without_it(register):
    class RingOptions(Options):
        size: int = 10

    def ring(options):
        return build_dataset(
            [(str(n), f"+{k}", str((n + k) % options.size)) for n in range(options.size) for k in (1, 2)]
        )

    register("datasets", Plugin("ring", "Numbers in a ring.", ring, RingOptions))
    run = kgrl.fit(data="ring", settings={"data.size": 30}, max_batches=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry.manager().hook, "kgrl_datasets", list)
        assert len(kgrl.load(run.path).data.entities) == 30


def test_encoders_are_listed_and_a_name_clash_is_refused(register, cli):
    register("encoders", Plugin("mine", "An encoder.", "never.imported:Encoder"))
    assert "An encoder." in cli("list", "encoders").out
    register("encoders", Plugin("mine", "Another.", "never.imported:Encoder"))
    with pytest.raises(UserError, match="Two plugins offer"):
        registry.find("encoder", "mine")
