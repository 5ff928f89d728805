"""Training and finalising a model in its run folder."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger

from kgrl.data.module import DataModule
from kgrl.data.storing import load_tensors
from kgrl.errors import UserError
from kgrl.models.base import Model
from kgrl.ranks import count_ranks
from kgrl.runs.callbacks import Supervisor
from kgrl.runs.config import Config, TrainerOptions
from kgrl.runs.folder import RunFolder
from kgrl.runs.loading import restore
from kgrl.runs.signals import handling
from kgrl.runs.trainer import build_trainer

_LOGGED = 50  # batches between points of the learning curves, unless the run is short
Result = TypeVar("Result")

log = logging.getLogger(__name__)


def train_and_finalise(
    config: Config, folder: RunFolder, loggers: list[Logger], model: Model, resuming: bool
) -> RunFolder:
    """The model ends with its best weights. Gives the first rank's folder."""
    options = config.trainer
    datamodule = model.data_module(options.batch_size, config.seed, options.validate_rows)
    trainer, supervisor = _train(options, folder, loggers, model, datamodule, resuming)
    figures = {**model.training_figures(), "seconds": round(supervisor.record.seconds, 2)}
    metrics = {f"train/{name}": value for name, value in figures.items()}
    metrics = _finalise(trainer, supervisor, model, datamodule) | metrics
    if trainer.is_global_zero:
        folder.write_metrics(metrics)
    return trainer.strategy.broadcast(folder)


def _train(
    options: TrainerOptions,
    folder: RunFolder,
    loggers: list[Logger],
    model: Model,
    datamodule: DataModule,
    resuming: bool,
) -> tuple[Trainer, Supervisor]:
    latest = folder.checkpoint("latest") if resuming else None
    saved = restore(model, latest) if latest else {}
    if saved and "optimizer_states" not in saved:
        raise UserError(f"{latest} holds weights alone, so training cannot go on from it.")
    position = saved[type(datamodule).__qualname__]["position"] if saved else 0
    supervisor = Supervisor(folder, options, datamodule.stream.size, model.batches, position)
    trainer = build_trainer(
        options,
        supervisor,
        max_batches=supervisor.max_batches,
        logger=loggers,
        log_every_n_steps=min(max((supervisor.max_batches or 4 * _LOGGED) // 4, 1), _LOGGED),
        max_epochs=-1,  # the supervisor stops it
        val_check_interval=supervisor.interval,
        check_val_every_n_epoch=None,
    )
    if saved:
        supervisor.load_state_dict(saved["callbacks"][supervisor.state_key])
        saved.clear()  # Lightning reads it again
    if supervisor.finished(model):
        log.warning("This run has reached its limit or plateau. To train on, raise the limit or trainer.patience.")
        return trainer, supervisor
    if trainer.is_global_zero:
        folder.forget_metrics()  # they are about to be out of date
    with handling(supervisor.on_signal):
        trainer.fit(model, datamodule, ckpt_path=latest, weights_only=True)
    return trainer, supervisor


def _finalise(trainer: Trainer, supervisor: Supervisor, model: Model, datamodule: DataModule) -> dict[str, float]:
    """Finalise each kept checkpoint, and validate it on all rows, which sets its threshold. Then test the best."""
    folder = supervisor.folder

    def from_first(read: Callable[[], Result]) -> Result:
        """A run that resumed with nothing left to train has not joined its ranks yet, and each has the folder."""
        return trainer.strategy.broadcast(read() if trainer.is_global_zero or count_ranks() == 1 else None)  # type: ignore[return-value]

    saved = from_first(folder.saved_checkpoints)
    for name in [*(name for name in saved if name in model.milestones()), "best"]:
        path = folder.checkpoint("latest" if name == "best" and not (model.keeps_best and name in saved) else name)
        restore(model, path, from_first(partial(load_tensors, path)))
        model.finalise()
        metrics = dict(trainer.validate(model, datamodule, verbose=False)[0])
        supervisor.save(trainer, name)
    if supervisor.options.test:
        metrics |= trainer.test(model, datamodule, verbose=False)[0]
    return metrics
