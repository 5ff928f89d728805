"""Signals, dead ranks, full disks, rival fits and numbers that are not finite."""

import errno
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import kgrl
from cases import assert_identical, brief, each_model, weights
from kgrl import UserError
from kgrl.data.dataset import Dataset
from kgrl.models.base import Model
from kgrl.runs.callbacks import Supervisor
from processes import BIN, SPY, TESTS, finish, start


def at_batch(patch, due, act, pretraining=False):
    """Act as that batch begins."""

    def hook(supervisor, trainer, model, *_):
        if model.batches + 1 == due and ("encoders" in supervisor.folder.path.parts) == pretraining:
            act(model)

    patch.setattr(Supervisor, "on_train_batch_start", hook)


def assert_same_run(first, second):
    for checkpoint in ("latest", "best"):
        assert_identical(weights(first, checkpoint), weights(second, checkpoint))


@each_model
def test_signals_save_at_once_and_the_run_goes_on_exactly(name, monkeypatch, caplog):
    """In the middle of an epoch, at its end, and as a validation is due."""
    whole = kgrl.fit(brief(name, max_batches=26))
    epoch, handler = len(whole.model.data_module(128).stream), signal.getsignal(signal.SIGTERM)
    for due, number in ((3, signal.SIGTERM), (8, signal.SIGINT), (epoch, signal.SIGTERM), (21, signal.SIGINT)):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            at_batch(patch, due, lambda _, number=number: signal.raise_signal(number))
            kgrl.fit(resume="my run") if due > 3 else kgrl.fit(brief(name, max_batches=26), out="my run")
        assert (stopped.value.code, kgrl.load("my run", "latest").model.batches) == (128 + number, due)
    assert caplog.text.count("kgrl fit --resume 'my run'") == 4 and signal.getsignal(signal.SIGTERM) == handler
    assert_same_run(kgrl.fit(resume="my run").path, whole.path)
    logs = Path("my run/logs").rglob("metrics.csv")
    assert sum(len(file.read_text().splitlines()[1:]) for file in logs) >= 6  # no validation is skipped


def test_pretraining_goes_on_exactly(monkeypatch):
    whole, os.environ["KGRL_CACHE"] = kgrl.fit(brief("attnpath", max_batches=2)), "other"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        at_batch(patch, 7, lambda _: signal.raise_signal(signal.SIGTERM), pretraining=True)
        kgrl.fit(brief("attnpath", max_batches=2), out="run")
    at_batch(monkeypatch, 7, lambda _: pytest.fail("it began again"), pretraining=True)
    assert_same_run(kgrl.fit(resume="run").path, whole.path)


def test_a_damaged_cache_is_made_again():
    whole = kgrl.fit(brief("kagnet", max_batches=2))
    for file in [*Path("cache").rglob("*.ckpt"), *Path("cache").rglob("*.pt")]:
        file.write_bytes(file.read_bytes()[:1000])
    assert_same_run(kgrl.fit(brief("kagnet", max_batches=2)).path, whole.path)


def test_a_signal_while_finalising_stops_at_once(monkeypatch, caplog):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(Model, "on_test_start", lambda _: None)
        patch.setattr(Model, "on_test_batch_start", lambda *_: signal.raise_signal(signal.SIGTERM))
        kgrl.fit(brief("embedding", max_batches=2), out="run")
    assert stopped.value.code == 143 and "--resume run" in caplog.text
    assert "test/mrr" in kgrl.fit(resume="run").metrics


@pytest.mark.parametrize(
    ("rank", "number"), [(1, signal.SIGTERM), (0, signal.SIGINT), (0, signal.SIGKILL), (1, signal.SIGKILL)]
)
def test_a_signal_to_one_rank_ends_them_all_promptly(rank, number):
    command = BIN / "kgrl", "fit", brief("embedding", max_batches=10**6), "--devices", 2, "--out", "run", *SPY
    process = start(*command, SPY_SIGNAL=f"{rank} {int(number)} 11")
    try:
        output, _ = process.communicate(timeout=200)  # the pipe closes when the last rank has gone
    finally:
        process.kill()
    assert process.returncode and time.time() - Path("signalled").stat().st_mtime < 60
    assert kgrl.load("run", "latest").model.batches == (8 if number == signal.SIGKILL else 11)
    assert number == signal.SIGKILL or (output.count("--resume run") == 1 and "Traceback" not in output)


def test_after_kill_9_at_random_moments_a_run_opens_and_ends_the_same():
    recipe = brief("kagnet", max_batches=24, validate_every=2, batch_size=16, validate_rows=16, test=False)
    finish(start(BIN / "python", TESTS / "kill_at_random.py", recipe, 20))
    for run in [Path("killed0"), *Path().glob("killed*")]:
        assert_same_run(run, "whole")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*--resume run"):
        at_batch(patch, 12, lambda _: Path("run/checkpoints/latest.ckpt.partial").symlink_to("/dev/full"))
        kgrl.fit(brief("embedding"), out="run")
    assert kgrl.load("run", "latest").model.batches == 8
    assert_same_run(kgrl.fit(resume="run").path, kgrl.fit(brief("embedding")).path)


def test_a_folder_that_was_never_finished_can_be_used_again(monkeypatch):
    def fail(data, folder):
        folder.mkdir()
        raise OSError(errno.ENOSPC, "No space left")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(Dataset, "save", fail)
        kgrl.fit(out="run")
    assert kgrl.fit(brief("embedding", max_batches=1), out="run").metrics
    Path("run/config.yaml").unlink()
    with pytest.raises(UserError, match="already exists"):
        kgrl.fit(out="run")


def test_a_result_is_not_trained_over_when_its_latest_checkpoint_is_gone(trained):
    checkpoints = Path(shutil.copytree(trained.path, "run"), "checkpoints")
    shutil.copy(checkpoints / "best.ckpt", checkpoints / "latest.ckpt")
    with pytest.raises(UserError, match="weights alone"):
        kgrl.fit(resume="run", max_batches=300)
    (checkpoints / "latest.ckpt").unlink()
    with pytest.raises(UserError, match="lost its latest"):
        kgrl.fit(resume="run", max_batches=300)
    assert kgrl.load("run").metrics == trained.metrics


def test_a_run_that_was_stopped_before_any_validation_can_be_finished_as_it_is(monkeypatch):
    at_batch(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit):
        kgrl.fit(brief("embedding"), out="run")
    assert kgrl.fit(resume="run", max_batches=2).metrics["train/batches"] == 2


def test_two_fits_cannot_write_to_one_folder(monkeypatch):
    def rival(_):
        before = Path("run/config.yaml").read_text()
        with pytest.raises(UserError, match="Another fit is writing to run"):
            kgrl.fit(resume="run", max_batches=99)
        refused.append(Path("run/config.yaml").read_text() == before)

    refused = []
    at_batch(monkeypatch, 2, rival)
    kgrl.fit(brief("embedding", max_batches=2), out="run")
    assert refused == [True] and kgrl.fit(resume="run", max_batches=3).metrics["train/batches"] == 3


@each_model
@pytest.mark.parametrize(
    ("due", "message"), [(11, "At batch 12, these are not finite: the weights .*, the loss"), (16, "not finite")]
)
def test_numbers_that_are_not_finite_stop_it_and_are_not_kept(name, due, message, monkeypatch):
    """Between two checkpoints, and just before one."""

    def poison(model):
        for parameter in (each for each in model.parameters() if each.requires_grad):
            parameter.register_hook(lambda gradient: gradient * torch.nan)

    at_batch(monkeypatch, due, poison)
    with pytest.raises(UserError, match=message):
        kgrl.fit(brief(name), out="run")
    kept = kgrl.load("run", "latest").model
    assert kept.batches == 8 and not kept.not_finite()


@pytest.mark.parametrize(
    "file",
    ["config.yaml", "metrics.json", "data/names.json", "data/splits.npz", "data/choices.json", "checkpoints/best.ckpt"],
)
@pytest.mark.parametrize("content", [b"", b"[1]", "half"])
def test_a_damaged_run_is_named(trained, file, content):
    path = Path(shutil.copytree(trained.path, "run"), file)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] if content == "half" else content)
    with pytest.raises(UserError, match=r"^run/"):
        kgrl.load("run")


def test_a_crafted_run_executes_nothing(trained, write):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung").absolute(),)

    write("sprung.py", "open('sprung', 'w')")
    config = (trained.path / "config.yaml").read_text()
    traps = {
        "checkpoints/best.ckpt": lambda path: [
            torch.save({"state_dict": Trap()}, each) for each in path.parent.iterdir()
        ],
        "data/splits.npz": lambda path: np.savez(path, train=np.array([Trap()])),
        "config.yaml": lambda path: path.write_text(config + "x: !!python/object/apply:builtins.open [sprung, w]"),
        "./config.yaml": lambda path: path.write_text(config.replace("plugins:", "plugins:\n  reward/x: sprung.py")),
    }
    for file, lay in traps.items():
        shutil.rmtree("run", ignore_errors=True)
        lay(Path(shutil.copytree(trained.path, "run"), file))
        for attempt in (kgrl.load, lambda run: kgrl.fit(resume=run)):
            with pytest.raises(UserError):
                attempt("run")
    assert not Path("sprung").exists()
