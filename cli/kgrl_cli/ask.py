"""`kgrl ask`."""

import io
import sys
from pathlib import Path
from typing import Annotated, TextIO

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import Accelerator, Checkpoint, Csv, Devices, Encoding, Html, Json, NewerGraph, Plugins, RunPath
from kgrl_cli.output import Output


def ask(
    run: RunPath,
    question: Annotated[list[str] | None, Argument(metavar="[QUESTION]", help="Quotes are optional.")] = None,
    choice: Annotated[list[str] | None, Option(metavar="TEXT", help="An answer to choose among. Repeatable.")] = None,
    file: Annotated[Path | None, Option(metavar="PATH", help="Answer each row of a file.")] = None,
    encoding: Encoding = None,
    graph: NewerGraph = None,
    checkpoint: Checkpoint = "best",
    accelerator: Accelerator = "cpu",
    devices: Devices = None,
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
    plugins: Plugins = None,
) -> None:
    """Answer a question, and show the facts behind each answer. With none, read one from each line of input."""
    if file and (question or choice):
        raise kgrl.UserError("Give either a question or --file.")
    output = Output(json, csv, html)
    opened = kgrl.load(run, checkpoint, graph=graph).to(accelerator, devices if file else 1)
    if file:
        output.show(opened.ask_file(file, encoding=encoding or "auto"))
    elif question:
        output.show([opened.ask(" ".join(question), choice)])
    elif csv or html:
        raise kgrl.UserError("--csv and --html need a question or --file.")
    else:
        opened.ask_many(
            [("", choice) if choice else ""]
        )  # a model that takes no such questions says so before anything is typed
        if sys.stdin.isatty():
            print("Type a question, or Ctrl-D to stop.", file=sys.stderr)
        for line in _typed(encoding):
            if line.strip():
                output.show(opened.ask_many([(line, choice) if choice else line.strip()]))
                print(end="" if json else "\n", flush=True)


def _typed(encoding: str | None) -> TextIO:
    try:
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding=encoding, errors="replace")  # one bad line must not end a conversation
    except LookupError:
        raise kgrl.UserError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
    return sys.stdin
