"""Training and finalising a model in its run folder."""

import logging

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger

from kgrl.data.module import DataModule
from kgrl.data.sharding import batches_per_epoch
from kgrl.models.base import Model
from kgrl.runs.callbacks import Supervisor
from kgrl.runs.config import Config, TrainerOptions
from kgrl.runs.folder import RunFolder
from kgrl.runs.run import restore
from kgrl.runs.trainer import build_trainer

log = logging.getLogger(__name__)


def train_and_finalise(config: Config, folder: RunFolder, loggers: list[Logger], model: Model) -> None:
    """Go on from the latest checkpoint, if there is one. The model ends with its best weights."""
    options = config.trainer
    datamodule = model.data_module(options.batch_size, config.seed, options.validate_rows)
    trainer, supervisor = _train(options, folder, loggers, model, datamodule)
    figures = {**model.training_figures(), "seconds": round(supervisor.record.seconds, 2)}
    metrics = {f"train/{name}": value for name, value in figures.items()}
    metrics = _finalise(trainer, supervisor, model, datamodule) | metrics
    if trainer.is_global_zero:
        folder.write_metrics(metrics)
    trainer.strategy.barrier()


def _train(
    options: TrainerOptions, folder: RunFolder, loggers: list[Logger], model: Model, datamodule: DataModule
) -> tuple[Trainer, Supervisor]:
    epoch = batches_per_epoch(datamodule.stream.size, options.batch_size, options.devices * options.num_nodes)
    supervisor = Supervisor(folder, options, epoch)
    trainer = build_trainer(
        options,
        supervisor,
        max_batches=supervisor.max_batches,
        logger=loggers,
        max_epochs=-1,  # the supervisor stops it
        val_check_interval=supervisor.interval,
        check_val_every_n_epoch=None,
    )
    latest = folder.checkpoint("latest") if "latest" in folder.saved_checkpoints() else None
    if latest is not None:
        supervisor.load_state_dict(restore(model, latest)["callbacks"][supervisor.state_key])
    if supervisor.finished(model):
        log.warning("This run has reached its limit or plateau. To train on, raise the limit or trainer.patience.")
    else:
        folder.forget_metrics()  # they are about to be out of date
        trainer.fit(model, datamodule, ckpt_path=latest, weights_only=True)
    return trainer, supervisor


def _finalise(trainer: Trainer, supervisor: Supervisor, model: Model, datamodule: DataModule) -> dict[str, float]:
    """Finalise each kept checkpoint, and validate it on all rows, which sets its threshold. Then test the best."""
    folder = supervisor.folder
    for name in [*(name for name in model.milestones() if name in folder.saved_checkpoints()), "best"]:
        restore(model, folder.checkpoint("latest" if name == "best" and not model.keeps_best else name))
        model.finalise()
        metrics = dict(trainer.validate(model, datamodule, verbose=False)[0])
        supervisor.save(trainer, name)
    if supervisor.options.test:
        metrics |= trainer.test(model, datamodule, verbose=False)[0]
    return metrics
