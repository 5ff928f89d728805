"""A plugin that saves what each rank has seen as its training ends, and can have one rank signal itself."""

import os
from pathlib import Path

import torch

from kgrl.extend import hookimpl
from kgrl.runs.callbacks import Supervisor

seen = {}


@hookimpl
def kgrl_rewards():
    return []


def spied(supervisor):
    return "encoders" not in supervisor.folder.path.parts


def on_train_batch_start(supervisor, trainer, model, batch, _):
    if not spied(supervisor) and not model.batches:
        with Path("pretrained").open("a") as file:
            print(supervisor.folder.path, file=file)
    if spied(supervisor):
        seen.setdefault("batches", []).append({"examples": batch[0], "keys": batch.keys})
        rank, number, due = map(int, os.environ.get("SPY_SIGNAL", "-1 0 0").split())
        if (rank, due) == (trainer.global_rank, model.batches + 1):
            Path("signalled").touch()
            os.kill(os.getpid(), number)


def on_before_optimizer_step(supervisor, trainer, model, _):
    if spied(supervisor) and model.batches <= 2:
        gradients = {name: each.grad.clone() for name, each in model.named_parameters() if each.grad is not None}
        seen.setdefault("gradients", []).append(gradients)
        seen["seed"] = torch.initial_seed()


def on_train_end(supervisor, trainer, model, original=Supervisor.on_train_end):
    original(supervisor, trainer, model)
    if seen:
        name = f"seen-{type(model).__name__.lower()}-{model.trainer.world_size}-{model.global_rank}.pt"
        torch.save(seen | {"weights": model.state_dict()}, name)
    seen.clear()


Supervisor.on_train_batch_start, Supervisor.on_before_optimizer_step = on_train_batch_start, on_before_optimizer_step
Supervisor.on_train_end = on_train_end
