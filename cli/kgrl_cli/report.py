"""`kgrl report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import kgrl
from kgrl_cli.arguments import Plugins, RunPath
from kgrl_cli.output import print_note


def report(
    run: RunPath,
    html: Annotated[Path | None, Option(metavar="FILE", help="The page. By default, report.html in the run.")] = None,
    plugins: Plugins = None,
) -> None:
    """Write a page of scores and controls, learning curves, calibration, results by relation and sample answers."""
    print_note(str(kgrl.load(run).report(html)))
