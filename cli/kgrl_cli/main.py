"""Joins the commands, and turns a user's mistake into a message and exit status 2."""

import io
import logging
import sys

import typer

from kgrl.errors import UserError
from kgrl.launch import is_first_rank
from kgrl_cli import ask, check, compare, complete, data, fit, listing, plugin, rules, test

app = typer.Typer(
    help="Reason over a knowledge graph, and see the evidence behind each answer.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help is ready in half the time
)
app.command()(fit.fit)
app.command()(test.test)
app.command()(check.check)
app.command()(complete.complete)
app.command()(rules.rules)
app.command()(ask.ask)
app.command()(compare.compare)
app.command("list")(listing.list_)
app.add_typer(data.app, name="data")
app.add_typer(plugin.app, name="plugin")


def main() -> None:
    logging.getLogger("kgrl").handlers = [logging.StreamHandler()]
    logging.getLogger("kgrl").setLevel(logging.INFO if is_first_rank() else logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    try:
        app()
    except UserError as error:
        from kgrl.evidence.terminal import printable

        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2)
