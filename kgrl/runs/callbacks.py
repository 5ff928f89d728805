"""When to save, and when to stop."""

import math
import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, cast

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from kgrl.models.base import Model
from kgrl.runs.config import TrainerOptions
from kgrl.runs.folder import RunFolder, write_whole


@dataclass
class Record:
    """What a run has achieved so far. It travels in the latest checkpoint."""

    seconds: float = 0.0
    best: float = -math.inf
    gain: float = -math.inf  # the score of the last validation that counted as a gain
    gain_at: int = 0  # in batches, so that repeating a validation after a resume changes nothing


class Supervisor(Checkpoint):
    """Keeps the best, the latest and the model's own checkpoints, and stops at a limit or a plateau.

    Lightning's callbacks count optimiser steps, not batches, and forget the best score when a folder moves.
    """

    def __init__(self, folder: RunFolder, options: TrainerOptions, batches_per_epoch: int) -> None:
        self.folder, self.options = folder, options
        self.interval = options.validate_every or min(max(batches_per_epoch // 4, 100), 1000)
        limits = options.max_batches, options.max_epochs and options.max_epochs * batches_per_epoch
        self.max_batches = min(filter(None, limits), default=None)
        self.record = Record()

    def finished(self, model: Model) -> bool:
        """Whether a limit or a plateau has been reached. Only the time limit can differ between ranks."""
        patience, max_time = self.options.patience, self.options.max_time
        waited = model.batches - max(self.record.gain_at, model.earliest_stop())
        return (
            (self.max_batches is not None and model.batches >= self.max_batches)
            or (max_time is not None and self.record.seconds >= max_time.total_seconds())
            or (patience is not None and waited >= patience * self.interval and not model.batches % self.interval)
        )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = time.monotonic() - self.record.seconds

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        model = cast(Model, pl_module)
        self.record.seconds = time.monotonic() - self._started
        for name, due in model.milestones().items():
            if model.batches == due:
                self.save(trainer, name)
        if model.batches % self.interval:  # otherwise a validation comes first, and may find a gain
            self._stop_if_finished(trainer, model)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            return
        model = cast(Model, pl_module)
        score = float(trainer.callback_metrics[model.monitor])
        if score > self.record.gain + self.options.min_gain:
            self.record.gain, self.record.gain_at = score, model.batches
        if model.keeps_best and score >= self.record.best:  # of equals, the one that has trained longest
            self.record.best = score
            self.save(trainer, "best")
        self.save(trainer, "latest")
        self._stop_if_finished(trainer, model)

    def save(self, trainer: Trainer, name: str) -> None:
        """Call this on every rank. Only the latest checkpoint holds the optimisers."""
        path, write = self.folder.checkpoint(name), partial(trainer.save_checkpoint, weights_only=name != "latest")
        if trainer.is_global_zero:
            write_whole(path, write)
        else:
            write(path)  # takes part in gathering the state, and writes nothing
        trainer.strategy.barrier()

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.record)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.record = Record(**state_dict)

    def _stop_if_finished(self, trainer: Trainer, model: Model) -> None:
        stop = self.finished(model)
        if self.options.max_time is not None:
            stop = trainer.strategy.reduce_boolean_decision(stop, all=False)
        trainer.should_stop |= stop  # Lightning validates once more before it stops
