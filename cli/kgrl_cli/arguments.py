"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `kgrl fit` wrote.")]
Checkpoint = Annotated[str, Option(metavar="NAME", help="best, latest, or one that the model kept, such as switch.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Columns = Annotated[
    str | None,
    Option(metavar="H,R,T", help="The head, relation and tail columns: header names, or positions."),
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's encoding, if it is not UTF-8.")]
