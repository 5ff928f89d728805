import csv
import json
import shutil
import statistics
from pathlib import Path

import pytest
import yaml

import kgrl
from kgrl import UserError
from kgrl.models.base import Model
from kgrl.runs.config import merge


@pytest.fixture
def copy(trained):
    """Writes a run like the trained one, with other settings and another accuracy."""

    def copy(name, accuracy, **changes):
        path = shutil.copytree(trained.path, name, ignore=shutil.ignore_patterns("checkpoints", "logs"))
        config = Path(path, "config.yaml")
        config.write_text(yaml.safe_dump(merge(yaml.safe_load(config.read_text()), changes), sort_keys=False))
        Path(path, "metrics.json").write_text(json.dumps(trained.metrics | {"test/accuracy": accuracy}))
        return path

    return copy


def test_seeds_with_and_without_a_reward_become_one_table(copy, cli):
    plain = [copy(f"plain{n}", score, seed=n, trainer={"progress": not n}) for n, score in enumerate((0.5, 0.6, 0.8))]
    shaped = [copy(f"new{n}", 0.9, seed=n, model={"rewards": {"novelty": {"weight": 2, "power": 1}}}) for n in (4, 5)]
    runs = [*plain, *shaped, copy("deep", 0.7, model={"hops": 5}), f"./{plain[0]}"]
    first, second, third = kgrl.compare(runs).groups
    assert [group.settings["model.rewards.novelty"] for group in (first, second, third)] == [None, 2, None]
    assert (set(third.settings), third.settings["model.hops"]) == ({"model.hops", "model.rewards.novelty"}, 5)
    assert (first.seeds, second.seeds) == ([0, 1, 2], [4, 5])
    assert first.scores["test/accuracy"] == pytest.approx((1.9 / 3, statistics.stdev((0.5, 0.6, 0.8))))
    assert third.scores["test/accuracy"] == (0.7, None)

    assert "0.633 ± 0.153" in cli("compare", *runs, "--metric", "test/accuracy").out
    assert r"0.633 $\pm$ 0.153" in (latex := cli("compare", *runs, "--latex").out) and r"test/roc\_auc" in latex
    rows = list(csv.DictReader(cli("compare", *runs, "--csv").out.splitlines()))
    assert [(row["runs"], float(row["test/accuracy"])) for row in rows] == [
        ("3", pytest.approx(1.9 / 3)),
        ("2", 0.9),
        ("1", 0.7),
    ]
    assert json.loads(cli("compare", *runs, "--json").out.splitlines()[1])["seeds"] == [4, 5]


def test_another_model_goes_by_its_name_and_may_lack_a_metric(trained):
    other = kgrl.fit(model="embedding", max_batches=2)
    debate, embedding = kgrl.compare([trained.path, other.path]).groups
    assert "model.hops" not in debate.settings and debate.settings["model.learning_rate"] != 0.03
    assert (embedding.settings["model"], "test/mrr" in embedding.scores, "test/mrr" in debate.scores) == (
        "embedding",
        True,
        False,
    )


def test_it_is_the_split_that_counts_and_not_the_path(copy, trained):
    (group,) = kgrl.compare([trained.path, copy("same", 0.5, seed=1, data="elsewhere.tsv")]).groups
    assert group.seeds == [0, 1]
    runs = [trained.path, kgrl.fit(split_seed=1, max_batches=1, settings={"model.test_rollouts": 1}).path]
    with pytest.raises(UserError, match="different data or splits"):
        kgrl.compare(runs)
    assert len({group.settings["split"] for group in kgrl.compare(runs, mix_splits=True).groups}) == 2


def test_runs_with_other_plugin_code_are_not_seeds_of_one_experiment(write):
    source = (Path(__file__).parents[1] / "docs/plugins.md").read_text().split("```python")[1].split("```")[0]
    kgrl.use_plugin(write("arrive.py", source))
    settings = {"model.rewards.arrive": 1, "model.test_rollouts": 1}
    for seed in range(3):
        write("arrive.py", source + "# edited" * (seed == 2))
        kgrl.fit(seed=seed, settings=settings, max_batches=1, out=f"run{seed}")
    groups = kgrl.compare(["run0", "run1", "run2"]).groups
    assert [(group.seeds, list(group.settings)) for group in groups] == [
        ([0, 1], ["code.reward/arrive"]),
        ([2], ["code.reward/arrive"]),
    ]


def test_a_run_that_was_cut_off_while_resuming_has_no_scores(trained, monkeypatch):
    monkeypatch.setattr(Model, "on_train_batch_end", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        kgrl.fit(resume=shutil.copytree(trained.path, "run"), max_batches=300)
    with pytest.raises(UserError, match="has not finished"):
        kgrl.compare(["run"])


def test_mistakes_are_named(copy, trained):
    with pytest.raises(UserError, match="same settings and seed"):
        kgrl.compare([trained.path, copy("again", 0.5)])
    with pytest.raises(UserError, match="Did you mean 'test/accuracy'"):
        kgrl.compare([trained.path], metrics=["test/acuracy"])
    Path("again/metrics.json").unlink()
    with pytest.raises(UserError, match="again has not finished"):
        kgrl.compare([trained.path, "again"])


def test_a_users_text_stays_text(copy, trained, cli):
    runs = trained.path, copy("odd", 0.5, model={"hide": "=SUM(1)\\input{x}\x1b"})
    assert "'=SUM(1)" in cli("compare", *runs, "--csv").out
    assert r"\textbackslash{}input\{x\}" in cli("compare", *runs, "--latex").out
    assert "\x1b" not in cli("compare", *runs).out
