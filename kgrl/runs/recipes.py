"""Recipes: configurations that ship with the package, or a user's own YAML file."""

from pathlib import Path
from typing import Any

import yaml

from kgrl.data.text import read_text
from kgrl.errors import UserError, unknown

_LEVELS, _VALUES = 20, 100_000


def recipes() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "_configs" if (package / "_configs").is_dir() else package.parent / "configs"  # editable
    return dict(sorted((file.stem, file) for file in folder.glob("*.yaml")))


def read_recipe(recipe: str | Path) -> dict[str, Any]:
    shipped = recipes()
    path = shipped.get(str(recipe), Path(recipe))
    if path.suffix.lower() in (".yaml", ".yml"):
        return read_yaml(path)
    if path.exists():
        raise UserError(f"{recipe} is not a YAML recipe. To train on its facts, pass --data {recipe}.")
    raise unknown("recipe", str(recipe), shipped)


def read_yaml(path: Path) -> dict[str, Any]:
    values = parse_yaml(read_text(path, "utf-8"), str(path))
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold keys such as model, data and trainer.")
    return values


def parse_yaml(text: str, source: str) -> Any:
    try:
        return _within_limits(yaml.safe_load(text))
    except RecursionError:
        raise UserError(f"{source} is nested more than {_LEVELS} levels deep.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source}: {error}") from None


def _within_limits(values: Any) -> Any:
    """A few lines of aliases can stand for billions of values."""
    level, total = [values], 0
    for _ in range(_LEVELS):
        nested = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list | tuple)
        ]
        if (total := total + sum(map(len, nested))) > _VALUES:
            raise ValueError(f"it holds over {_VALUES:,} values.")
        if not (level := [value for each in nested for value in each]):
            return values
    raise RecursionError
