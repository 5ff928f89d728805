"""`kgrl data`."""

from itertools import islice
from typing import Annotated

from typer import Argument, Typer

import kgrl
from kgrl_cli.arguments import Columns, Encoding, Json
from kgrl_cli.output import print_json, print_table

app = Typer(help="Look at a dataset.", no_args_is_help=True)

_RELATIONS_SHOWN = 15


@app.command()
def show(
    data: Annotated[str, Argument(help="A dataset's name, a file or a folder.")],
    columns: Columns = None,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Count a dataset's facts, entities and relations, and show how it is split."""
    from kgrl.data.summary import summarise

    options = {key: value for key, value in {"columns": columns, "encoding": encoding}.items() if value}
    summary = summarise(kgrl.load_data(data, **options))
    if json:
        print_json(summary)
        return
    print("{facts:,} facts, {entities:,} entities, {relations:,} relations".format(**summary))
    print("Training edges at an entity: median {median:,}, most {max:,}\n".format(**summary["degree"]))
    splits = ([name, *(f"{n:,}" for n in counts.values())] for name, counts in summary["splits"].items())
    print_table(["split", "true", "false", "true, with an entity unseen in training"], splits)
    print()
    relations = islice(summary["facts_by_relation"].items(), _RELATIONS_SHOWN)
    print_table(["relation", "facts"], ([name, f"{n:,}"] for name, n in relations))
    if summary["relations"] > _RELATIONS_SHOWN:
        print(f"and {summary['relations'] - _RELATIONS_SHOWN:,} more")
