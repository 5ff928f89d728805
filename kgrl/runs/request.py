"""From the arguments of `fit` to a configuration. This module imports no torch."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kgrl.errors import UserError
from kgrl.launch import launcher, layout
from kgrl.runs.config import Config, merge, resolve
from kgrl.runs.folder import HEADER, RunFolder
from kgrl.runs.recipes import parse_yaml, read_recipe
from kgrl.runs.sources import source_name

_DATA_KEYWORDS = ("columns", "encoding", "names", "questions", "split_seed", "relations", "types", "avoid", "labels")


def configure(
    recipe: str | Path | None = None,
    *,
    model: str | None = None,
    data: str | Path | Any = None,
    resume: str | Path | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Config:
    """The configuration that `kgrl.fit` would use with these arguments."""
    given = {"model": model, "data": None if data is None else source_name(data), "seed": seed}
    for key, value in keywords.items():
        given[f"{'data' if key in _DATA_KEYWORDS else 'trainer'}.{key}"] = (
            str(value) if isinstance(value, Path) else value
        )
    changes = merge({key: value for key, value in given.items() if value is not None}, settings or {})
    if launcher() and isinstance(trainer := changes.get("trainer", {}), dict):
        changes = merge(changes, {"trainer": layout(trainer.get("devices"), trainer.get("num_nodes"))})
    if resume is None:
        values = read_recipe(recipe) if recipe is not None else {}
        # A run's config.yaml is a recipe too.
        return resolve({key: value for key, value in values.items() if key not in HEADER}, changes)

    if recipe is not None or set(changes) - {"trainer"}:
        raise UserError("A resumed run keeps its model, data and seed. Only trainer options can change.")
    folder = RunFolder(Path(resume))
    folder.require_plugins()
    saved = folder.read_config()
    config = Config.parse(merge(saved.model_dump(mode="json"), changes))
    imported = [logger.name for logger in config.trainer.loggers if ":" in logger.name]
    if imported and "loggers" not in changes.get("trainer", {}):
        raise UserError(f"kgrl imports nothing that a run folder names. Set trainer.loggers again for {imported[0]}.")
    return config


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings as one layer of configuration. A value is read as YAML."""
    layers = []
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as model.hops=3, not {assignment!r}.")
        layers.append({key.strip(): parse_yaml(value, f"--set {key}")})
    return merge(*layers)
