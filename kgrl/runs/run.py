"""A trained run, opened for testing and answering."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from kgrl.data.dataset import Dataset
from kgrl.data.files import read_fact_table
from kgrl.data.options import FileOptions
from kgrl.errors import UserError
from kgrl.evidence import Unanswered, Verdict
from kgrl.extend import registry
from kgrl.models.base import Model
from kgrl.models.checking import FactChecker
from kgrl.runs.config import Config, TrainerOptions
from kgrl.runs.folder import RunFolder
from kgrl.runs.trainer import build_trainer, quiet_lightning


def load(path: str | Path, checkpoint: str = "best") -> "Run":
    """Open a run folder, on the CPU. Nothing in it is executed."""
    folder = RunFolder(Path(path))
    config = folder.read_config()
    model = build_model(config, folder.read_data())
    restore(model, folder.saved_checkpoint(checkpoint))
    return Run(folder, config, model.eval())


def build_model(config: Config, data: Dataset) -> Model:
    plugin = registry.find("model", config.model.name)
    return plugin.load()(data, plugin.options.parse(config.model.options, "model"))


def restore(model: Model, path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
    except (UnpicklingError, RuntimeError, OSError, EOFError, KeyError) as error:
        raise UserError(f"{path} is damaged, or does not belong with this run's config.yaml.") from error
    return checkpoint


class Run:
    def __init__(self, folder: RunFolder, config: Config, model: Model) -> None:
        self.path = folder.path
        self.config = config
        self.model = model
        self.data = model.data
        self.metrics = folder.read_metrics()
        """What `fit` measured, as in `metrics.json`."""

    def test(self, *, accelerator: str = "auto", devices: int = 1) -> dict[str, float]:
        """Score the test split, and the controls that use no evidence. The folder is not changed."""
        options = TrainerOptions.parse(
            {"accelerator": accelerator, "devices": devices, "progress": self.config.trainer.progress}
        )
        with quiet_lightning():
            trainer = build_trainer(options, logger=False)
            return dict(trainer.test(self.model, self.model.data_module(self.data), verbose=False)[0])

    def check(self, head: str, relation: str, tail: str) -> Verdict:
        """Judge a fact, given by ids or labels."""
        return self._check([self.data.number(head, relation, tail)])[0]

    def check_many(self, facts: Iterable[Sequence[str]]) -> list[Verdict | Unanswered]:
        """One answer for each (head, relation, tail), in order. An unknown name does not stop the others."""
        rows: list[tuple[int, ...] | Unanswered] = []
        for fact in facts:
            try:
                rows.append(self.data.number(*fact))
            except UserError as error:
                head, relation, tail, *_ = *map(str, fact), "", "", ""
                rows.append(Unanswered(head, relation, tail, str(error)))
        verdicts = iter(self._check([row for row in rows if not isinstance(row, Unanswered)]))
        return [row if isinstance(row, Unanswered) else next(verdicts) for row in rows]

    def check_file(
        self, path: str | Path, *, columns: Sequence[str] | None = None, encoding: str = "utf-8"
    ) -> list[Verdict | Unanswered]:
        """Judge each row of a TSV or CSV file."""
        columns = FileOptions.parse({"columns": columns}).columns
        table = read_fact_table(Path(path), columns, encoding, gaps=True).columns
        return self.check_many(zip(table["head"], table["relation"], table["tail"], strict=True))

    def _check(self, facts: list[tuple[int, ...]]) -> list[Verdict]:
        if not isinstance(self.model, FactChecker):
            raise UserError(f"The model {self.config.model.name!r} does not check facts.")
        return self.model.check(torch.tensor(facts), self.data.answer_graph) if facts else []
