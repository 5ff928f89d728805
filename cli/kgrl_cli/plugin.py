"""`kgrl plugin`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

app = Typer(help="Write plugins.", no_args_is_help=True)


@app.command()
def new(name: Annotated[Path, Argument(metavar="NAME", help="A new folder, which names the package.")]) -> None:
    """Write an installable package with a dataset, a reward shaper, an encoder and their tests."""
    from kgrl.extend.scaffold import new_package

    package = new_package(name)
    print(f"Wrote {name}. Try it:\n\n    pip install -e {shlex.quote(str(name.absolute()))}")
    print(f"    kgrl fit --data {package} --set model.rewards.{package}=0.5")
