"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kgrl


def _use_plugins(files: list[Path] | None) -> None:
    for file in files or ():
        kgrl.use_plugin(file)


def completing(kind: str) -> Callable[[str], list[str]]:
    """Shell completion, from one of the lists of `kgrl list`."""

    def names(incomplete: str) -> list[str]:
        from kgrl.runs.catalogue import summaries

        return [name for name in summaries(kind) if name.startswith(incomplete)]

    return names


RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `kgrl fit` wrote.")]
Checkpoint = Annotated[str, Option(metavar="NAME", help="best, latest, or one that the model kept, such as switch.")]
Accelerator = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto takes a CUDA card if there is one.")]
Devices = Annotated[int | None, Option(help="Share the rows among this many cards, or CPU processes.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV, with the row numbers and other columns of your file.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Draw the evidence on a page.")]
NewerGraph = Annotated[
    Path | None, Option("--graph", metavar="FILE", help="Answer from these facts, in place of the run's own.")
]
FalseShare = Annotated[float, Option(metavar="SHARE", help="How many such facts you expect to be false.")]
Relations = Annotated[list[str] | None, Option("--relation", metavar="NAME", help="Only this relation. Repeatable.")]
Labels = Annotated[list[Path] | None, Option(metavar="FILE", help="Rows that were reviewed. Repeatable.")]
Columns = Annotated[
    str | None,
    Option(metavar="H,R,T", help="The head, relation and tail columns: header names, or positions."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The file's encoding, if it is not UTF-8, UTF-16 or cp1252.")
]
Plugins = Annotated[  # naming it as a parameter is enough: the files load before the command starts
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", callback=_use_plugins, help="Load a file of plugins. Repeatable."),
]
