"""Progress, on standard error."""

import sys
from typing import Any, cast

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from kgrl.models.base import Model


class Progress(ProgressBar):
    """One bar for the whole of training. Where there is no terminal, one line for each validation."""

    def __init__(self, max_batches: int | None = None) -> None:
        super().__init__()
        self.max_batches = max_batches
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.training = self._bar("Training", self.max_batches, initial=cast(Model, pl_module).batches)

    def on_train_batch_end(self, *_: Any) -> None:
        self.training.update()

    def on_train_end(self, *_: Any) -> None:
        self.training.close()

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scoring = self._bar("Validating", trainer.num_val_batches[0], leave=False)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scoring = self._bar("Testing", trainer.num_test_batches[0], leave=False)

    def on_validation_batch_end(self, *_: Any) -> None:
        self.scoring.update()

    def on_test_batch_end(self, *_: Any) -> None:
        self.scoring.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scoring.close()
        if trainer.state.fn == "fit":
            model = cast(Model, pl_module)
            score = f"{model.monitor} {trainer.callback_metrics[model.monitor]:.3f}"
            self.training.set_postfix_str(score)
            if self.enabled and self.training.disable:
                print(f"batch {model.batches}: {score}", file=sys.stderr)

    def on_test_end(self, *_: Any) -> None:
        self.scoring.close()

    def _bar(self, title: str, total: float | None, **style: Any) -> "tqdm[Any]":
        hidden = None if self.enabled else True  # None: hidden unless on a terminal
        return tqdm(desc=title, total=total, unit=" batches", dynamic_ncols=True, disable=hidden, **style)
