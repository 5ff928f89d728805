"""`kgrl.fit`: prepare, pretrain, train, and finalise."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from kgrl.errors import UserError
from kgrl.models.base import Model
from kgrl.runs import launch
from kgrl.runs.config import Config
from kgrl.runs.folder import RunFolder, free_path, refuse_taken
from kgrl.runs.pretraining import adopt_earlier_runs, pretrain
from kgrl.runs.request import configure
from kgrl.runs.run import Run, build_model
from kgrl.runs.sources import load_data
from kgrl.runs.stages import train_and_finalise
from kgrl.runs.trainer import build_loggers, choose_accelerator, quiet_lightning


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
        **keywords: Trainer options such as `max_batches` and `devices`, and `columns`, `encoding`, `names`,
            `questions` and `split_seed` for the data.
    """
    if out is not None and resume is not None:
        raise UserError("A resumed run stays in its folder. Pass either --out or --resume.")
    config = configure(recipe, model=model, data=data, resume=resume, seed=seed, settings=settings, **keywords)
    with quiet_lightning():
        choose_accelerator(config.trainer)
        if out is not None and launch.is_first_rank():
            refuse_taken(Path(out))
        if resume is None:
            dataset = load_data(config.data.name, **config.data.options)
            config = adopt_earlier_runs(config, dataset)
        else:
            dataset = RunFolder(Path(resume)).read_data()
        module = build_model(config, dataset)
        module.prepare()  # a mistake in the data or the model stops here at the latest, with nothing written
        folder, loggers = _open_folder(config, module, out, resume)
        if "latest" not in folder.saved_checkpoints() and (encoders := pretrain(config, dataset)):
            module = build_model(config, dataset, encoders)
        train_and_finalise(config, folder, loggers, module)
    return Run(folder, config, module.eval())


def _open_folder(
    config: Config, model: Model, out: str | Path | None, resume: str | Path | None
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
        folder = RunFolder.create(path, config, model.data, model.text_encoders())
    launch.hand_on(folder.path)
    return folder, loggers
