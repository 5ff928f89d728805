"""`kgrl plugin new`: a package of plugins to start from."""

import keyword
import re
from importlib.util import find_spec
from pathlib import Path
from string import Template

from kgrl.errors import UserError
from kgrl.extend import registry

_FOLDERS = {"pyproject.toml": "", "README.md": "", "test_plugins.py": "tests"}  # the others are the package


def new_package(path: str | Path) -> str:
    """Write the package in a new folder, which gives it its name. Returns the name of its plugins."""
    folder = Path(path)
    package = folder.name.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", package) or keyword.iskeyword(package):
        raise UserError(f"{folder.name!r} cannot name a package. Use letters, digits and dashes, from a letter.")
    if folder.exists():
        raise UserError(f"{folder} already exists. Choose another name.")
    if find_spec(package) or any(package in registry.offers(kind) for kind in ("dataset", "reward", "encoder")):
        raise UserError(f"A module or a plugin is already called {package!r}. Choose another name.")
    try:
        for template in Path(__file__).with_name("template").glob("*.in"):
            file = folder / _FOLDERS.get(template.stem, f"src/{package}") / template.stem
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(
                Template(template.read_text("utf-8")).substitute(name=folder.name, package=package), "utf-8"
            )
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    return package
