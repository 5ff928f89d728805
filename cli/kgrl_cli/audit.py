"""`kgrl audit`."""

from typing import Annotated

from typer import Option

import kgrl
from kgrl_cli.arguments import (
    Accelerator,
    Checkpoint,
    Csv,
    Encoding,
    FalseShare,
    Html,
    Json,
    Labels,
    NewerGraph,
    Plugins,
    Relations,
    RunPath,
)
from kgrl_cli.output import Output


def audit(
    run: RunPath,
    missing: Annotated[bool, Option("--missing", help="Rank the facts that the graph lacks instead.")] = False,
    relations: Relations = None,
    top: Annotated[int, Option(metavar="N", help="How many facts to show.")] = 20,
    labels: Labels = None,
    encoding: Encoding = None,
    false_share: FalseShare = 0.5,
    graph: NewerGraph = None,
    checkpoint: Checkpoint = "best",
    accelerator: Accelerator = "cpu",
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
    plugins: Plugins = None,
) -> None:
    """Rank a graph's own facts by suspicion, with the evidence and each one's row in your file."""
    output, opened = Output(json, csv, html), kgrl.load(run, checkpoint, graph=graph).to(accelerator)
    found = opened.audit(
        missing=missing,
        relations=relations or (),
        top=top,
        false_share=false_share,
        labels=labels or (),
        encoding=encoding or "auto",
    )
    output.show(found, "Facts that may be missing" if missing else "Facts that may be wrong")
