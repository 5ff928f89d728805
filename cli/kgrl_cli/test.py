"""`kgrl test`."""

import sys
from typing import Annotated

from typer import Option

import kgrl
from kgrl_cli.arguments import Checkpoint, Json, Plugins, RunPath
from kgrl_cli.output import print_json, print_metrics, print_note


def test(
    run: RunPath,
    checkpoint: Checkpoint = "best",
    accelerator: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="auto takes a CUDA card if there is one.")
    ] = "auto",
    devices: Annotated[int, Option(help="Cards, or CPU processes.")] = 1,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Score a run on its test split, beside its controls."""
    from kgrl.runs.launch import is_first_rank

    opened = kgrl.load(run, checkpoint)
    metrics = opened.test(accelerator=accelerator, devices=devices)
    if is_first_rank() and json:
        print_json(metrics)
        if opened.note:
            print_note(opened.note, sys.stderr)
    elif is_first_rank():
        print_metrics(metrics, opened.note)
