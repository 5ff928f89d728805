"""Every registered model on several gloo processes, started by kgrl, by torchrun, and as srun would."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
import torch

import kgrl
from cases import MODELS, ROUNDING, assert_identical, brief, each_model, scores, weights
from kgrl import UserError
from kgrl.launch import is_first_rank
from kgrl.runs.request import configure
from processes import BIN, SPY, TESTS, finish, start


def script(name, commands):
    Path(name).write_text("".join(json.dumps(list(map(str, command))) + "\n" for command in commands))
    return TESTS / "commands.py", Path(name).absolute()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*arguments, port=None, **environment):
    return start(
        BIN / "torchrun", "--master-addr", "127.0.0.1", "--master-port", port or free_port(), *arguments, **environment
    )


def asking(name, data):
    """A command that answers a file of seven rows, of which one cannot be answered."""
    if name in ("vrn", "kagnet"):
        asked = (data.choices if name == "kagnet" else data.questions).test[:6]
        rows = [{"question": each.text, "choices": getattr(each, "choices", [])} for each in asked]
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, [{"question": "", "choices": []}, *rows])))
        return "ask", "--file", f"{name}.jsonl"
    ids, relations = data.entities.ids, data.relations.ids
    rows = [
        f"{ids[h]}\t{relations[r]}\t{'?' if name == 'attnpath' else ids[t]}\n" for h, r, t in data.test.true[::30][:6]
    ]
    Path(f"{name}.tsv").write_text("".join(["head\trelation\ttail\n", *rows, "Atlantis\tborders\t?\n"]), "utf-8")
    return "complete" if name == "attnpath" else "check", "--file", f"{name}.tsv"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, world):
    """A folder in which each model was fitted by `--devices 2`, and then used on one, two and three processes."""
    folder = tmp_path_factory.mktemp("ranks")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("KGRL_CACHE", str(folder / "cache"))
        for name in MODELS:
            recipe = brief(name, batch_size=64, max_batches=14)
            (folder / f"{name}.log").write_text(*finish(start(BIN / "kgrl", "fit", recipe, "--devices", 2, *SPY)))
            for file in folder.glob("seen-*.pt"):
                file.rename(f"whole-{file.name}")
        jobs = []
        for ranks in (1, 2, 3):
            commands = []
            for name in MODELS:
                run, (verb, *file) = f"runs/{name}-world", asking(name, world)
                commands.append([f"{name}-{ranks}.test", "test", run, "--json", "--accelerator", "cpu"])
                commands.append([f"{name}-{ranks}.answers", verb, run, *file, "--json"])
                if ranks == 2:
                    commands.append(
                        ["fits", "fit", f"{name}.yaml", "--max-batches", 5, "--out", f"resumed/{name}", *SPY]
                    )
                    commands.append(["fits", "fit", "--resume", f"resumed/{name}", "--max-batches", 14])
                if ranks < 3:
                    size = f"trainer.batch_size={128 // ranks}"
                    recipe = brief(name, steady=True, max_batches=2, test=False)
                    commands.append(["fits", "fit", recipe, "--set", size, "--out", f"steady/{name}-{ranks}", *SPY])
            jobs.append(script(f"{ranks}.commands", commands))
        finish(
            *(torchrun("--nproc-per-node", ranks, *job, KGRL_CACHE=f"cold{ranks}") for ranks, job in enumerate(jobs, 1))
        )
    return folder


@each_model
def test_ranks_train_on_disjoint_shards_with_their_own_noise_and_end_equal(lab, name):
    first, second = (torch.load(lab / f"whole-seen-{name}-2-{rank}.pt") for rank in (0, 1))
    assert_identical(first["weights"], second["weights"])
    assert_identical(first["weights"], weights(lab / f"runs/{name}-world", "latest"))
    keys = torch.cat([batch["keys"] for seen in (first, second) for batch in seen["batches"]])
    assert len(keys.unique()) == 14 * 128 and first["seed"] != second["seed"]
    stream = kgrl.load(lab / f"runs/{name}-world").model.data_module(128).stream
    for ours, theirs, joined in zip(first["batches"], second["batches"], stream, strict=False):
        assert torch.equal(torch.cat([ours["examples"], theirs["examples"]]), joined[0])


@each_model
def test_there_is_one_folder_and_one_report(lab, name):
    assert [run.name for run in lab.glob(f"runs/{name}*")] == [f"{name}-world"]
    assert len(list(lab.glob(f"runs/{name}-world/logs/csv/*"))) == 1
    log = (lab / f"{name}.log").read_text()
    assert (log.count("Saved to"), log.count("batch 8:")) == (1, 1)
    assert not any(file.read_text() for file in lab.glob(f"{name}-*.others"))


@each_model
def test_a_step_equals_one_on_the_joined_batch(lab, name):
    alone, shared = (torch.load(lab / f"seen-{name}-{ranks}-0.pt")["gradients"] for ranks in (1, 2))
    for one, two in zip(alone, shared, strict=True):
        assert not any(each.is_sparse for each in two.values())  # NCCL refuses those
        one, two = (torch.cat([each[key].flatten() for key in one]) for each in (one, two))
        assert (one - two).norm() < 0.002 * one.norm()


@each_model
def test_two_ranks_resume_exactly(lab, name):
    assert_identical(weights(lab / f"resumed/{name}", "latest"), weights(lab / f"runs/{name}-world", "latest"))


def test_ranks_that_share_a_cache_pretrain_each_encoder_once(lab):
    made = [line for line in (lab / "pretrained").read_text().splitlines() if line.startswith("cold2")]
    assert len(made) == len(set(made)) >= 2


def numbers_and_rest(lines):
    numbers = []
    rest = [json.loads(line, parse_float=lambda text: numbers.append(float(text))) for line in lines.splitlines()]
    return numbers, rest


@each_model
def test_scores_and_answers_are_the_same_on_one_two_and_three_processes(lab, name):
    fitted = scores(kgrl.load(lab / f"runs/{name}-world").metrics)
    numbers, rows = numbers_and_rest((lab / f"{name}-1.answers").read_text())
    assert len(rows) == 7 and sum("error" in row for row in rows) == 1
    for ranks in (1, 2, 3):
        assert json.loads((lab / f"{name}-{ranks}.test").read_text()) == pytest.approx(fitted, abs=ROUNDING)
        assert numbers_and_rest((lab / f"{name}-{ranks}.answers").read_text()) == (
            pytest.approx(numbers, abs=1e-4),
            rows,
        )


@each_model
def test_a_run_resumes_on_another_number_of_devices_and_keeps_its_epochs(lab, name):
    subprocess.run(["cp", "-r", lab / f"runs/{name}-world", "run"], check=True)
    os.environ["KGRL_CACHE"] = str(lab / "cache")
    run = kgrl.fit(
        resume="run", devices=1, batch_size=512, settings={"trainer": {"max_batches": None, "max_epochs": 2}}
    )
    saved, size = torch.load("run/checkpoints/latest.ckpt"), run.model.data_module().stream.size
    (position,) = (value["position"] for key, value in saved.items() if key.endswith("DataModule"))
    assert position == 14 * 128 + 512 * (run.metrics["train/batches"] - 14)
    assert 2 * size <= position < 2 * size + 3 * 512


def test_two_torchrun_nodes_with_no_shared_disk_match_one_node(lab):
    """Each has a folder and a cache of its own."""
    job = script("job", [["log", "fit", brief(name, batch_size=64, max_batches=14).absolute()] for name in MODELS])
    port, nodes = free_port(), []
    for node in (0, 1):
        (home := Path(f"node{node}").absolute()).mkdir()
        nodes.append(torchrun("--nnodes", 2, "--node-rank", node, *job, port=port, cwd=home, KGRL_CACHE=home / "cache"))
    finish(*nodes)
    assert not Path("node1/runs").exists() and Path("node1/cache/encoders").exists()
    for name in MODELS:
        assert kgrl.load(f"node0/runs/{name}-world").config.trainer.num_nodes == 2
        assert_identical(weights(f"node0/runs/{name}-world", "best"), weights(lab / f"runs/{name}-world", "best"))


def test_under_srun_a_run_from_one_device_resumes_on_two():
    kgrl.fit(brief("attnpath", max_batches=4), out="run")
    job = {"SLURM_NTASKS": 2, "SLURM_STEP_NUM_TASKS": 2, "SLURM_NTASKS_PER_NODE": 2, "SLURM_NNODES": 1}
    job |= {"SLURM_NODEID": 0, "SLURM_JOB_NAME": "bash", "SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": free_port()}
    command = BIN / "kgrl", "fit", "--resume", "run", "--max-batches", 9
    finish(*(start(*command, SLURM_PROCID=rank, SLURM_LOCALID=rank, **job) for rank in (0, 1)))
    assert torch.load("run/checkpoints/latest.ckpt")["FactDataModule"]["position"] == 4 * 128 + 5 * 256


def test_a_launcher_decides_the_layout():
    os.environ |= {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "4", "SLURM_NNODES": "1", "SLURM_PROCID": "0"}
    assert kgrl.fit(brief("embedding", max_batches=1)).config.trainer.devices == 1  # in a job's script, with no srun
    with pytest.raises(UserError, match="2 nodes need torchrun, srun, or MASTER_ADDR"):
        kgrl.fit(num_nodes=2)
    os.environ |= {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
    assert configure().trainer.devices == 4 and not is_first_rank()
    with pytest.raises(UserError, match="srun started 4 for --devices, and this asks for 2"):
        configure(devices=2)
    os.environ |= {"SLURM_PTY_PORT": "1", "NODE_RANK": "1"}  # in an interactive shell, after a job on two nodes
    assert kgrl.fit(brief("embedding", max_batches=1)).metrics and is_first_rank()
    os.environ |= {"TORCHELASTIC_RUN_ID": "x", "RANK": "0", "LOCAL_WORLD_SIZE": "8", "GROUP_WORLD_SIZE": "4"}
    assert configure().trainer.ranks == 32 and is_first_rank()


@each_model
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two CUDA cards")
def test_two_cards_end_equal_and_score_as_a_cpu(name):
    finish(start(BIN / "kgrl", "fit", brief(name), "--accelerator", "cuda", "--devices", 2, "--out", "run", *SPY))
    assert_identical(*(torch.load(f"seen-{name}-2-{rank}.pt", "cpu")["weights"] for rank in (0, 1)))
    run = kgrl.load("run")
    assert run.test(accelerator="cpu") == pytest.approx(scores(run.metrics), abs=0.01)
