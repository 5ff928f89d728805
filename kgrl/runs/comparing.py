"""`kgrl.compare`: runs grouped by their settings, and scored over their seeds. This module imports no torch."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kgrl.data.storing import DAMAGE
from kgrl.errors import UserError, unknown
from kgrl.runs.folder import RunFolder

_IDLE = {"progress", "loggers", "accelerator"}  # trainer options that do not make another experiment
_PLACES = ("name", "questions", "names", "encoding", "columns", "folder")  # data options that say where, not what


class Score(NamedTuple):
    mean: float
    spread: float | None
    """The sample standard deviation, where there is more than one run."""


@dataclass(frozen=True)
class Group:
    """Runs that differ in their seed alone."""

    settings: Mapping[str, Any]
    """Those in which it differs from another group. None stands for one that it does not have."""
    seeds: Sequence[int]
    scores: Mapping[str, Score]
    """Of the metrics that all its runs have."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "scores": {name: score._asdict() for name, score in self.scores.items()}}


class Comparison(NamedTuple):
    groups: list[Group]
    metrics: list[str]


class _Finished(NamedTuple):
    path: Path
    seed: int
    settings: dict[str, Any]
    metrics: dict[str, float]


def compare(runs: Iterable[str | Path], *, metrics: Sequence[str] = (), mix_splits: bool = False) -> Comparison:
    """Group finished runs by the settings in which they differ. No plugin is needed, and no checkpoint is read.

    Args:
        runs: Their folders.
        metrics: Keys of `metrics.json`. The default is each run's overall test or else validation scores, with the
            controls of the first.
        mix_splits: Allow runs on different data or splits, whose scores are not comparable.
    """
    finished = [_read(path) for path in {Path(run).resolve(): Path(run) for run in runs}.values()]
    if not finished:
        raise UserError("Give at least one run to compare.")
    other = next((run for run in finished if run.settings["split"] != finished[0].settings["split"]), None)
    if other and not mix_splits:
        raise UserError(
            f"{finished[0].path} and {other.path} have different data or splits, so their scores are not comparable. "
            "To list them together anyway, pass --mix-splits."
        )
    alike: dict[str, list[_Finished]] = {}
    for run in finished:
        # One file has many paths, so runs with the same split all go by the first one's.
        first = next(each.settings["data"] for each in finished if each.settings["split"] == run.settings["split"])
        run.settings["data"] |= {key: first[key] for key in _PLACES if key in first}
        alike.setdefault(json.dumps(run.settings, sort_keys=True), []).append(run)

    chosen = _choose_metrics(finished, metrics)
    keys = list(dict.fromkeys(_differences([same[0].settings for same in alike.values()], ())))
    return Comparison([_summarise(same, keys, chosen) for same in alike.values()], chosen)


def _read(path: Path) -> _Finished:
    folder = RunFolder(path)
    config, metrics = folder.read_config(), folder.read_metrics()
    if not metrics:
        raise UserError(f"{path} has not finished. Continue it with: kgrl fit --resume {path}")
    settings = config.model_dump(mode="json", exclude={"seed": True, "trainer": _IDLE})
    settings |= folder.read_origins() | {"split": _fingerprint(path / "data")}
    if rewards := settings["model"].get("rewards"):
        settings["model"]["rewards"] = {name: reward for name, reward in rewards.items() if reward["weight"]}
    return _Finished(path, config.seed, settings, metrics)


def _fingerprint(folder: Path) -> str:
    """A hash of the names, and of the facts and questions in each split."""
    try:
        digest = hashlib.sha256((folder / "names.json").read_bytes())
        with np.load(folder / "splits.npz", allow_pickle=False) as arrays:
            for split in ("train", "valid", "test"):
                digest.update(arrays[split].tobytes() + b"|")
        for file, fields in ((folder / "questions.json", 2), (folder / "choices.json", 3)):
            if file.exists():
                saved = json.loads(file.read_bytes())
                digest.update(
                    repr([[q[:fields] for q in saved[split]] for split in ("train", "valid", "test")]).encode()
                )
    except DAMAGE as error:
        raise UserError(f"{folder} is damaged: {error}") from None
    return digest.hexdigest()[:6]


def _choose_metrics(runs: Sequence[_Finished], wanted: Sequence[str]) -> list[str]:
    known = list(dict.fromkeys(name for run in runs for name in run.metrics))
    for name in wanted:
        if name not in known:
            raise unknown("metric", name, known)
    splits = {"test" if any(name.startswith("test/") for name in run.metrics) else "val" for run in runs}
    overall = [name for name in known if name.rpartition("/")[0] in splits]
    first = re.escape(overall[0].partition("/")[2])
    controls = [
        name for name in known if re.fullmatch(rf"{'' if 'test' in splits else 'val/'}control/[^/]+/{first}", name)
    ]
    return list(wanted) or overall + controls


def _differences(values: Sequence[Any], key: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The keys at which values differ. An option counts only among the models or plugins that have it."""
    sections = [value for value in values if isinstance(value, dict)]
    all_one_kind = len(sections) == len(values) and len({section.get("name") for section in sections}) == 1
    if not all_one_kind and any(value != values[0] for value in values):
        yield key
    for inner in dict.fromkeys(inner for section in sections for inner in section if inner != "name"):
        having = [section for section in sections if inner in section or "name" not in section]
        yield from _differences([section.get(inner) for section in having], (*key, inner))


def _summarise(runs: Sequence[_Finished], keys: Sequence[tuple[str, ...]], metrics: Sequence[str]) -> Group:
    seeds: dict[int, Path] = {}
    for run in runs:
        if (first := seeds.setdefault(run.seed, run.path)) != run.path:
            raise UserError(
                f"{first} and {run.path} have the same settings and seed, which would count twice. Drop one."
            )
    settings = {".".join(key): _setting(runs[0].settings, key) for key in keys}
    columns = {
        name: [run.metrics[name] for run in runs] for name in metrics if all(name in run.metrics for run in runs)
    }
    scores = {
        name: Score(float(np.mean(each)), float(np.std(each, ddof=1)) if len(each) > 1 else None)
        for name, each in columns.items()
    }
    return Group(settings, sorted(seeds), scores)


def _setting(value: Any, key: tuple[str, ...]) -> Any:
    """A model or an encoder goes by its name, and a reward by its weight."""
    for inner in key:
        value = value.get(inner) if isinstance(value, dict) else None
    return value.get("name", value.get("weight", value)) if isinstance(value, dict) else value
