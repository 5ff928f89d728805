"""Results, on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_text(text: Any) -> None:
    from rich.console import Console

    Console(soft_wrap=True, markup=False, highlight=False, emoji=False).print(text)


def print_answers(answers: Iterable[Any], as_json: bool) -> None:
    from kgrl.evidence.terminal import render

    for number, answer in enumerate(answers):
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


def print_metrics(metrics: Mapping[str, float]) -> None:
    """A column for each split and each control, and a row for each metric."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in metrics.items():
        group, _, metric = key.rpartition("/")
        if group != "train":
            groups.setdefault(group, {})[metric] = f"{value:.3f}"
    if "test" in groups:  # the controls of the validation split would only crowd it
        groups = {name: group for name, group in groups.items() if not name.startswith("val/")}
    names = dict.fromkeys(metric for group in groups.values() for metric in group)
    print_table(["", *groups], ([name, *(group.get(name, "") for group in groups.values())] for name in names))
