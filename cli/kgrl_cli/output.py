"""Results, on standard output."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from kgrl.launch import is_first_rank


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_text(text: Any) -> None:
    from rich.console import Console

    Console(soft_wrap=True, markup=False, highlight=False, emoji=False).print(text)


def print_answers(answers: Iterable[Any], as_json: bool) -> None:
    from kgrl.evidence.terminal import render

    for number, answer in enumerate(answers if is_first_rank() else ()):
        if as_json:
            print_json(answer.to_json())
        else:
            print("\n" if number else "", end="")
            print_text(render(answer))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from kgrl.evidence.terminal import printable

    table = Table(*(Column(Text(title), overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console().print(table)


def print_metrics(metrics: Mapping[str, float], note: str = "") -> None:
    """A column for each split and each control, and a row for each metric of each group of examples."""
    columns: dict[str, dict[str, str]] = {}
    tested = any(key.startswith("test/") for key in metrics)
    for key, value in metrics.items():
        # The controls of the validation split would only crowd those of the test.
        if not key.startswith(("train/", "val/control/") if tested else "train/"):
            column, row = re.findall(r"^((?:val/)?control/[^/]+|[^/]+)/(.+)", key)[0]
            columns.setdefault(column, {})[row] = f"{value:.3f}"
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    print_table(["", *columns], ([row, *(column.get(row, "") for column in columns.values())] for row in rows))
    if note:
        print_note(note)


def print_note(note: str, file: TextIO | None = None) -> None:
    from kgrl.evidence.terminal import printable

    print(printable(note), file=file)
