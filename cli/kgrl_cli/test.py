"""`kgrl test`."""

from typing import Annotated

from typer import Option

import kgrl
from kgrl_cli.arguments import Checkpoint, Json, RunPath
from kgrl_cli.output import print_json, print_metrics


def test(
    run: RunPath,
    checkpoint: Checkpoint = "best",
    accelerator: Annotated[str, Option(metavar="auto|cpu|cuda")] = "auto",
    devices: Annotated[int, Option(help="Cards, or CPU processes.")] = 1,
    json: Json = False,
) -> None:
    """Score a run on its test split, beside its controls."""
    from kgrl.runs.launch import is_first_rank

    metrics = kgrl.load(run, checkpoint).test(accelerator=accelerator, devices=devices)
    if is_first_rank():
        (print_json if json else print_metrics)(metrics)
