"""`kgrl fit`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import kgrl
from kgrl_cli.arguments import Columns, Encoding, Labels, Plugins, Relations, completing
from kgrl_cli.output import print_metrics


def fit(
    recipe: Annotated[
        str | None,
        Argument(help="A name from `kgrl list recipes`, or a YAML file.", autocompletion=completing("recipes")),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A name from `kgrl list models`.", autocompletion=completing("models"))
    ] = None,
    data: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH", help="A dataset's name, a file or a folder.", autocompletion=completing("datasets")
        ),
    ] = None,
    questions: Annotated[
        Path | None, Option(metavar="PATH", help="Questions and their answers, for vrn or kagnet.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new folder for the run.")] = None,
    resume: Annotated[Path | None, Option(metavar="RUN", help="Continue a run.")] = None,
    seed: Annotated[int | None, Option(help="Decides weights and sampling, but not the split.")] = None,
    accelerator: Annotated[
        str | None, Option(metavar="auto|cpu|cuda", help="auto takes a CUDA card if there is one.")
    ] = None,
    devices: Annotated[int | None, Option(help="Cards, or CPU processes, on each node.")] = None,
    num_nodes: Annotated[int | None, Option(help="Machines.")] = None,
    precision: Annotated[str | None, Option(metavar="32|bf16|auto", help="The precision of training.")] = None,
    max_epochs: Annotated[int | None, Option(help="Stop after this many passes over the data.")] = None,
    max_batches: Annotated[int | None, Option(help="Stop after this many batches.")] = None,
    max_time: Annotated[str | None, Option(metavar="SECONDS|HH:MM:SS", help="Stop after this long.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    names: Annotated[Path | None, Option(metavar="FILE", help="Readable names, as rows of id and name.")] = None,
    relations: Relations = None,
    types: Annotated[
        str | None, Option(metavar="FILE|RELATION", help="Rows of entity and type, or the relation that gives types.")
    ] = None,
    avoid: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep an entity, type or relation out of reasons. Repeatable.")
    ] = None,
    labels: Labels = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any option, such as model.hops=3. Repeatable."),
    ] = None,
    print_config: Annotated[bool, Option("--print-config", help="Print every option, and do not train.")] = False,
    plugins: Plugins = None,
) -> None:
    """Train a model. With no arguments, a debate on the built-in `world` graph."""
    from kgrl.launch import is_first_rank
    from kgrl.runs.request import configure, parse_settings

    request: dict[str, Any] = {
        "model": model,
        "data": data,
        "resume": resume,
        "seed": seed,
        "settings": parse_settings(settings or ()),
        "accelerator": accelerator,
        "devices": devices,
        "num_nodes": num_nodes,
        "precision": precision,
        "max_epochs": max_epochs,
        "max_batches": max_batches,
        "max_time": max_time,
        "columns": columns,
        "encoding": encoding,
        "names": names,
        "questions": questions,
        "relations": relations,
        "types": types,
        "avoid": avoid,
        "labels": labels,
    }
    config = configure(recipe, **request)  # a mistake is reported before Lightning loads
    if print_config:
        print(config.to_yaml(), end="")
        return
    started = time.monotonic()
    run = kgrl.fit(recipe, out=out, **request)
    if is_first_rank():
        print_metrics(run.metrics, run.note)
        batches, seconds = run.metrics["train/batches"], time.monotonic() - started
        print(f"\n{batches} batches, and {seconds:.0f} s in all. Saved to {run.path}")
