"""What every model has: its data, its options, a batch counter and a seed for each step."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.module import FactBatch, FactDataModule
from kgrl.options import Options


class Model(LightningModule):
    monitor: ClassVar[str]
    """The validation metric that chooses the best checkpoint. Higher is better."""
    data_module: ClassVar[type[FactDataModule]] = FactDataModule

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__()
        self.save_hyperparameters({"options": options.model_dump(mode="json")})
        self.data = data
        # Not a buffer: DDP would broadcast the graph on each step, and each checkpoint would hold a copy.
        self.graph = data.graph
        # Batches trained on, counting one under way. Schedules read this: `global_step` counts optimiser steps.
        self.batches = 0
        self._tracked: dict[str, list[Tensor]] = {}

    def milestones(self) -> Mapping[str, int]:
        """Checkpoints to keep besides the best and the latest, each with the batches after which it is due."""
        return {}

    def earliest_stop(self) -> int:
        """The batches before which early stopping does not start to count."""
        return 0

    def track(self, **values: Tensor) -> None:
        """Log training figures, as means over the logging interval. `self.log` is too slow for every step."""
        for name, value in values.items():
            self._tracked.setdefault(f"train/{name}", []).append(value.detach())

    def on_fit_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_validation_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_test_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_train_batch_start(self, batch: FactBatch, batch_idx: int) -> None:
        self.batches += 1
        # For dropout and plugins, which use torch's generator: differs between ranks, and survives a resume.
        torch.manual_seed(int(batch.keys[0]))

    def on_train_batch_end(self, outputs: Any, batch: FactBatch, batch_idx: int) -> None:
        if self.batches % max(1, self.trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            means = {name: float(torch.stack(values).mean()) for name, values in self._tracked.items()}
            self._tracked.clear()
            for logger in self.loggers:
                logger.log_metrics(means, step=self.batches - 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["batches"] = self.batches

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.batches = checkpoint["batches"]
