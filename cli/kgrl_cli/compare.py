"""`kgrl compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import Json
from kgrl_cli.output import print_json, print_table


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Folders that `kgrl fit` wrote.")],
    metric: Annotated[
        list[str] | None, Option(metavar="KEY", help="A key of metrics.json, such as test/mrr. Repeatable.")
    ] = None,
    mix_splits: Annotated[bool, Option("--mix-splits", help="Allow runs on different data or splits.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    latex: Annotated[bool, Option("--latex", help="Print a LaTeX table.")] = False,
    json: Json = False,
) -> None:
    """Group runs by the settings in which they differ, and give each score's mean and spread over the seeds."""
    from kgrl.runs.tabulating import as_csv, as_latex, as_rows

    if csv + latex + json > 1:
        raise kgrl.UserError("Choose one of --csv, --latex and --json.")
    comparison = kgrl.compare(runs, metrics=metric or (), mix_splits=mix_splits)
    if json:
        for group in comparison.groups:
            print_json(group.to_json())
    elif csv or latex:
        print((as_csv if csv else as_latex)(comparison), end="")
    else:
        header, *rows = as_rows(comparison)
        print_table(header, rows)
