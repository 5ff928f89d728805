"""Fits on two processes, and saves each rank's own weights as training ends."""

import sys

import torch

import kgrl
from kgrl.runs.callbacks import Supervisor


def keep_weights(self, trainer, model):
    torch.save(model.state_dict(), f"rank{trainer.global_rank}.pt")


Supervisor.on_train_end = keep_weights
for file in sys.argv[2:]:
    kgrl.use_plugin(file)
kgrl.fit(sys.argv[1], devices=2)
