"""`kgrl.fit`: prepare, train, and finalise."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger

from kgrl.data.dataset import Dataset
from kgrl.data.module import FactDataModule
from kgrl.data.sharding import batches_per_epoch
from kgrl.errors import UserError
from kgrl.models.base import Model
from kgrl.runs import launch
from kgrl.runs.callbacks import Supervisor
from kgrl.runs.config import Config, TrainerOptions
from kgrl.runs.folder import RunFolder, free_path, refuse_taken
from kgrl.runs.request import configure
from kgrl.runs.run import Run, build_model, restore
from kgrl.runs.sources import load_data
from kgrl.runs.trainer import build_loggers, build_trainer, choose_accelerator, quiet_lightning

log = logging.getLogger(__name__)


def fit(
    recipe: str | Path | None = None,
    *,
    model: str | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Train a model, and return its run with the best checkpoint loaded.

    Args:
        recipe: A shipped recipe's name, or a YAML file. The other arguments override it.
        model: A registered model. The default is `debate`.
        data: A registered dataset, a file or a folder. The default is `world`.
        out: A new or empty folder for the run. The default is a new one under `runs/`.
        resume: A run to continue from its latest checkpoint.
        seed: Decides the weights and all sampling, but not the split.
        settings: Any option by its dotted key, such as `{"model.hops": 3}`.
        **keywords: Trainer options such as `max_batches` and `devices`, and `columns`, `encoding`, `names`
            and `split_seed` for the data.
    """
    if out is not None and resume is not None:
        raise UserError("A resumed run stays in its folder. Pass either --out or --resume.")
    config = configure(recipe, model=model, data=data, resume=resume, seed=seed, settings=settings, **keywords)
    with quiet_lightning():
        module = _prepare(config, out, resume)
        folder, loggers = _open_folder(config, module.data, out, resume)
        options = config.trainer
        datamodule = module.data_module(module.data, options.batch_size, config.seed, options.validate_rows)
        trainer, supervisor = _train(options, folder, loggers, module, datamodule)
        metrics = {"train/batches": module.batches, "train/seconds": round(supervisor.record.seconds, 2)}
        metrics = _finalise(trainer, supervisor, module, datamodule) | metrics
    if trainer.is_global_zero:
        folder.write_metrics(metrics)
    trainer.strategy.barrier()
    return Run(folder, config, module.eval())


def _prepare(config: Config, out: str | Path | None, resume: str | Path | None) -> Model:
    """Read the data and build the model. A mistake in either stops the fit before anything is written."""
    choose_accelerator(config.trainer)
    if out is not None and launch.is_first_rank():
        refuse_taken(Path(out))
    data = RunFolder(Path(resume)).read_data() if resume else load_data(config.data.name, **config.data.options)
    torch.manual_seed(config.seed)
    return build_model(config, data)


def _open_folder(
    config: Config, data: Dataset, out: str | Path | None, resume: str | Path | None
) -> tuple[RunFolder, list[Logger]]:
    if not launch.is_first_rank():
        folder = RunFolder(launch.handed_on(resume or out))
        return folder, build_loggers(config.trainer, folder.path)
    if resume is not None:
        folder = RunFolder(Path(resume))
        loggers = build_loggers(config.trainer, folder.path)
        folder.write_config(config)
    else:
        path = free_path(config) if out is None else Path(out)
        loggers = build_loggers(config.trainer, path)
        folder = RunFolder.create(path, config, data)
    launch.hand_on(folder.path)
    return folder, loggers


def _train(
    options: TrainerOptions, folder: RunFolder, loggers: list[Logger], model: Model, datamodule: FactDataModule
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
        trainer.fit(model, datamodule, ckpt_path=latest, weights_only=True)
    return trainer, supervisor


def _finalise(trainer: Trainer, supervisor: Supervisor, model: Model, datamodule: FactDataModule) -> dict[str, float]:
    """Validate each kept checkpoint on all rows, which sets its threshold. Then test the best."""
    folder = supervisor.folder
    for name in [*(name for name in model.milestones() if name in folder.saved_checkpoints()), "best"]:
        restore(model, folder.checkpoint(name))
        metrics = dict(trainer.validate(model, datamodule, verbose=False)[0])
        supervisor.save(trainer, name)
    if supervisor.options.test:
        metrics |= trainer.test(model, datamodule, verbose=False)[0]
    return metrics
