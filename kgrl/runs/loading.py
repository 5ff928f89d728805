"""Opens a run folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from kgrl.data.dataset import Dataset
from kgrl.data.options import FileOptions
from kgrl.data.storing import load_tensors
from kgrl.data.updating import read_newer
from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.extend.choices import prerequisites
from kgrl.extend.encoders import GraphEncoder, build_graph_encoder
from kgrl.models.base import Model
from kgrl.runs.config import Config
from kgrl.runs.folder import RunFolder
from kgrl.runs.run import Run


def load(path: str | Path, checkpoint: str = "best", *, graph: str | Path | Any = None) -> Run:
    """Open a run folder, on the CPU. Nothing in it is executed.

    With `graph`, a file or an object that `load_data` takes, the run answers from those facts in place of its own.
    """
    folder = RunFolder(Path(path))
    folder.require_plugins()
    config = folder.read_config()
    with torch.random.fork_rng(devices=()):  # opening a run must not reseed the caller
        model = build_model(config, folder.read_data())
    restore(model, folder.saved_checkpoint(checkpoint))
    if graph is not None:
        options = {key: value for key, value in config.data.options.items() if key in FileOptions.model_fields}
        source = Path(graph).expanduser() if isinstance(graph, str | os.PathLike) else graph
        model.adopt(*read_newer(source, model.data, FileOptions.parse(options)))
    return Run(folder, config, model.eval(), own_graph=graph is None)


def build_model(config: Config, data: Dataset, encoders: Mapping[str, GraphEncoder] | None = None) -> Model:
    """With no trained `encoders`, the model gets blank ones for a checkpoint to fill."""
    options = config.model_options()
    encoders = encoders or {role: build_graph_encoder(choice, data) for role, choice in prerequisites(options).items()}
    torch.default_generator.manual_seed(config.seed)
    return registry.find("model", config.model.name).load()(data, options, **encoders)


def restore(model: Model, path: Path, checkpoint: dict[str, Any] | None = None) -> dict[str, Any]:
    """Load the `checkpoint`, or else read it from its `path`."""
    checkpoint = checkpoint or load_tensors(path)
    try:
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
    except (RuntimeError, KeyError, TypeError, IndexError) as error:
        raise UserError(f"{path} is damaged, or does not belong with this run's config.yaml.") from error
    return checkpoint
