"""`kgrl list`."""

from typing import Annotated, Literal

from typer import Argument

from kgrl_cli.arguments import Plugins
from kgrl_cli.output import print_table

Kind = Literal["models", "datasets", "rewards", "encoders", "recipes", "trainer"]


def list_(
    kind: Annotated[Kind | None, Argument(help="What to list. `trainer` lists the trainer's options.")] = None,
    name: Annotated[str | None, Argument(help="List the options of this one.")] = None,
    plugins: Plugins = None,
) -> None:
    """List what is installed, or the options of one thing."""
    from kgrl.runs import catalogue

    if kind == "trainer" or (kind and name):
        print_table(["option", "default", ""], catalogue.options_of(kind, name or ""))
        return
    for number, each in enumerate([kind] if kind else catalogue.KINDS):
        print("\n" if number else "", end="")
        print_table([each, ""], catalogue.summaries(each).items() or [("none installed", "")])
