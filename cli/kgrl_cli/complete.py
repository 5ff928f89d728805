"""`kgrl complete`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import (
    Accelerator,
    Checkpoint,
    Columns,
    Csv,
    Devices,
    Encoding,
    Html,
    Json,
    NewerGraph,
    Plugins,
    RunPath,
)
from kgrl_cli.output import Output


def complete(
    run: RunPath,
    query: Annotated[
        list[str] | None, Argument(metavar="[HEAD RELATION TAIL]", help="Ids or names, with '?' at one end.")
    ] = None,
    top: Annotated[int, Option(metavar="N", help="How many answers to show.")] = 5,
    type_: Annotated[str | None, Option("--type", metavar="NAME", help="Only answers of this type.")] = None,
    candidates: Annotated[Path | None, Option(metavar="FILE", help="Only the answers that it lists.")] = None,
    file: Annotated[Path | None, Option(metavar="PATH", help="Complete each row of a TSV or CSV file.")] = None,
    columns: Columns = None,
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
    """Rank the entities that could be a fact's missing head or tail, and show why."""
    if len(query or ()) != (0 if file else 3):
        raise kgrl.UserError(
            "Give either HEAD RELATION '?' or '?' RELATION TAIL, with quotes around a name that has spaces, or --file."
        )
    output = Output(json, csv, html)
    opened = kgrl.load(run, checkpoint, graph=graph).to(accelerator, devices if file else 1)
    among = opened.candidates(type=type_, file=candidates, encoding=encoding or "auto")
    if file:
        output.show(opened.complete_file(file, top=top, among=among, columns=columns, encoding=encoding or "auto"))
    else:
        output.show([opened.complete(*query or (), top=top, among=among)])
