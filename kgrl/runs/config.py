"""A run's configuration. This module imports no torch."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal

import yaml
from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from kgrl.errors import UserError, unknown
from kgrl.extend import registry
from kgrl.options import OpenOptions, Options
from kgrl.runs.sources import find_source


class Choice(OpenOptions):
    """A name, beside the options of the thing that it names."""

    name: str


class LoggerOptions(Options):
    name: str
    """A class of `lightning.pytorch.loggers`, or any other logger as `module:Class`."""
    args: dict[str, JsonValue] = Field(default_factory=dict)


class TrainerOptions(Options):
    batch_size: PositiveInt = 64
    """Examples in a batch, on each device."""
    max_batches: PositiveInt | None = None
    """Stop after this many batches."""
    max_epochs: PositiveInt | None = None
    """Stop after this many passes over the training examples."""
    max_time: timedelta | None = Field(None, gt=timedelta(0))
    """Stop after this much training: seconds, or HH:MM:SS. Pretraining and finalising come on top."""
    validate_every: PositiveInt | None = None
    """Batches between validations and checkpoints. By default a quarter of an epoch, from 100 to 1,000."""
    validate_rows: int | None = Field(2000, ge=2)
    """The size of the sample that is validated during training. The final validation uses every row."""
    patience: PositiveInt | None = 4
    """Stop after this many validations with no gain."""
    min_gain: NonNegativeFloat = 0.005
    """The least improvement that counts as a gain."""
    test: bool = True
    """Score the test split at the end. Turn it off while tuning."""
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` takes a CUDA card if there is one."""
    devices: PositiveInt = 1
    """Cards, or CPU processes, on each node. Under torchrun or srun, this and `num_nodes` are the launcher's."""
    num_nodes: PositiveInt = 1
    """Machines."""
    precision: Literal["32-true", "bf16-mixed", "auto"] = "32-true"
    """The precision of training. `auto` is bf16 where the device has instructions for it, since it is very slow
    elsewhere. Facts are always scored in 32 bits."""
    progress: bool = True
    """Show a progress bar on a terminal, and a line for each validation elsewhere."""
    loggers: tuple[LoggerOptions, ...] = ()
    """Loggers besides CSV. Each has `args` and a `name`: a Lightning logger's, or `module:Class`."""

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes

    @field_validator("max_time", mode="wrap")
    @classmethod
    def _duration(cls, value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        try:
            return parse(float(value) if isinstance(value, str) and value.replace(".", "", 1).isdecimal() else value)
        except ValidationError:
            raise ValueError(f"{value!r} is not a time above zero, in seconds or as HH:MM:SS.") from None

    @field_validator("precision", mode="before")
    @classmethod
    def _short_names(cls, value: Any) -> Any:
        return {"32": "32-true", "fp32": "32-true", "bf16": "bf16-mixed"}.get(str(value), value)


class Config(Options):
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the first weights, the order of examples and all sampling, but not the split."""
    model: Choice
    data: Choice
    trainer: TrainerOptions = TrainerOptions()

    def model_options(self) -> Options:
        return registry.find("model", self.model.name).options.parse(self.model.options, "model")

    def to_yaml(self, **header: Any) -> str:
        return yaml.safe_dump(header | self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def resolve(*layers: Mapping[str, Any]) -> Config:
    """Lay values over the defaults, check them, and fill in every option of the model and the dataset."""
    values = merge({"model": "debate", "data": "world"}, *layers)
    config = _parse_sections(values)
    config = _parse_sections(merge({"trainer": registry.find("model", config.model.name).trainer}, values))
    chosen = {}
    for section, choice, plugin in (
        ("model", config.model, registry.find("model", config.model.name)),
        ("data", config.data, find_source(config.data.name)),
    ):
        options = plugin.options.parse(choice.options, section)
        chosen[section] = Choice(name=choice.name, **options.model_dump(mode="json"))
    config = config.model_copy(update=chosen)
    _refuse_stray_keys(values, config)
    return config


def _parse_sections(values: Mapping[str, Any]) -> Config:
    return Config.parse({key: value for key, value in values.items() if key in Config.model_fields})


def _refuse_stray_keys(values: Mapping[str, Any], config: Config) -> None:
    """An unknown key at the top is most often an option that lacks its section."""
    known = config.model_dump()
    if stray := sorted(values.keys() - known.keys()):
        homes = [f"{section}.{stray[0]}" for section in ("model", "data", "trainer") if stray[0] in known[section]]
        if homes:
            raise UserError(f"Unknown option {stray[0]!r}. Did you mean {homes[0]!r}?")
        raise unknown("option", stray[0], known)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. `a.b: 1` is short for `a: {b: 1}`, and `model: x` for `model.name: x`."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            _assign(merged, f"{key}.name" if key in ("model", "data") and isinstance(value, str) else key, value)
    return merged


def _assign(values: dict[str, Any], key: object, value: Any, depth: int = 0) -> None:
    if depth > 20:
        raise UserError(f"The configuration is nested more than 20 levels deep at {key!r}.")
    first, dot, rest = str(key).partition(".")
    value = {rest: value} if dot else value
    if not isinstance(value, Mapping):
        values[first] = value
        return
    if not isinstance(short := values.get(first), dict):  # a bare name or weight stays, beside the new options
        values[first] = {} if short is None else {"name" if isinstance(short, str) else "weight": short}
    for inner, item in value.items():
        _assign(values[first], inner, item, depth + 1)
