"""Pages that are one file each, with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kgrl.data.storing import writing_whole
from kgrl.errors import UserError
from kgrl.evidence.drawing import WIDTH, draw
from kgrl.evidence.terminal import printable


def write_page(path: Path, template: str, **content: Any) -> Path:
    """A file that is not a page is never replaced: it may be the user's input."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The name of a page ends in .html, and {path} does not.")
    pages = Environment(
        loader=PackageLoader("kgrl.evidence"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    pages.globals |= {"draw": draw, "WIDTH": WIDTH, "kind": lambda record: type(record).__name__}
    try:
        with writing_whole(path) as file:
            file.write(pages.get_template(f"{template}.html").render(content).encode(errors="replace"))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    return path
