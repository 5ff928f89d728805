"""Results, on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_text(text: Any) -> None:
    from rich.console import Console

    Console(soft_wrap=True, markup=False, highlight=False, emoji=False).print(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from kgrl.evidence.terminal import printable

    table = Table(*(Column(Text(title), overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console().print(table)


def print_metrics(metrics: Mapping[str, float]) -> None:
    """A row for each split and each control, and a column for each metric."""
    rows: dict[str, dict[str, str]] = {}
    for key, value in metrics.items():
        group, _, metric = key.rpartition("/")
        if group != "train":
            rows.setdefault(group, {})[metric] = f"{value:.3f}"
    if "test" in rows:  # the controls of the validation split would only crowd it
        rows = {group: row for group, row in rows.items() if not group.startswith("val/")}
    columns = list(dict.fromkeys(metric for row in rows.values() for metric in row))
    print_table(["", *columns], ([group, *(row.get(name, "") for name in columns)] for group, row in rows.items()))
