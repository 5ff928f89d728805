"""Joins the commands, and turns a user's mistake into a message and exit status 2."""

import atexit
import gc
import io
import logging
import sys
import traceback

import typer

from kgrl.errors import UserError
from kgrl.launch import abandon_job, is_first_rank
from kgrl_cli import ask, audit, check, compare, complete, data, fit, listing, plugin, report, rules, test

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
app.command()(audit.audit)
app.command()(report.report)
app.command()(compare.compare)
app.command("list")(listing.list_)
app.add_typer(data.app, name="data")
app.add_typer(plugin.app, name="plugin")


def main() -> None:
    # A full collection walks the million objects that torch and Lightning import, and so does leaving Python.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno >= logging.ERROR or is_first_rank())
    logging.getLogger("kgrl").handlers = [handler]
    logging.getLogger("kgrl").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    try:
        app()
    except UserError as error:
        from kgrl.evidence.terminal import printable

        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        abandon_job(2)
        sys.exit(2)
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code and not getattr(stop, "on_all_ranks", False):
            abandon_job(stop.code)
        raise
    except Exception:
        traceback.print_exc()
        abandon_job(1)
        sys.exit(1)
