"""`kgrl data`."""

from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option, Typer

import kgrl
from kgrl_cli.arguments import Columns, Encoding, Json, Plugins
from kgrl_cli.output import print_json, print_table

app = Typer(help="Look at a dataset.", no_args_is_help=True)

Data = Annotated[str, Argument(help="A dataset's name, a file or a folder.")]

_RELATIONS_SHOWN = 15


@app.command()
def show(
    data: Data,
    columns: Columns = None,
    encoding: Encoding = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Count a dataset's facts, entities and relations, and show how it is split."""
    from kgrl.data.summary import summarise

    summary = summarise(_load(data, columns, encoding))
    if json:
        print_json(summary)
        return
    print(
        "{facts:,} facts, {entities:,} entities, {relations:,} relations, {duplicate_rows:,} repeated rows".format(
            **summary
        )
    )
    print("Training edges at an entity: median {median:,}, most {max:,}\n".format(**summary["degree"]))
    splits = ([name, *(f"{n:,}" for n in counts.values())] for name, counts in summary["splits"].items())
    print_table(
        ["split", "true", "false", "with an entity unseen in training", "mirrored there", "linked there"], splits
    )
    print()
    relations = islice(summary["facts_by_relation"].items(), _RELATIONS_SHOWN)
    print_table(["relation", "facts"], ([name, f"{n:,}"] for name, n in relations))
    if summary["relations"] > _RELATIONS_SHOWN:
        print(f"and {summary['relations'] - _RELATIONS_SHOWN:,} more")


@app.command()
def difficulty(
    data: Data,
    all_splits: Annotated[bool, Option("--all-splits", help="Count held-out facts too, as the paper did.")] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Show how easy each relation is to walk, and the factor by which AttnPath regularises it."""
    from kgrl.data.summary import difficulties

    rows = difficulties(_load(data, columns, encoding), all_splits)
    if json:
        for row in rows:
            print_json(row)
        return
    formats = (
        "{relation_label}",
        "{facts:,}",
        "{mean_selection_rate:.1%}",
        "{mean_replacement_rate:.1%}",
        "{factor:.2f}",
    )
    header = "relation", "facts", "selection", "replacement", "factor"
    print_table(header, ([each.format(**row) for each in formats] for row in rows))


def _load(data: str, columns: str | None, encoding: str | None) -> Any:
    options = {key: value for key, value in {"columns": columns, "encoding": encoding}.items() if value}
    return kgrl.load_data(data, **options)
