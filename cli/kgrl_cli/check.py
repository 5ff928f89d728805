"""`kgrl check`."""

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
    FalseShare,
    Html,
    Json,
    NewerGraph,
    Plugins,
    RunPath,
)
from kgrl_cli.output import Output


def check(
    run: RunPath,
    fact: Annotated[list[str] | None, Argument(metavar="[HEAD RELATION TAIL]", help="Ids or names.")] = None,
    file: Annotated[Path | None, Option(metavar="PATH", help="Check each row of a TSV or CSV file.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    false_share: FalseShare = 0.5,
    graph: NewerGraph = None,
    checkpoint: Checkpoint = "best",
    accelerator: Accelerator = "cpu",
    devices: Devices = None,
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
    plugins: Plugins = None,
) -> None:
    """Judge a fact, and show the evidence for and against."""
    if len(fact or ()) != (0 if file else 3):
        raise kgrl.UserError("Give either HEAD RELATION TAIL, with quotes around a name that has spaces, or --file.")
    output = Output(json, csv, html)
    opened = kgrl.load(run, checkpoint, graph=graph).to(accelerator, devices if file else 1)
    if file:
        output.show(opened.check_file(file, false_share=false_share, columns=columns, encoding=encoding or "auto"))
    else:
        output.show([opened.check(*fact or (), false_share=false_share)])
