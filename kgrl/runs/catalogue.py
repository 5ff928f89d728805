"""What `kgrl list` shows. This module imports no torch."""

import json
from typing import cast

from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.options import Options
from kgrl.runs.config import TrainerOptions
from kgrl.runs.recipes import recipes

KINDS = ("models", "datasets", "rewards", "encoders", "recipes")


def summaries(kind: str) -> dict[str, str]:
    """One line on each thing of a kind. A recipe's is its opening comment."""
    if kind == "recipes":
        return {name: file.read_text("utf-8").partition("\n")[0].lstrip("# ") for name, file in recipes().items()}
    return {name: plugin.summary for name, plugin in registry.available(_singular(kind)).items()}


def options_of(kind: str, name: str) -> list[tuple[str, str, str]]:
    """The name, default and documentation of each option."""
    if kind == "recipes":
        raise UserError(f"To see a recipe's options, run: kgrl fit {name} --print-config")
    options: type[Options] = TrainerOptions if kind == "trainer" else registry.find(_singular(kind), name).options
    required = [key for key, field in options.model_fields.items() if field.is_required()]
    defaults = (options.model_construct() if required else options()).model_dump(mode="json")
    return [
        (
            key,
            "required" if key in required else json.dumps(defaults[key]),
            " ".join((field.description or "").split()),
        )
        for key, field in options.model_fields.items()
    ]


def _singular(kind: str) -> registry.Kind:
    return cast(registry.Kind, kind.removesuffix("s"))
