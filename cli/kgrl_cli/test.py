"""`kgrl test`."""

import sys
from typing import Annotated

from typer import Option

import kgrl
from kgrl_cli.arguments import Accelerator, Checkpoint, Devices, Encoding, Json, Plugins, RunPath
from kgrl_cli.output import Output, print_json, print_metrics, print_note


def test(
    run: RunPath,
    data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Other multiple-choice questions: a dataset, file or folder.")
    ] = None,
    encoding: Encoding = None,
    checkpoint: Checkpoint = "best",
    accelerator: Accelerator = "auto",
    devices: Devices = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Score a run on its test split, beside its controls. Questions that have no answers get predictions."""
    from kgrl.launch import is_first_rank

    opened = kgrl.load(run, checkpoint)
    metrics = opened.test(data, accelerator=accelerator, devices=devices, encoding=encoding or "auto")
    note = opened.note if data is None else ""
    if not is_first_rank():
        return
    if not metrics:
        Output(json).show(opened.predict(data, encoding=encoding or "auto"))
    elif json:
        print_json(metrics)
        if note:
            print_note(note, sys.stderr)
    else:
        print_metrics(metrics, note)
