"""What every registered model must do. `test_ranks` and `test_faults` ask more of each."""

import json
import shutil

import pytest
import torch

import kgrl
from cases import CASES, ROUNDING, assert_identical, brief, each_model, scores, weights
from kgrl.models import chunks
from kgrl.models.answering import QuestionAnswerer
from kgrl.models.base import Model
from kgrl.models.choosing import Chooser
from kgrl.runs.catalogue import options_of
from kgrl.runs.request import configure
from pretend_card import pretend_card

pytestmark = each_model


def probability_of_the_euro(run):
    if isinstance(run.model, Chooser):
        return run.ask("what is the currency of Italy", ["Euro", "Yen"]).answers[0].probability
    if isinstance(run.model, QuestionAnswerer):
        return run.ask("what is the currency of [Italy]").answers[0].probability
    return run.check("Italy", "currency", "Euro").probability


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


def test_no_tensor_is_on_the_wrong_device(name):
    """A whole fit, with pretraining, and then an answer."""
    with pretend_card():
        with pytest.raises(RuntimeError, match="two devices"):
            torch.ones(2, device="meta") + torch.ones(2)
        run = kgrl.fit(brief(name, max_batches=8, validate_rows=16))
        run.model.to("meta")
        on_card = probability_of_the_euro(run)
    opened = kgrl.load(run.path)
    assert opened.test(accelerator="cpu") == pytest.approx(scores(run.metrics), abs=0.01)
    assert probability_of_the_euro(opened) == pytest.approx(on_card, abs=0.01)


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
