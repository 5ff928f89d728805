"""`kgrl complete`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import Accelerator, Checkpoint, Columns, Devices, Encoding, Json, Plugins, RunPath
from kgrl_cli.output import print_answers


def complete(
    run: RunPath,
    query: Annotated[
        list[str] | None, Argument(metavar="[HEAD RELATION TAIL]", help="Ids or names, with '?' at one end.")
    ] = None,
    top: Annotated[int, Option(metavar="N", help="How many answers to show.")] = 5,
    file: Annotated[Path | None, Option(metavar="PATH", help="Complete each row of a TSV or CSV file.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    checkpoint: Checkpoint = "best",
    accelerator: Accelerator = "cpu",
    devices: Devices = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Rank the entities that could be a fact's missing head or tail, and show why."""
    if len(query or ()) != (0 if file else 3):
        raise kgrl.UserError(
            "Give either HEAD RELATION '?' or '?' RELATION TAIL, with quotes around a name that has spaces, or --file."
        )
    opened = kgrl.load(run, checkpoint).to(accelerator, devices if file else 1)
    if file:
        print_answers(opened.complete_file(file, top=top, columns=columns, encoding=encoding or "utf-8"), json)
    else:
        print_answers([opened.complete(*query or (), top=top)], json)
