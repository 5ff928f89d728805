"""`kgrl.fit`: prepare, pretrain, train, and finalise."""

import errno
import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from kgrl.data.formats import IN_MEMORY
from kgrl.errors import UserError
from kgrl.extend.choices import prerequisites
from kgrl.launch import is_first_rank, settle_node
from kgrl.runs.folder import RunFolder, claim_free_path, refuse_taken
from kgrl.runs.loading import build_model
from kgrl.runs.pretraining import adopt_earlier_runs, pretrain
from kgrl.runs.request import configure
from kgrl.runs.run import Run
from kgrl.runs.signals import Interrupted, handling, interrupt
from kgrl.runs.sources import load_data
from kgrl.runs.stages import train_and_finalise
from kgrl.runs.trainer import build_loggers, choose_accelerator, quiet_lightning


def fit(
    recipe: str | Path | None = None,
    *,
    model: str | None = None,
    data: str | Path | Any = None,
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
        data: A registered dataset, a file, a folder, or an object that `load_data` takes. The default is `world`.
        out: A new or empty folder for the run. The default is a new one under `runs/`.
        resume: A run to continue from its latest checkpoint.
        seed: Decides the weights and all sampling, but not the split.
        settings: Any option by its dotted key, such as `{"model.hops": 3}`.
        **keywords: Trainer options such as `max_batches` and `devices`, and `columns`, `encoding`, `names`,
            `questions`, `relations`, `types`, `avoid`, `labels` and `split_seed` for the data.
    """
    if out is not None and resume is not None:
        raise UserError("A resumed run stays in its folder. Pass either --out or --resume.")
    config = configure(recipe, model=model, data=data, resume=resume, seed=seed, settings=settings, **keywords)
    with quiet_lightning(), ExitStack() as lock:
        choose_accelerator(config.trainer)
        settle_node(config.trainer.num_nodes)
        if out is not None and is_first_rank():
            refuse_taken(Path(out))
        if resume is None:
            dataset = load_data(
                data if config.data.name == str(IN_MEMORY) and data is not None else config.data.name,
                **config.data.options,
            )
            config = adopt_earlier_runs(config, dataset)
        else:
            dataset = RunFolder(Path(resume)).read_data()
        module = build_model(config, dataset)
        module.prepare()  # a mistake in the data or the model stops here at the latest, with nothing written
        build_loggers(config.trainer, Path())  # and so does one in the loggers, which start only when used

        # Only the first rank writes. The others read the folder only to resume, so they need no shared disk.
        folder = RunFolder(Path(resume or out or (claim_free_path(config) if is_first_rank() else "")))
        if is_first_rank():
            making = folder.creating(config, dataset, module.text_encoders()) if resume is None else folder.locked()
            lock.enter_context(making)
        resuming = resume is not None and folder.can_resume()
        with _resumable(folder.path if resume or out or is_first_rank() else None):
            if resume is not None and is_first_rank():
                folder.write_config(config)
            if not resuming and prerequisites(config.model_options()):
                del module  # its blank encoders may be large
                module = build_model(config, dataset, pretrain(config, dataset))
            folder = train_and_finalise(config, folder, build_loggers(config.trainer, folder.path), module, resuming)
    return Run(folder, config, module.eval())


@contextmanager
def _resumable(path: Path | None) -> Iterator[None]:
    """Say how to go on after a signal or a full disk."""
    advice = "Continue with: kgrl fit --resume " + (shlex.quote(str(path)) if path else "<the first rank's folder>")
    try:
        with handling(interrupt):
            yield
    except Interrupted as stop:
        if is_first_rank() or not stop.on_all_ranks:
            logging.getLogger(__name__).error("Stopped. %s", advice)
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(f"{error.strerror}. The last checkpoint is whole. Make room. {advice}") from None
