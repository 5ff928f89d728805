"""Write the reference page from the code.

python scripts/make_reference.py > docs/reference.md
"""

import inspect
import re

import typer.main

import kgrl
import kgrl.extend
from kgrl.extend import registry
from kgrl.runs import catalogue
from kgrl_cli.main import app


def table(header, rows):
    cells = (["---"] * len(header), *rows)
    return ["| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |" for row in (header, *cells)] + [""]


def options(kind, name=""):
    rows = [(f"`{key}`", f"`{default}`", about) for key, default, about in catalogue.options_of(kind, name)]
    return table(("Option", "Default", ""), rows) if rows else []


def commands(group, prefix):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
            continue
        yield from (f"### {prefix} {name}", "", command.help, "")
        names = (
            each.opts[0] if each.opts[0].startswith("-") else each.metavar or each.name.upper()
            for each in command.params
        )
        yield from table(
            ("Argument", ""), ((f"`{n}`", each.help or "") for n, each in zip(names, command.params, strict=True))
        )


def plugins(kind):
    """The built-in ones. Those that share their options share a table."""
    alike = {}
    for name, (offer, *_) in registry.offers(kind).items():
        if offer.source.name == "kgrl":
            alike.setdefault(offer.plugin.options, []).append(name)
    for names in alike.values():
        yield from (f"- `{name}`: {registry.find(kind, name).summary}" for name in names)
        yield from ("", *options(f"{kind}s", names[0]))


def callables(owner, prefix, names):
    for name in names:
        value = getattr(owner, name)
        arguments = (
            [each for each in inspect.signature(value).parameters if each != "self"]
            if inspect.isfunction(value)
            else None
        )
        about = re.split(r"\n\n", inspect.getdoc(value) or "")[0].replace("\n", " ")
        yield f"`{prefix}{name}" + ("`" if arguments is None else f"({', '.join(arguments)})`"), about


def page():
    yield from ("# Reference", "", "`scripts/make_reference.py` writes this page from the code.", "", "## Commands", "")
    yield from commands(typer.main.get_command(app), "kgrl")
    yield from ("## Trainer", "", *options("trainer"))
    for kind in ("model", "dataset", "reward", "encoder"):
        yield from (f"## {kind.capitalize()}s", "", *plugins(kind))
    yield from (
        "## Recipes",
        "",
        *table(("Recipe", ""), ((f"`{n}`", about) for n, about in catalogue.summaries("recipes").items())),
    )
    methods = [name for name, value in vars(kgrl.Run).items() if inspect.isfunction(value) and not name.startswith("_")]
    public = [name for name in kgrl.extend.__all__ if name != "hookimpl"]
    rows = (
        *callables(kgrl, "kgrl.", kgrl.__all__),
        *callables(kgrl.Run, "run.", methods),
        *callables(kgrl.extend, "kgrl.extend.", public),
    )
    yield from ("## Python", "", *table(("Name", ""), rows))


if __name__ == "__main__":
    print("\n".join(page()).rstrip())
