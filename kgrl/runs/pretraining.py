"""The graph encoders that a model asks for: trained as runs of their own in the cache, or taken from earlier runs."""

import gc
import hashlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.download import cache_folder
from kgrl.data.scope import Scope
from kgrl.data.storing import lock_cached
from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.extend.choices import EncoderChoice, Pretrained, prerequisites
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph.noise import permutation
from kgrl.launch import is_first_rank
from kgrl.runs.config import Choice, Config, TrainerOptions, merge
from kgrl.runs.folder import RunFolder
from kgrl.runs.loading import build_model, load, restore
from kgrl.runs.stages import train_and_finalise

_TEACHER = "embedding"  # the registered model that trains an encoder
_BATCHES_IN_EPOCH, _BATCH_SIZES = 24, (64, 4096)
_ENTITIES_FOR_EACH = 24  # example of a batch
_EPOCHS, _FACTS = 20, 20_000_000
_NEGATIVES = 64
_STAND_INS = 200

log = logging.getLogger(__name__)


def adopt_earlier_runs(config: Config, data: Dataset) -> Config:
    """Copy in the options of each encoder that comes from a run, so that this run opens without that one."""
    values = config.model.model_dump(mode="json")
    for role, choice in prerequisites(config.model_options()).items():
        if choice.run is not None:
            values[role] = {"run": choice.run} | _earlier(choice.run, data)[0].model_dump(mode="json")
    return config.model_copy(update={"model": Choice.parse(values)})


def pretrain(config: Config, data: Dataset) -> dict[str, GraphEncoder]:
    return {
        role: _cached(choice, config, data) if choice.run is None else _earlier(choice.run, data)[1]
        for role, choice in prerequisites(config.model_options()).items()
    }


def _earlier(path: str, data: Dataset) -> tuple[EncoderChoice, GraphEncoder]:
    run = load(path)
    choice, encoder = getattr(run.config.model_options(), "encoder", None), getattr(run.model, "encoder", None)
    if not isinstance(choice, EncoderChoice) or not isinstance(encoder, GraphEncoder):
        raise UserError(f"{path} has no graph encoder. Train one with: kgrl fit --model {_TEACHER}")
    if (run.data.entities.ids, run.data.relations.ids) != (data.entities.ids, data.relations.ids):
        raise UserError(f"{path} was trained on other entities or relations. Train an encoder on this data.")
    if seen := int(run.data.graph.contains(torch.cat([data.valid.true, data.test.true])).sum()):
        raise UserError(
            f"{path} was trained on {seen:,} of this data's validation and test facts, which would inflate the "
            "scores. Use the same split for both runs."
        )
    return EncoderChoice(name=choice.name, **choice.options), encoder


def _cached(choice: Pretrained, parent: Config, data: Dataset) -> GraphEncoder:
    """Every rank comes here. The first to reach each cache trains, on one device, while the others wait."""
    # No test fact goes into the cache, and a false training fact would teach the encoder nothing.
    true = data.train.true
    data = replace(
        data,
        train=Split(true, torch.ones(len(true), dtype=torch.bool)),
        valid=data.valid if len(data.valid.facts) else _stand_in(true),
        test=data.test.select(torch.arange(0)),
        choices=None,
        scope=Scope(),
        tables=(),
    ).indexed(data.graph.index)
    config = _configure(choice, parent, len(data.train.facts), len(data.entities))
    folder = RunFolder(cache_folder() / "encoders" / f"{choice.name}-{_fingerprint(config, data, choice.name)}")
    with lock_cached(folder.path):
        try:
            if folder.read_metrics():  # they are written last
                return _encoder_of(folder, config, data)
            resuming = load(folder.path, "latest") is not None
        except UserError:  # it is absent or damaged
            shutil.rmtree(folder.path, ignore_errors=True)
            resuming = False
        log.info("Pretraining %s, in %s", choice.name, folder.path)
        with folder.locked() if resuming else folder.creating(config, data):
            train_and_finalise(config, folder, [], build_model(config, data), resuming)
        return _encoder_of(folder, config, data)


def _encoder_of(folder: RunFolder, config: Config, data: Dataset) -> GraphEncoder:
    gc.collect()  # a Trainer is part of a cycle, and holds tables several times the encoder's size
    restore(model := build_model(config, data), folder.saved_checkpoint("best"))
    return model.eval().get_submodule("encoder")  # type: ignore[return-value]


def _stand_in(facts: Tensor) -> Split:
    """Where only questions are held out, the encoder need only fit the graph. So it is validated on training facts,
    and on the same with their tails passed along."""
    true = facts[permutation(len(facts), 0, first=_STAND_INS)]
    false = torch.column_stack([true[:, :2], true[:, 2].roll(1)])
    return Split(torch.cat([true, false]), torch.arange(2 * len(true)) < len(true))


def _configure(choice: Pretrained, parent: Config, facts: int, entities: int) -> Config:
    teacher = registry.find("model", _TEACHER)
    options = teacher.options.parse({"encoder": {"name": choice.name} | choice.options, "negatives": _NEGATIVES})
    # Each step updates every entity's vector, so a large graph needs large batches.
    size = max(min(facts // _BATCHES_IN_EPOCH, _BATCH_SIZES[1]), _BATCH_SIZES[0], entities // _ENTITIES_FOR_EACH)
    trainer = {
        "batch_size": 2 ** size.bit_length() // 2,
        "max_epochs": choice.epochs or min(_EPOCHS, max(round(_FACTS / facts), 1)),
        "validate_rows": 1000,
        "test": False,
        "accelerator": parent.trainer.accelerator,
        "progress": parent.trainer.progress and is_first_rank(),
    }
    return Config(
        seed=choice.seed,
        model=Choice(name=_TEACHER, **options.model_dump(mode="json")),
        data=Choice(name=Path(parent.data.name).name),
        trainer=TrainerOptions.parse(merge(teacher.trainer, trainer)),
    )


def _fingerprint(config: Config, data: Dataset, encoder: str) -> str:
    """A hash of all that decides the weights: the facts, the options, the versions and the encoder's own code."""
    options = config.model_dump_json(exclude={"data": True, "trainer": {"accelerator", "progress"}})
    with registry.recording() as used:
        config.model_options()
    about = options, sorted(used.items()), len(data.entities), len(data.relations), data.tasks
    digest = hashlib.sha256(repr(about).encode())
    digest.update(registry.find("encoder", encoder).code().encode())
    for tensor in (*data.train, *data.valid):
        digest.update(tensor.contiguous().numpy().data)
        digest.update(b"|")
    return digest.hexdigest()[:20]
