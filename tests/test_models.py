"""What every registered model must do. A new model adds one entry to `CASES`."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import yaml

import kgrl
from kgrl.extend import registry
from kgrl.models import chunks
from kgrl.models.answering import QuestionAnswerer
from kgrl.models.base import Model
from kgrl.models.choosing import Chooser
from kgrl.runs.catalogue import options_of
from kgrl.runs.config import merge
from kgrl.runs.request import configure


class Case(NamedTuple):
    batches: int
    """Enough, with default options, to beat the controls on `world`..."""
    metric: str
    margin: float
    """...by this much."""
    brief: dict
    """Options with which 40 batches pass through all phases, and touch all state."""


CASES = {
    "attnpath": Case(50, "mrr", 0.4, {"encoder": {"epochs": 1}, "episodes": 340, "rewards": {"diversity": 0.1}}),
    "embedding": Case(200, "mrr", 0.2, {"encoder": {"name": "conve", "width": 20, "channels": 2}, "negatives": 16}),
    "debate": Case(
        400, "roc_auc", 0.08, {"block": 6, "switch": 36, "width": 8, "baseline": "running_mean", "test_rollouts": 4}
    ),
    "kagnet": Case(
        150,
        "accuracy",
        0.02,
        {"graph_encoder": {"epochs": 1, "width": 8}, "encoder": {"width": 16}, "tune": 1.5, "grounding": {"paths": 4}},
    ),
    "vrn": Case(100, "hits@1", 0.8, {"estimator": "variational", "width": 8, "encoder": {"width": 16}}),
}

ROUNDING = 1e-4  # it can break a tie between two scores; one row more or less would move a metric by about 1e-3

pytestmark = pytest.mark.parametrize("name", registry.available("model"))


def brief(name, **trainer):
    """A recipe in which an epoch is about 16 batches."""
    trainer = {
        "max_batches": 40,
        "validate_every": 8,
        "batch_size": 128,
        "patience": None,
        "max_epochs": None,
    } | trainer
    recipe = Path("brief.yaml")
    values = merge({"model": name, "trainer.accelerator": "cpu"}, {"model": CASES[name].brief, "trainer": trainer})
    recipe.write_text(yaml.safe_dump(values))
    return recipe


def scores(metrics):
    return {key: value for key, value in metrics.items() if key.startswith(("test/", "control/"))}


def weights(path, checkpoint):
    return torch.load(Path(path, "checkpoints", f"{checkpoint}.ckpt"), weights_only=True)["state_dict"]


def probability_of_the_euro(run):
    if isinstance(run.model, Chooser):
        return run.ask("what is the currency of Italy", ["Euro", "Yen"]).answers[0].probability
    if isinstance(run.model, QuestionAnswerer):
        return run.ask("what is the currency of [Italy]").answers[0].probability
    return run.check("Italy", "currency", "Euro").probability


def assert_identical(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_it_learns_on_world(name):
    run = kgrl.fit(model=name, max_batches=CASES[name].batches)
    metric = f"/{CASES[name].metric}"
    controls = [value for key, value in run.metrics.items() if key.startswith("control/") and key.endswith(metric)]
    assert run.metrics[f"test{metric}"] > max(controls) + CASES[name].margin


def test_a_moved_run_opens_whole(name):
    run = kgrl.fit(brief(name))
    opened = kgrl.load(shutil.move(run.path, "moved"))
    assert_identical(opened.model.state_dict(), run.model.state_dict())
    assert (opened.config, opened.metrics) == (run.config, run.metrics)
    assert opened.test(accelerator="cpu") == scores(run.metrics)


def test_scores_do_not_depend_on_how_the_cores_share_the_work(name, monkeypatch):
    monkeypatch.setattr(chunks, "_CPU_WALKERS", 100)
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        run = kgrl.fit(brief(name, max_batches=8))
        torch.set_num_threads(1)
        assert kgrl.load(run.path).test(accelerator="cpu") == pytest.approx(scores(run.metrics), abs=ROUNDING)
    finally:
        torch.set_num_threads(threads)


def test_the_seed_decides_the_weights_and_not_the_split(name):
    first, again, other = (kgrl.fit(brief(name, max_batches=8), seed=seed) for seed in (1, 1, 2))
    assert_identical(first.model.state_dict(), again.model.state_dict())
    assert scores(first.metrics) != scores(other.metrics)
    assert_identical(first.data.splits, other.data.splits)


def test_two_processes_end_with_equal_weights_and_score_as_one(name, installed):
    installed("python", Path(__file__).with_name("fit_and_keep_ranks.py"), brief(name))
    assert_identical(torch.load("rank0.pt"), torch.load("rank1.pt"))
    (folder,) = Path("runs").iterdir()
    assert_identical(torch.load("rank0.pt"), weights(folder, "latest"))

    run = kgrl.load(folder)
    on_one = run.test(accelerator="cpu")
    on_two = json.loads(installed("kgrl", "test", folder, "--json", "--accelerator", "cpu", "--devices", 2))
    assert on_one == pytest.approx(on_two, abs=ROUNDING)
    assert on_one == pytest.approx(scores(run.metrics), abs=ROUNDING)


@pytest.mark.parametrize("crash_at", [3, 11, 20, 35], ids=["no checkpoint", "mid-epoch", "epoch end", "late"])
def test_it_resumes_exactly_after_a_crash(name, crash_at, monkeypatch):
    whole = kgrl.fit(brief(name))

    def crash(model, *_):
        if model.batches == crash_at:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Model, "on_train_batch_end", crash)
        kgrl.fit(brief(name), out="crashed")
    resumed = kgrl.fit(resume=shutil.move("crashed", "moved"))
    for checkpoint in ("latest", "best", *whole.model.milestones()):
        assert_identical(weights(resumed.path, checkpoint), weights(whole.path, checkpoint))
    assert resumed.metrics | {"train/seconds": 0} == whole.metrics | {"train/seconds": 0}


def test_it_resumes_exactly_with_a_larger_budget(name):
    whole = kgrl.fit(brief(name))
    kgrl.fit(brief(name, max_batches=9), out="short")
    for batches in (16, 27, 27, 40):
        assert kgrl.fit(resume="short", max_batches=batches).metrics["train/batches"] == batches
    assert_identical(weights("short", "latest"), weights(whole.path, "latest"))


CARD = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card"))


@pytest.mark.parametrize("precision", ["32", "bf16"])
@pytest.mark.parametrize("accelerator", ["cpu", CARD])
def test_a_run_from_any_device_and_precision_opens_on_a_cpu(name, accelerator, precision):
    run = kgrl.fit(brief(name, max_batches=16), accelerator=accelerator, precision=precision)
    opened = kgrl.load(run.path)
    assert opened.test(accelerator="cpu") == pytest.approx(scores(run.metrics), abs=0.01)
    on_cpu = probability_of_the_euro(opened)
    opened.model.to(accelerator)
    assert probability_of_the_euro(opened) == pytest.approx(on_cpu, abs=0.01)


@pytest.mark.filterwarnings("error::UserWarning")
def test_its_options_are_listed_with_their_defaults(name):
    listed = {option: json.loads(default) for option, default, _ in options_of("models", name)}
    assert listed == configure(model=name).model.options
