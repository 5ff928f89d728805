"""Typed options, for the core and for plugins alike."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from kgrl.errors import UserError, unknown


class Options(BaseModel):
    """A group of options. The string under a field is its documentation, which `kgrl list` shows."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any] | Self, section: str = "") -> Self:
        """Check a user's values. `section` is where they stand in the configuration, such as `model`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(str(part) for part in (section, *problem["loc"]) if part != "")
            if problem["type"] == "value_error":
                cause = str(problem["ctx"]["error"])
            else:
                cause = problem["msg"] + ("." if problem["type"] == "missing" else f", not {problem['input']!r}.")
            raise UserError(f"{where}: {cause}" if where else cause) from None

    @model_validator(mode="before")
    @classmethod
    def _suggest_nearest_key(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(unknown("option", str(key), cls.model_fields))
        return values


class OpenOptions(Options):
    """Our own fields, beside the options of a plugin, which the plugin's class checks."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
