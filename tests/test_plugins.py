import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data.building import build_dataset
from kgrl.extend import Options, Plugin, check_reward, registry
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


@pytest.mark.parametrize("game", ["routes", "walks"])
def test_a_strangers_reward_changes_what_the_agents_do(register, game):
    register("rewards", STAY)
    walked = []
    for bonus in (50, 0):
        settings = {"model.rewards.stay": {"weight": 2, "bonus": bonus}, "model.game": game, "model.rounds": 1}
        run = kgrl.fit(settings=settings, max_batches=60, test=False)
        assert run.config.model.options["rewards"].keys() == {"judge", "stay"}
        model = run.model
        lesson = model.game.lesson(model.game.play(model.stage(run.data.test.facts[:50], model.graph)))
        walked.append((lesson.relations != model.graph.stay).sum())
    assert walked[0] < walked[1] / 4


def test_a_strangers_dataset_trains_and_its_run_opens_without_it(register):
    class RingOptions(Options):
        size: int = 10

    def ring(options):
        return build_dataset(
            [(str(n), f"+{k}", str((n + k) % options.size)) for n in range(options.size) for k in (1, 2)]
        )

    extra = register("datasets", Plugin("ring", "Numbers in a ring.", ring, RingOptions))
    run = kgrl.fit(data="ring", settings={"data.size": 30}, max_batches=2)
    registry.manager().unregister(extra)
    assert len(kgrl.load(run.path).data.entities) == 30


def test_encoders_are_listed(register, cli):
    register("encoders", Plugin("mine", "An encoder.", "never.imported:Encoder"))
    assert "An encoder." in cli("list", "encoders").out
    failed = cli("fit", "--model", "embedding", "--set", "model.encoder=mine")
    assert failed.status == 2 and "'mine' cannot import never.imported:Encoder" in failed.err


class Heavy(Options):
    weight: float = 1


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("rewards", ("", Stay, Heavy), "option called 'weight'"),
        ("rewards", ("", lambda episodes: episodes.moved), "'mine' is not a RewardShaper"),
        ("datasets", ("", lambda options: [("a", "r", "b")]), "'mine' gave a list"),
        ("datasets", ("", Stay, dict), "must be a subclass"),
        ("datasets", (Stay, StayOptions), "a name, a summary"),
    ],
)
def test_an_ordinary_mistake_names_its_plugin(register, kind, arguments, message):
    with pytest.raises(UserError, match=message):
        register(kind, Plugin("mine", *arguments))
        kgrl.fit(settings={"model.rewards.mine": 1} if kind == "rewards" else {"data": "mine"}, max_batches=1)


def test_a_reward_that_is_not_finite_is_named(register):
    register(
        "rewards", STAY, Plugin("wild", "", type("Wild", (RewardShaper,), {"forward": lambda _, e: e.entities / 0}))
    )
    with pytest.raises(UserError, match="'wild' is not finite"):
        Rewards({"stay": Weighted(), "wild": Weighted(), "judge": Weighted()}, ["judge_score"], None)(EPISODES)


LEARNT = """
import torch
from kgrl.extend import Options, Plugin, RewardShaper, hookimpl, sum_over_ranks

class LearntOptions(Options):
    goal: float = 1.0
    'Where the bonus should end.'

class Learnt(RewardShaper):
    def prepare(self, graph, encoder):
        self.bonus, self.moves = torch.nn.Parameter(torch.zeros(())), torch.nn.Buffer(torch.zeros(()))

    def forward(self, episodes):
        self.moves += sum_over_ranks(episodes.moved.sum())
        return self.bonus * episodes.moved

    def loss(self, episodes):
        return (self.bonus - self.options.goal - episodes.moved.float().mean()).square()

@hookimpl
def kgrl_rewards():
    return [Plugin("learnt", "Has a parameter.", "learnt:Learnt", LearntOptions)]
"""


@pytest.mark.parametrize(
    "model", [{"name": "debate", "block": 2, "width": 8}, {"name": "attnpath", "encoder": {"epochs": 1}}]
)
def test_a_file_plugin_is_trained_on_two_ranks_and_asked_for_again(model, write, installed, cli):
    write("learnt.py", LEARNT)
    recipe = {
        "model": model | {"rewards": {"learnt": {"goal": -2}}},
        "trainer": {"max_batches": 6, "batch_size": 32, "accelerator": "cpu"},
    }
    write("recipe.yaml", json.dumps(recipe))
    spy = Path(__file__).with_name("spy.py")
    installed("kgrl", "fit", "recipe.yaml", "--devices", 2, "--plugin", "learnt.py", "--plugin", spy)
    first, second = (torch.load(file)["weights"] for file in sorted(Path().glob("seen-*.pt")))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    state = {key.rpartition(".")[2]: value for key, value in first.items() if "shapers" in key}
    assert state["bonus"] < 0 < state["moves"]

    (run,) = Path("runs").iterdir()
    for command in (["test", run], ["fit", "--resume", run]):
        assert "needs the reward 'learnt', which came from learnt.py. Pass --plugin learnt.py" in cli(*command).err
    assert cli("compare", run).status == 0
    assert "Where the bonus should end." in cli("list", "rewards", "learnt", "--plugin", "learnt.py").out
    assert cli("check", run, "Italy", "currency", "Euro", "--plugin", "learnt.py").status == 0
    check_reward("learnt")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os\nos.nothing\n", "mine.py, line 2: AttributeError"),
        ("def f(:\n", "SyntaxError"),
        ("def kgrl_rewards(): ...", "kgrl_rewards needs the decorator"),
        ("", "no @hookimpl function"),
        ("from kgrl.extend import hookimpl\n@hookimpl\ndef kgrl_reward(): ...", "Did you mean 'kgrl_rewards'"),
        ("from kgrl.extend import hookimpl\n@hookimpl\ndef kgrl_rewards(options): ...", "options"),
    ],
)
def test_a_broken_file_is_named(cli, write, source, message):
    result = cli("list", "--plugin", write("mine.py", source))
    assert (result.status, result.out) == (2, "") and message in result.err
    assert cli("list").err == ""


def test_a_broken_package_and_a_clash_are_named_and_leave_the_rest_working(write):
    offer = "from kgrl.extend import *\n@hookimpl\ndef kgrl_rewards(): return {}".replace("*", "Plugin, hookimpl")
    twin = offer.format("[Plugin('twin', '', 'no:factory')]")
    for name, source in {
        "first": twin,
        "second": twin,
        "third": "import nothing_at_all",
        "fourth": offer.format("1 / 0"),
    }.items():
        write(f"{name}.py", source)
        write(f"{name}-1.dist-info/METADATA", f"Name: {name}-package\nVersion: 1\n")
        write(f"{name}-1.dist-info/entry_points.txt", f"[kgrl]\nplugin = {name}\n")

    def command(*arguments):
        return subprocess.run([sys.executable, "-m", "kgrl_cli", *arguments], capture_output=True, text=True)

    listed = command("list", "rewards")
    assert listed.returncode == 0 and "novelty" in listed.stdout and "twin" not in listed.stdout
    for named in (
        "third-package is broken",
        "nothing_at_all",
        "fourth-package is broken",
        "first-package and second-package",
    ):
        assert listed.stderr.count(named) == 1
    assert command("fit", "--print-config").returncode == 0
    used = command("fit", "--print-config", "--set", "model.rewards.twin=1")
    assert used.returncode == 2 and "first-package and second-package" in used.stderr
