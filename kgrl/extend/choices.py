"""How a model's options choose reward shapers and encoders. This module imports no torch."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.options import OpenOptions, Options


def _with_defaults(kind: registry.Kind, name: str, options: dict[str, Any], ours: Collection[str]) -> dict[str, Any]:
    try:
        theirs = registry.find(kind, name).options
        if taken := sorted(theirs.model_fields.keys() & ours):
            raise UserError(f"The {kind} {name!r} has an option called {taken[0]!r}, which kgrl uses. Rename it.")
        return theirs.parse(options, name).model_dump(mode="json")
    except UserError as error:
        raise ValueError(error) from None


class Weighted(OpenOptions):
    """A shaper's weight beside its own options. A bare number is a weight."""

    weight: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"weight": value} if isinstance(value, int | float | str) else value


def _resolve_rewards(chosen: dict[str, Weighted]) -> dict[str, Weighted]:
    return {
        name: Weighted(weight=choice.weight, **_with_defaults("reward", name, choice.options, Weighted.model_fields))
        for name, choice in chosen.items()
    }


RewardWeights = Annotated[dict[str, Weighted], AfterValidator(_resolve_rewards)]


class EncoderChoice(OpenOptions):
    """An encoder's name beside its own options. A bare string is a name."""

    name: str

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        ours = {key: item for key, item in value.items() if key in cls.model_fields}
        name = ours.get("name", cls.model_fields["name"].default)
        theirs = {key: item for key, item in value.items() if key not in ours}
        return (
            ours | _with_defaults("encoder", name, theirs, Pretrained.model_fields) if isinstance(name, str) else value
        )


class Pretrained(EncoderChoice):
    """A graph encoder that `fit` trains before the model that it is handed to, or takes from an earlier run."""

    name: str = "transd"
    epochs: PositiveInt | None = None
    """The most passes over the training facts. By default 20, or as many as come to 20 million facts."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The encoder's own, so that runs which differ in `--seed` share it."""
    run: str | None = None
    """A run of the `embedding` model on the same data. Its encoder is used, whatever else is set here."""

    @classmethod
    def preferring(cls, value: Any, **preferred: Any) -> Any:
        """A user's choice, with the model's preferences for the options that it leaves, if the encoder takes them."""
        value = {"name": value} if isinstance(value, str) else value
        try:
            return cls.parse(preferred | value) if isinstance(value, dict) else value
        except UserError:
            return value


def prerequisites(options: Options) -> dict[str, Pretrained]:
    """The encoders that a model asks for. Each is passed to its constructor under the option's name."""
    return {name: value for name, value in options if isinstance(value, Pretrained)}
