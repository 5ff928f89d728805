"""Builds Lightning's Trainer and loggers from a configuration."""

import atexit
import gc
import inspect
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch import Trainer, loggers
from lightning.pytorch.callbacks import Callback, Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy

from kgrl.data.storing import save_tensors
from kgrl.errors import UserError, unknown
from kgrl.launch import die_with_first_rank, launcher
from kgrl.runs.config import LoggerOptions, TrainerOptions
from kgrl.runs.progress import Progress
from kgrl.runs.signals import KeepHandler


def choose_accelerator(options: TrainerOptions) -> str:
    cards = torch.cuda.device_count()
    accelerator = ("cuda" if cards else "cpu") if options.accelerator == "auto" else options.accelerator
    if accelerator == "cuda" and options.devices > cards:
        advice = (
            "Each task must see all its node's: use --gpus-per-node"
            if launcher() == "srun"
            else "Try --accelerator cpu"
        )
        raise UserError(f"This needs {options.devices} CUDA card(s), and there are {cards}. {advice}.")
    if options.num_nodes > 1 and not launcher() and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= {*os.environ}:
        raise UserError(
            f"{options.num_nodes} nodes need torchrun, srun, or MASTER_ADDR, MASTER_PORT and NODE_RANK on each. "
            "To use this machine alone, pass --num-nodes 1."
        )
    return accelerator


def choose_precision(options: TrainerOptions) -> Literal["32-true", "bf16-mixed"]:
    if options.precision != "auto":
        return options.precision
    if choose_accelerator(options) == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return "bf16-mixed" if native else "32-true"


def join_devices(options: TrainerOptions) -> torch.device:
    """Start the other ranks, if need be, and give this one's device."""
    with quiet_lightning():
        fabric = Fabric(strategy="ddp" if options.ranks > 1 else "auto", plugins=_cluster(options), **_devices(options))
        fabric.launch()
    return fabric.device


def build_trainer(
    options: TrainerOptions, *callbacks: Callback, max_batches: int | None = None, **more: Any
) -> Trainer:
    return Trainer(
        **_devices(options),
        precision=choose_precision(options),
        # A model may train one of its parts at a time, which leaves the others with no gradient.
        strategy=DDPStrategy(find_unused_parameters=True, gradient_as_bucket_view=True)
        if options.ranks > 1
        else "auto",
        plugins=[_cluster(options), _WholeCheckpoints()],
        default_root_dir=os.devnull,  # in a SLURM job, Lightning would load any hpc_ckpt_*.ckpt that lies there
        use_distributed_sampler=False,  # it pads, and the data modules shard by themselves
        callbacks=[KeepHandler(), *callbacks, *([Progress(max_batches)] if options.progress else [])],
        enable_progress_bar=options.progress,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **more,
    )


def _devices(options: TrainerOptions) -> dict[str, Any]:
    return {"accelerator": choose_accelerator(options), "devices": options.devices, "num_nodes": options.num_nodes}


def _cluster(options: TrainerOptions) -> ClusterEnvironment:
    """Lightning would take any process of a SLURM job for one of srun's ranks, and wait for the others."""
    if options.ranks == 1:
        return _Alone()
    atexit.register(_leave_group)
    if by := launcher():
        return TorchElasticEnvironment() if by == "torchrun" else SLURMEnvironment(auto_requeue=False)
    die_with_first_rank()
    return LightningEnvironment()


def _leave_group() -> None:
    """Lightning does this for NCCL only. A thread of gloo's that outlives Python aborts the process."""
    if torch.distributed.is_initialized() and torch.distributed.get_backend() == "gloo":
        gc.collect()  # DDP holds on to the group
        torch.distributed.destroy_process_group()


class _Alone(LightningEnvironment):
    """For work that one rank does while it belongs to a larger job."""

    def teardown(self) -> None:
        """The usual one deletes WORLD_SIZE, which the job still needs."""


class _WholeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_tensors(checkpoint, Path(path))


def _logger_class(choice: LoggerOptions) -> type[loggers.Logger]:
    if ":" not in choice.name:
        if choice.name not in loggers.__all__:
            raise unknown("logger", choice.name, set(loggers.__all__) - {"Logger"})
        return getattr(loggers, choice.name)
    try:
        found = resolve_name(choice.name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the logger {choice.name}: {error}.") from None
    if not (isinstance(found, type) and issubclass(found, loggers.Logger)):
        raise UserError(f"{choice.name} is not a Lightning logger.")
    return found


def build_loggers(options: TrainerOptions, folder: Path) -> list[loggers.Logger]:
    """CSV, and those configured. Each that takes a `save_dir` writes under the run's `logs`."""
    built: list[loggers.Logger] = [loggers.CSVLogger(folder / "logs", name="csv", flush_logs_every_n_steps=1)]
    for choice in options.loggers:
        kind = _logger_class(choice)
        arguments = {"save_dir": str(folder / "logs")} if "save_dir" in inspect.signature(kind).parameters else {}
        try:
            built.append(kind(**arguments | choice.args))
        except (ImportError, TypeError) as error:
            raise UserError(f"Cannot start the logger {choice.name}: {error}") from None
    return built


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips, and its warnings about things that kgrl has seen to."""
    logs = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        for message in (
            r".*resuming from a checkpoint that ended before the epoch ended",
            r".*smaller than the logging interval",
            r".*LeafSpec",
            r".*in eval mode at the start of training",
            r".*DistributedSampler",
            r".*`srun` command is available",
        ):
            warnings.filterwarnings("ignore", message)
        for log in logs:
            log.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
