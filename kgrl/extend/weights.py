"""How a model's options choose reward shapers. This module imports no torch."""

from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.options import OpenOptions


class Weighted(OpenOptions):
    """A shaper's weight beside its own options. A bare number is a weight."""

    weight: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"weight": value} if isinstance(value, int | float | str) else value


def _fill_in_defaults(chosen: dict[str, Weighted]) -> dict[str, Weighted]:
    resolved = {}
    for name, choice in chosen.items():
        try:
            options = registry.find("reward", name).options.parse(choice.options, name)
        except UserError as error:
            raise ValueError(error) from None
        resolved[name] = Weighted(weight=choice.weight, **options.model_dump(mode="json"))
    return resolved


RewardWeights = Annotated[dict[str, Weighted], AfterValidator(_fill_in_defaults)]
