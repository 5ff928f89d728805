"""Results, on standard output."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from kgrl.errors import UserError
from kgrl.launch import is_first_rank


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_text(text: Any) -> None:
    from rich.console import Console

    Console(soft_wrap=True, markup=False, highlight=False, emoji=False).print(text)


@dataclass(frozen=True)
class Output:
    """The form in which answers are wanted. A page comes on top of any other."""

    json: bool = False
    csv: bool = False
    html: Path | None = None

    def __post_init__(self) -> None:
        if self.json and self.csv:
            raise UserError("Give either --json or --csv.")

    def show(self, answers: Iterable[Any], title: str = "Answers") -> None:
        from kgrl.evidence import Answers
        from kgrl.evidence.terminal import printable, render

        if not is_first_rank():
            return
        answers = answers if isinstance(answers, Answers) else Answers(answers)
        if self.html:
            print_note(f"Wrote {answers.to_html(self.html, title)}", sys.stderr)
        if self.csv and sys.stdout.isatty():
            print("\n".join(map(printable, answers.to_csv().split("\n"))), end="")
        elif self.csv:
            sys.stdout.buffer.write(answers.to_csv().encode(errors="replace"))
        for number, answer in enumerate(() if self.csv else answers):
            if self.json:
                print_json(answer.to_json())
            else:
                print("\n" if number else "", end="")
                print_text(render(answer))
        if not answers:
            print_note("Nothing was found.", sys.stderr)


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
    from kgrl.runs.tabulating import metric_rows

    header, *rows = metric_rows(metrics)
    print_table(header, rows)
    if note:
        print_note(note)


def print_note(note: str, file: TextIO | None = None) -> None:
    from kgrl.evidence.terminal import printable

    print(printable(note), file=file)
