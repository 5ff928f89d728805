"""A run's metrics as rows, and a comparison as rows, CSV and LaTeX."""

import json
import re
from collections.abc import Mapping
from typing import Any

from kgrl.evidence.sheets import to_csv
from kgrl.evidence.terminal import printable
from kgrl.runs.comparing import Comparison, Score

_LATEX = {ord(c): f"\\{c}" for c in "#$%&_{}"} | {
    ord(c): f"\\text{name}{{}}"
    for c, name in zip("\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True)
}
_LATEX |= {ord("±"): r"$\pm$", ord("["): "{[}", ord("*"): "{*}"}  # after a line break, the last two would be options


def metric_rows(metrics: Mapping[str, float]) -> list[list[str]]:
    """A column for each split and each control, and a row for each metric of each group of examples."""
    columns: dict[str, dict[str, str]] = {}
    tested = any(key.startswith("test/") for key in metrics)
    for key, value in metrics.items():
        # The controls of the validation split would only crowd those of the test.
        if not key.startswith(("train/", "val/control/") if tested else "train/"):
            column, row = re.findall(r"^((?:val/)?control/[^/]+|[^/]+)/(.+)", key)[0]
            columns.setdefault(column, {})[row] = f"{value:.3f}"
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    return [["", *columns], *([row, *(column.get(row, "") for column in columns.values())] for row in rows)]


def as_rows(comparison: Comparison) -> list[list[str]]:
    """A header, and then a row for each group."""
    groups, metrics = comparison
    return [
        [*groups[0].settings, "runs", *metrics],
        *(
            [
                *map(_setting, group.settings.values()),
                str(len(group.seeds)),
                *(_score(group.scores.get(m)) for m in metrics),
            ]
            for group in groups
        ),
    ]


def as_csv(comparison: Comparison) -> str:
    """With unrounded numbers, and a column for each spread."""
    groups, metrics = comparison
    rows: list[list[Any]] = [[*groups[0].settings, "runs", *(f"{m}{end}" for m in metrics for end in ("", " spread"))]]
    for group in groups:
        settings = (
            value if isinstance(value, float | int) else _setting(value, "") for value in group.settings.values()
        )
        rows.append([*settings, len(group.seeds), *(x for m in metrics for x in group.scores.get(m, (None, None)))])
    return to_csv(rows)


def as_latex(comparison: Comparison) -> str:
    """A tabular, with the rules of the booktabs package."""
    header, *rows = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in as_rows(comparison))
    columns = "l" * len(comparison.groups[0].settings) + "r" * (1 + len(comparison.metrics))
    lines = (
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    )
    return "\n".join(lines) + "\n"


def _setting(value: Any, absent: str = "-") -> str:
    return absent if value is None else printable(value) if isinstance(value, str) else json.dumps(value)


def _score(score: Score | None) -> str:
    return "-" if score is None else f"{score.mean:.3f}" + ("" if score.spread is None else f" ± {score.spread:.3f}")
