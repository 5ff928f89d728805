"""`kgrl rules`."""

import sys
from typing import Annotated

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import Json, Plugins, RunPath
from kgrl_cli.output import print_json, print_text


def rules(
    run: RunPath,
    relation: Annotated[str | None, Argument(help="An id or a name. The default is every relation.")] = None,
    top: Annotated[int, Option(metavar="N", help="How many rules to show for each relation.")] = 5,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """List the rules that a run has learnt, with their support, confidence and an example."""
    from kgrl.evidence.terminal import render_rules

    found = kgrl.load(run).rules(relation, top=top)
    if not found:
        print("The agent found no path that speaks for these facts.", file=sys.stderr)
    elif json:
        for rule in found:
            print_json(rule.to_json())
    else:
        print_text(render_rules(found))
