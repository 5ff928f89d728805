"""`kgrl report`: a run's scores, curves, calibration and sample answers, on one page."""

import csv
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from kgrl.errors import UserError
from kgrl.evidence.drawing import Chart
from kgrl.evidence.pages import write_page
from kgrl.graph.difficulty import Difficulty
from kgrl.graph.noise import permutation
from kgrl.models.answering import QuestionAnswerer
from kgrl.models.checking import FactChecker
from kgrl.models.choosing import Chooser
from kgrl.runs.tabulating import metric_rows

if TYPE_CHECKING:
    from kgrl.runs.run import Run

_ROWS, _SAMPLES, _BINS = 5000, 3, 10


class Trial(NamedTuple):
    """How some held-out rows fared."""

    probability: Tensor
    happened: Tensor  # what it was the probability of
    right: Tensor
    groups: list[list[str]]
    sample: Callable[[int], tuple[Any, str]]  # a row's answer, and a remark on it


@torch.no_grad()
def write_report(run: "Run", path: Path) -> Path:
    if not run.metrics:
        raise UserError(f"{run.path} has not finished. Continue it with: kgrl fit --resume {run.path}")
    split = "test" if any(name.startswith("test/") for name in run.metrics) else "valid"  # while tuning, no peeking
    model = run.model
    trial = _try_facts(model, split) if isinstance(model, FactChecker) else _try_questions(run, split)
    bins = (trial.probability * _BINS).long().clamp(max=_BINS - 1)
    filled = [bins == number for number in bins.unique()]
    points = [(float(trial.probability[rows].mean()), float(trial.happened[rows].float().mean())) for rows in filled]
    error = sum(
        abs(said - seen) * float(rows.float().mean()) for (said, seen), rows in zip(points, filled, strict=True)
    )
    sizes = f"{len(run.data.entities):,} entities and {len(run.data.relations):,} relations"
    return write_page(
        path,
        "report",
        title=f"{run.config.model.name} on {Path(run.config.data.name).name}",
        about=f"{sizes}. Trained for {run.metrics['train/batches']:,} batches, with seed {run.config.seed}.",
        scores=metric_rows(run.metrics),
        note=run.note,
        curves=_curves(run.path, model.monitor, run.metrics["train/batches"]),
        calibration=Chart.of("Share true", {"seen": points, "ideal": [(0, 0), (1, 1)]}, "probability"),
        count=f"{len(bins):,}",
        split="test" if split == "test" else "validation",
        error=error,
        groups=trial.groups,
        samples={
            heading: [trial.sample(row) for row in (trial.right == right).nonzero()[:_SAMPLES, 0].tolist()]
            for heading, right in (("Some right answers", True), ("Some wrong answers", False))
        },
    )


def _try_facts(model: FactChecker, split: str) -> Trial:
    data, graph = model.data, model.graph.to(model.device)
    rows = data.splits[split].select(model.learnt(data.splits[split].facts[:, 1]))
    facts, labels = rows.select(permutation(len(rows.facts), 0, first=_ROWS))
    odds = model.log_odds(facts, graph)
    right, ease = (odds > 0) == labels, Difficulty.of(data.graph).factor
    groups = [["relation", "rows", "accuracy", "ease"]]
    for relation in sorted(facts[:, 1].unique().tolist(), key=lambda each: -int((facts[:, 1] == each).sum())):
        own = right[facts[:, 1] == relation].float()
        groups.append([data.relations.label(relation), f"{len(own):,}", f"{own.mean():.3f}", f"{ease[relation]:.2f}"])

    def sample(row: int) -> tuple[Any, str]:
        return model.check(facts[row : row + 1], graph)[0], f"· it is {'true' if labels[row] else 'listed as false'}"

    return Trial(odds.sigmoid(), labels, right, groups, sample)


def _try_questions(run: "Run", split: str) -> Trial:
    model, names = run.model, run.data.entities
    if isinstance(model, Chooser):
        listed = getattr(model.choices, split)
        asked = [listed[row] for row in permutation(len(listed), 0, first=_ROWS).tolist()]
        replies, truths = (
            run.ask_many(asked),
            [{each.choices[each.answer]: each.choices[each.answer]} for each in asked],
        )
    elif isinstance(model, QuestionAnswerer):
        listed = getattr(model.questions, split)
        asked = [listed[row] for row in permutation(len(listed), 0, first=_ROWS).tolist()]
        replies = run.ask_many(each.text for each in asked)
        truths = [{names.ids[answer]: names.label(answer) for answer in each.answers} for each in asked]
    else:
        raise UserError(f"The model {run.config.model.name!r} gives no answers to report on.")
    best: list[Any] = [next(iter(reply.answers), None) for reply in replies]
    right = torch.tensor([bool(each and each.answer in truth) for each, truth in zip(best, truths, strict=True)])
    # A question goes under the relations of its answer's first path.
    routes = [
        " ".join(s.relation_label for s in each.evidence[0].path) if each and each.evidence else "none" for each in best
    ]
    groups = [["path", "rows", "accuracy"]]
    for route, count in Counter(routes).most_common(_BINS * 2):
        groups.append([route, f"{count:,}", f"{right[[each == route for each in routes]].float().mean():.3f}"])

    def sample(row: int) -> tuple[Any, str]:
        return replies[row], f"Expected: {', '.join([*truths[row].values()][:_BINS])}."

    return Trial(torch.tensor([each.probability if each else 0.0 for each in best]), right, right, groups, sample)


def _curves(folder: Path, monitor: str, batches: float) -> list[Chart]:
    """From the logs of all starts, up to the final validations. A later start overrules an earlier one."""
    points: dict[str, dict[float, float]] = {monitor: {}}
    for file in sorted(folder.glob("logs/csv/*/metrics.csv"), key=lambda file: (len(str(file)), file)):
        latest: dict[str, float] = {}
        for row in csv.DictReader(file.read_text("utf-8").splitlines()):
            with suppress(ValueError, TypeError):  # a crash may have cut a line short
                for name, value in row.items():
                    wanted = value and (name == monitor or str(name).startswith("train/")) and isfinite(float(value))
                    if wanted and latest.get(name, -1) < float(row["step"]) < batches:
                        latest[name] = float(row["step"])
                        points.setdefault(name, {})[latest[name] + 1] = float(value)
    return [Chart.of(name, {name: sorted(line.items())}, "batches") for name, line in points.items() if len(line) > 1]
