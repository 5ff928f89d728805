"""The run folder, which is complete in itself and can be moved."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

from kgrl.errors import UserError, unknown
from kgrl.extend import registry
from kgrl.runs.config import Config
from kgrl.runs.recipes import read_yaml

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset
    from kgrl.extend.encoders import TextEncoder

FORMAT = 1
HEADER = ("format", "versions", "plugins", "code")
"""The keys of `config.yaml` that describe the run, and are not options."""
DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, path: Path, config: Config, data: "Dataset", encoders: Iterable["TextEncoder"] = ()) -> Self:
        refuse_taken(path)
        folder = cls(path)
        try:
            folder.checkpoint("best").parent.mkdir(parents=True)  # fails if another fit has just taken the folder
            data.save(path / "data")
            for encoder in encoders:
                encoder.keep(path / "data")
        except OSError as error:
            raise UserError(f"Cannot write the run to {path}: {error.strerror}.") from None
        folder.write_config(config)
        return folder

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
        return Config.parse({key: value for key, value in self._read_yaml().items() if key not in HEADER})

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
            return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        except DAMAGE as error:
            raise UserError(f"{file} is damaged: {error}") from None

    def write_metrics(self, metrics: Mapping[str, float]) -> None:
        self._write("metrics.json", json.dumps(metrics, indent=2) + "\n")

    def _read_yaml(self) -> dict[str, Any]:
        file = self.path / "config.yaml"
        if not file.is_file():
            raise UserError(f"{self.path} is not a run: it holds no config.yaml. `kgrl fit` makes one.")
        values = read_yaml(file)
        if (found := values.get("format")) != FORMAT:
            raise UserError(f"{file} is in run format {found}, and this kgrl reads format {FORMAT}. Upgrade kgrl.")
        return values

    def _write(self, name: str, text: str) -> None:
        write_whole(self.path / name, lambda path: path.write_text(text, encoding="utf-8"))


def free_path(config: Config) -> Path:
    """The first of `runs/<model>-<data>`, `...-2` and so on that does not exist."""
    name = re.sub(r"[^\w.-]+", "-", f"{config.model.name}-{Path(config.data.name).stem}")
    return next(path for n in count(1) if not (path := Path("runs", name if n == 1 else f"{name}-{n}")).exists())


def refuse_taken(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        resume = f", or continue that run with --resume {out}" if (out / "config.yaml").exists() else ""
        raise UserError(f"{out} already exists. Choose another --out{resume}.")


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Replace a file in one step, so that a crash leaves the old one or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    write(partial)
    partial.replace(path)
