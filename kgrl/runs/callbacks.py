"""When to save, and when to stop."""

import math
import signal
import time
from dataclasses import asdict, dataclass
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from kgrl.data.sharding import batches_per_epoch
from kgrl.errors import UserError
from kgrl.models.base import Model
from kgrl.ranks import join_ranks
from kgrl.runs.config import TrainerOptions
from kgrl.runs.folder import RunFolder
from kgrl.runs.signals import Interrupted, interrupt


@dataclass
class Record:
    """What a run has achieved so far. It travels in the latest checkpoint."""

    seconds: float = 0.0
    best: float = -math.inf
    gain: float = -math.inf  # the score of the last validation that counted as a gain
    gain_at: int = 0  # in batches, so that repeating a validation after a resume changes nothing


class Supervisor(Checkpoint):
    """Keeps the best, the latest and the model's own checkpoints, and stops at a limit, a plateau or a signal.

    Lightning's callbacks count optimiser steps, not batches, and forget the best score when a folder moves.
    """

    def __init__(self, folder: RunFolder, options: TrainerOptions, examples: int, batches: int, position: int) -> None:
        """Training has had `batches`, perhaps of another size, and stands at `position` in the stream of examples."""
        self.folder, self.options = folder, options
        epoch = batches_per_epoch(examples, options.batch_size, options.ranks)
        self.interval = options.validate_every or min(max(epoch // 4, 100), 1000)
        limits = [options.max_batches] if options.max_batches else []
        if options.max_epochs:
            limits.append(batches + options.max_epochs * epoch - position // (options.batch_size * options.ranks))
        self.max_batches = min(limits, default=None)
        self.record = Record()
        self._signal: int | None = None  # 0 while training, until one comes
        self._loss = torch.zeros(())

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
        self._signal, batches = 0, cast(Model, pl_module).batches
        if batches != trainer.strategy.broadcast(batches):
            raise UserError(f"This node's copy of {self.folder.path} is out of date. Copy the first node's to it.")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._signal:  # it came too late for the others to hear of it, and all is saved
            interrupt(self._signal)
        self._signal = None

    def on_signal(self, number: int, _: object) -> None:
        """While training, wait for the end of the batch, when all ranks can save. A second Ctrl-C does not wait."""
        if self._signal is None or self._signal == number == signal.SIGINT:
            interrupt(number)
        self._signal = number

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        self._loss = loss.detach()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        model = cast(Model, pl_module)
        self.record.seconds = time.monotonic() - self._started
        stop, signalled = self._agree(trainer, model)
        for name, due in model.milestones().items():
            if model.batches == due:
                self.save(trainer, name)
        if model.batches % self.interval:  # otherwise a validation comes first, and may find a gain
            if signalled and not stop:
                self.save(trainer, "latest")
                raise Interrupted(signalled, on_all_ranks=trainer.world_size > 1)
            trainer.should_stop |= stop  # Lightning validates once more before it stops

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
        stop, signalled = self._agree(trainer, model)
        if signalled:
            raise Interrupted(signalled, on_all_ranks=trainer.world_size > 1)
        trainer.should_stop |= stop

    def save(self, trainer: Trainer, name: str) -> None:
        """Call this on every rank. Only the latest checkpoint holds the optimisers."""
        if causes := cast(Model, trainer.lightning_module).not_finite():
            raise self._diverged(trainer, causes)
        trainer.save_checkpoint(self.folder.checkpoint(name), weights_only=name != "latest")

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.record)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.record = Record(**state_dict)

    def _agree(self, trainer: Trainer, model: Model) -> tuple[bool, int]:
        """Whether any rank has finished, and any signal that one has had. It is one small collective for each batch."""
        news = [self.finished(model), self._signal or 0, not self._loss.isfinite()]
        if trainer.world_size > 1:
            news = join_ranks(torch.tensor([news], device=model.device)).amax(0).tolist()
        if news[2]:
            raise self._diverged(trainer, [*model.not_finite(), "the loss"])
        return bool(news[0]), news[1]

    def _diverged(self, trainer: Trainer, causes: list[str]) -> UserError:
        kept = f" {self.folder.path} keeps its last good checkpoint." * bool(self.folder.saved_checkpoints())
        batch = cast(Model, trainer.lightning_module).batches
        return UserError(
            f"At batch {batch}, these are not finite: {', '.join(causes)}. Try a lower learning rate.{kept}"
        )
