"""What every model has: its data, its options, a batch counter and a seed for each step."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import islice
from math import inf, sqrt
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.module import DataModule, FactBatch, FactDataModule, QuestionBatch
from kgrl.errors import UserError
from kgrl.extend.encoders import GraphEncoder, TextEncoder
from kgrl.options import Options


def decayed(rate: float, batches: int, decay: int | None) -> float:
    """A learning rate, as a model's `decay` option has it after some batches."""
    return rate / sqrt(1 + batches / (decay or inf))


class Model(LightningModule):
    monitor: str
    """The validation metric that early stopping watches. Higher is better."""
    keeps_best: ClassVar[bool] = True
    """Finalise the checkpoint that `monitor` likes best, and not the last."""
    checkpointed: ClassVar[Sequence[str]] = ("batches",)
    """The plain attributes that a checkpoint holds."""

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__()
        self.save_hyperparameters({"options": options.model_dump(mode="json")})
        self.data = data
        # Not a buffer: DDP would broadcast the graph on each step, and each checkpoint would hold a copy.
        self.graph = data.graph
        # Batches trained on, counting one under way. Schedules read this: `global_step` counts optimiser steps.
        self.batches = 0
        self._tracked: dict[str, list[Tensor]] = {}

    @cached_property
    def note(self) -> str:
        """What a reader of this model's scores must know about its data."""
        return ""

    def frozen(self, role: str, encoder: GraphEncoder | None) -> GraphEncoder | None:
        """A copy of a pretrained encoder that does not train. `role` is the option that asks for it."""
        if encoder is None and self.hparams["options"].get(role) is not None:
            raise UserError(f"This model needs a trained `{role}=`, such as kgrl.load(EMBEDDING_RUN).model.encoder.")
        return encoder and deepcopy(encoder).requires_grad_(False).eval()

    def text_encoders(self) -> list[TextEncoder]:
        return [part for part in self.modules() if isinstance(part, TextEncoder)]

    def data_module(self, batch_size: int = 64, seed: int = 0, valid_rows: int | None = None) -> DataModule:
        return FactDataModule(self.data, batch_size, seed, valid_rows)

    def prepare(self) -> None:
        """Do, once, the work on the training data that needs no trained encoder. Refuse data that is of no use."""

    def finalise(self) -> None:
        """Fit what follows training, such as rules. With a Trainer of your own, call it after `fit`, on each rank."""

    def adopt(self, data: Dataset, known: Tensor) -> None:
        """Answer from another graph with the same relations. `known` is the number that each entity had, or -1."""
        self.data, self.graph = data, data.answer_graph

    def training_figures(self) -> Mapping[str, float]:
        """What `metrics.json` holds under `train/`, besides the time."""
        return {"batches": self.batches}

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

    def report(self, metrics: Mapping[str, Tensor]) -> None:
        """Log the results of a validation or a test, which every rank holds alike."""
        for name, value in metrics.items():
            split = "val/" if not self.trainer.testing else "" if name.startswith("control/") else "test/"
            key = split + name
            # The maximum over the ranks leaves the value exact.
            self.log(key, value.float(), prog_bar=key == self.monitor, sync_dist=True, reduce_fx="max")

    def refuse_unless_finite(self, scores: Tensor) -> None:
        if not scores.isfinite().all():
            raise UserError(f"Scores are not finite after {self.batches} batches. Try a lower learning rate.")

    def not_finite(self) -> list[str]:
        """The first weights that are not finite, if any, and the figures of the latest batches that are not."""
        weights = (f"the weights {name}" for name, value in self.named_parameters() if not value.sum().isfinite())
        figures = (name for name, values in self._tracked.items() if not torch.stack(values).sum().isfinite())
        return [*islice(weights, 1), *figures]

    def on_fit_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_validation_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_test_start(self) -> None:
        self.graph = self.graph.to(self.device)

    def on_train_batch_start(self, batch: FactBatch | QuestionBatch, batch_idx: int) -> None:
        self.batches += 1
        # For dropout and plugins, which use torch's generator: differs between ranks, and survives a resume.
        torch.manual_seed(int(batch.keys[0]))

    def on_train_batch_end(self, outputs: Any, batch: FactBatch | QuestionBatch, batch_idx: int) -> None:
        if self.batches % max(1, self.trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            means = {name: float(torch.stack(values).mean()) for name, values in self._tracked.items()}
            self._tracked.clear()
            for logger in self.loggers:
                logger.log_metrics(means, step=self.batches - 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update({name: getattr(self, name) for name in self.checkpointed})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        vars(self).update({name: checkpoint[name] for name in self.checkpointed})
