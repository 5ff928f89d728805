"""The embedding model's options. This module imports no torch."""

from pydantic import Field, PositiveFloat, PositiveInt

from kgrl.extend.choices import EncoderChoice
from kgrl.options import Options


class Encoder(EncoderChoice):
    name: str = "complex"


class EmbeddingOptions(Options):
    encoder: Encoder = Field({}, validate_default=True)
    """A name from `kgrl list encoders`, or a `name` beside that encoder's options."""
    negatives: PositiveInt = 256
    """Random entities that each answer must outscore."""
    margin: PositiveFloat | None = None
    """Ask for this lead over each wrong answer, in place of a softmax over them all."""
    learning_rate: PositiveFloat = 0.03
    """Adam's."""
    decay: PositiveInt | None = 100
    """The learning rate is divided by sqrt(1 + batches / decay)."""
