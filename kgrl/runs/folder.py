"""The run folder, which is complete in itself and can be moved."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from kgrl.data.storing import DAMAGE, writing_whole
from kgrl.errors import UserError, unknown
from kgrl.extend import registry
from kgrl.launch import is_first_rank
from kgrl.runs.config import Config
from kgrl.runs.recipes import read_yaml

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset
    from kgrl.extend.encoders import TextEncoder

FORMAT = 1
HEADER = ("format", "versions", "plugins", "code")
"""The keys of `config.yaml` that describe the run, and are not options."""
_LOCK, _UNFINISHED = ".kgrl-lock", ".kgrl-unfinished"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other fits out. The system frees the lock when a process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another fit is writing to {self.path}. Wait for it to end, or stop it.") from None
        except OSError as error:
            raise UserError(f"Cannot write the run to {self.path}: {error.strerror}.") from None
        with lock:
            yield

    @contextmanager
    def creating(self, config: Config, data: "Dataset", encoders: Iterable["TextEncoder"] = ()) -> Iterator[None]:
        """Make the folder, and hold its lock. It is a run once `config.yaml` is there."""
        with self.locked():
            refuse_taken(self.path)
            try:
                (self.path / _UNFINISHED).touch()
                shutil.rmtree(self.path / "data", ignore_errors=True)
                self.checkpoint("best").parent.mkdir(exist_ok=True)
                data.save(self.path / "data")
                for encoder in encoders:
                    encoder.keep(self.path / "data")
                self.write_config(config)
                (self.path / _UNFINISHED).unlink()
            except OSError as error:
                raise UserError(f"Cannot write the run to {self.path}: {error.strerror}.") from None
            yield

    def read_data(self) -> "Dataset":
        from kgrl.data.dataset import Dataset

        try:
            return Dataset.load(self.path / "data")
        except DAMAGE as error:
            raise UserError(f"{self.path / 'data'} is damaged: {error}") from None

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.ckpt"

    def saved_checkpoints(self) -> list[str]:
        return sorted(file.stem for file in self.checkpoint("best").parent.glob("*.ckpt"))

    def can_resume(self) -> bool:
        """Whether there is a latest checkpoint. Otherwise training starts again, which must not replace a result."""
        if not (found := self.checkpoint("latest").exists()) and (self.path / "metrics.json").exists():
            raise UserError(f"{self.path} has lost its latest checkpoint, so it opens but cannot train on.")
        return found

    def saved_checkpoint(self, name: str) -> Path:
        saved = self.saved_checkpoints()
        if not saved or (name == "best" and name not in saved):
            raise UserError(
                f"{self.path} has no {name} checkpoint yet. Continue it with: kgrl fit --resume {self.path}"
            )
        if name not in saved:
            raise unknown("checkpoint", name, saved)
        return self.checkpoint(name)

    def read_config(self) -> Config:
        values = {key: value for key, value in self._read_yaml().items() if key not in HEADER}
        try:
            return Config.parse(values)
        except UserError as error:
            raise UserError(f"{self.path / 'config.yaml'} is damaged. {error}") from None

    def read_origins(self) -> dict[str, Any]:
        """The versions that made the run, and a hash of the code of each plugin that is not built in."""
        values = self._read_yaml()
        return {key: values.get(key, {}) for key in ("versions", "code")}

    def require_plugins(self) -> None:
        """Say which plugins are missing, and where they came from. The run's dataset is not needed."""
        values = self._read_yaml()
        try:
            needed = [(*key.split("/", 1), source) for key, source in values.get("plugins", {}).items()]
            missing = [
                f"{self.path} needs the {kind} {name!r}, which came from {source}. "
                + (f"Pass --plugin {source}." if source.endswith(".py") else f"Install {source}.")
                for kind, name, source in needed
                if name not in registry.offers(kind)
            ]
        except (*DAMAGE, AttributeError):
            raise UserError(f"{self.path / 'config.yaml'} is damaged: its list of plugins cannot be read.") from None
        if missing:
            raise UserError("\n".join(missing))

    def write_config(self, config: Config) -> None:
        with registry.recording() as used:
            config.model_options()
            needed = {f"{kind}/{name}": source.name for (kind, name), source in used.items()}
            code = {
                f"{kind}/{name}": registry.find(kind, name).code()
                for (kind, name), source in used.items()
                if source.name != "kgrl"
            }
            if config.data.name in registry.available("dataset"):
                registry.find("dataset", config.data.name)
        if (self.path / "config.yaml").exists() and self.read_origins()["code"] != code:
            logging.getLogger(__name__).warning("The code of a plugin has changed since this run began.")
        versions = {"kgrl": version("kgrl")} | {name: number for name, number in used.values() if number}
        self._write("config.yaml", config.to_yaml(format=FORMAT, versions=versions, plugins=needed, code=code))

    def forget_metrics(self) -> None:
        (self.path / "metrics.json").unlink(missing_ok=True)

    def read_metrics(self) -> dict[str, float]:
        file = self.path / "metrics.json"
        try:
            return {**json.loads(file.read_text(encoding="utf-8"))} if file.exists() else {}
        except DAMAGE as error:
            raise UserError(f"{file} is damaged: {error}") from None

    def write_metrics(self, metrics: Mapping[str, float]) -> None:
        self._write("metrics.json", json.dumps(metrics, indent=2) + "\n")

    def _read_yaml(self) -> dict[str, Any]:
        file = self.path / "config.yaml"
        if not file.is_file():
            advice = "`kgrl fit` makes one" if is_first_rank() else "Each node needs the folder, or a copy of it"
            raise UserError(f"{self.path} is not a run: it holds no config.yaml. {advice}.")
        values = read_yaml(file)
        if not isinstance(found := values.get("format"), int):
            raise UserError(f"{file} is damaged: it has no format.")
        if found != FORMAT:
            raise UserError(f"{file} is in run format {found}, and this kgrl reads format {FORMAT}. Upgrade kgrl.")
        return values

    def _write(self, name: str, text: str) -> None:
        with writing_whole(self.path / name) as file:
            file.write(text.encode())


def claim_free_path(config: Config) -> Path:
    """Make the first of `runs/<model>-<data>`, `...-2` and so on that does not exist."""
    name = re.sub(r"[^\w.-]+", "-", f"{config.model.name}-{Path(config.data.name).stem.strip('()')}")
    for number in count(1):
        path = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
            break
        except OSError as error:
            if not os.path.lexists(path):
                raise UserError(f"Cannot write the run to {path}: {error.strerror}. Pass --out.") from None
    return path


def refuse_taken(out: Path) -> None:
    """A folder is free if it is empty, or if a fit died while it was making it."""
    if (out / "config.yaml").exists():
        raise UserError(f"{out} already exists. Choose another --out, or continue that run with --resume {out}.")
    held = {file.name for file in out.iterdir()} - {_LOCK} if out.is_dir() else out.exists() and {out.name}
    if held and _UNFINISHED not in held:
        raise UserError(f"{out} already exists. Choose another --out.")
