"""What the tests of the debate share."""

import torch
from lightning.pytorch import Trainer

from kgrl.data.module import FactBatch, FactDataModule
from kgrl.models.debate.module import Debate
from kgrl.runs.request import configure

PAPER = configure("debate-r2d2-wn18rr-paper").model.options


def train(model, batches, *callbacks):
    trainer = Trainer(
        accelerator="cpu",
        max_steps=batches,
        limit_val_batches=0,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, FactDataModule(model.data))


def opinionated(data, options):
    """An untrained model whose policies are far from uniform, so that a mistake in them shows."""
    model = Debate(data, options)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, std=0.7 if name.endswith(("entities", "relations")) else 0.25)
    model.on_fit_start()
    return model


def training_batch(data, size):
    return FactBatch(*data.train.select(torch.randperm(len(data.train.facts))[:size]), torch.arange(size))
