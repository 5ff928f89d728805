"""VRN's options. This module imports no torch."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kgrl.extend.choices import EncoderChoice
from kgrl.options import Options


class QuestionEncoder(EncoderChoice):
    name: str = "lstm"


class VRNOptions(Options):
    hops: int = Field(3, ge=1, le=6)
    """The most facts between a topic entity and an answer."""
    encoder: QuestionEncoder = Field({}, validate_default=True)
    """A text encoder from `kgrl list encoders`, or a `name` beside that encoder's options."""
    name_encoder: EncoderChoice | None = None
    """A text encoder that scores every entity's name against the question, as in the paper. With none, the topic
    entity is one of the names that the question holds."""
    reasoner: Literal["steered", "mean"] = "steered"
    """`steered` lets the question choose each hop. `mean` is the paper's: it averages over all paths to an entity."""
    width: PositiveInt = 64
    """The numbers in the embedding of a reasoning graph."""
    beam: PositiveInt = 8
    """The most sequences of relations that `steered` follows at each hop, when it answers."""
    topics: PositiveInt = 4
    """How many of the likeliest topic entities are tried, when answering."""
    estimator: Literal["exact", "variational"] = "exact"
    """Sum over the topic entities, or sample them from a learnt posterior as in the paper."""
    samples: PositiveInt = 1
    """Topic entities that `variational` draws for each question."""
    warm_up: NonNegativeInt = 0
    """Batches on the questions whose topic entity is given, which is then never used again. With none, a given
    entity is always used."""
    warm_up_rate: PositiveFloat = 0.01
    """Adam's learning rate in the warm-up."""
    learning_rate: PositiveFloat = 0.01
    """Adam's, after it."""
    decay: PositiveInt | None = 200
    """The learning rate is divided by sqrt(1 + batches / decay)."""
    weight_decay: NonNegativeFloat = 0.2
    """As in AdamW."""
    average: bool = True
    """Answer with a running mean of the weights."""
    max_grad_norm: PositiveFloat = 5
    """A longer gradient is scaled down to this."""

    @model_validator(mode="after")
    def _every_name_needs_the_papers_parts(self) -> Self:
        if self.name_encoder and (self.reasoner, self.estimator) != ("mean", "variational"):
            raise ValueError(
                "name_encoder makes every entity a topic, which needs reasoner=mean and estimator=variational."
            )
        return self
