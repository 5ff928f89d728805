"""KagNet's options. This module imports no torch."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kgrl.extend.choices import EncoderChoice, Pretrained
from kgrl.options import Options


class StatementEncoder(EncoderChoice):
    name: str = "lstm"


class ConceptEncoder(Pretrained):
    name: str = "transe"
    epochs: PositiveInt = 10
    """The most passes over the training facts."""


class GroundingOptions(Options):
    hops: int = Field(3, ge=1, le=3)
    """The most facts in a path."""
    avoid: tuple[str, ...] = ()
    """Entities and relations that no path may use."""
    parallel: bool = True
    """Each fact between two entities makes a path of its own. Otherwise only the one that scores best does."""
    hub_penalty: NonNegativeFloat = 0.1
    """A fact's score is divided by the product of its two ends' degrees, to this power."""
    threshold: float = Field(0, ge=0, le=1)
    """A path that scores less is pruned, unless its pair has under three paths."""
    unjoined: bool = False
    """Keep the pairs of concepts that are left with no path."""
    pair_paths: int = Field(4, ge=1, le=100)
    """The most paths kept for a pair of concepts."""
    paths: PositiveInt = 24
    """The most paths kept for a choice."""


class KagNetOptions(Options):
    encoder: StatementEncoder = Field({}, validate_default=True)
    """A text encoder from `kgrl list encoders`, or a `name` beside that encoder's options."""
    statement: Literal["apart", "joined"] = "apart"
    """Encode the question and each choice on their own, or as one text, as in the paper."""
    tune: NonNegativeFloat | None = None
    """Epochs for which the text encoder trains, at a rate that falls to zero. It is then frozen, and its vectors are
    cached. With none, it trains to the end."""
    staged: bool = False
    """The graph network waits until the text encoder is frozen, as in the paper."""
    graph_encoder: ConceptEncoder = Field({}, validate_default=True)
    """It scores facts, and gives the first vectors of concepts and relations."""
    grounding: GroundingOptions = GroundingOptions()
    """How paths are found and pruned."""
    graph: Literal["real", "shuffled", "none"] = "real"
    """For controls: deal the relations out among the facts at random, or use the text alone."""
    gcn: tuple[PositiveInt, ...] = (16, 16)
    """The width of each layer of the GCN. It may have none."""
    relation_bases: NonNegativeInt = 0
    """Make it an R-GCN, in which each relation mixes this many matrices."""
    path_width: PositiveInt = 16
    """Of the path LSTM, in each direction."""
    pair_width: PositiveInt = 32
    """Of a concept pair's vector."""
    path_attention: bool = True
    """Otherwise a pair's paths are averaged."""
    pair_attention: bool = True
    """Otherwise a choice's pairs are averaged."""
    cues: bool = True
    """Tell the network how concepts were mentioned, and how many paths they have, beside those of the other choices.
    Let the pair's vector gate its paths'."""
    residual: bool = True
    """Add the graph network's score to the text's own."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """On the vectors of concepts and statements."""
    learning_rate: PositiveFloat = 0.008
    """Adam's. A pretrained text encoder has its own."""
    decay: PositiveInt | None = 100
    """The graph network's rate is divided by sqrt(1 + batches / decay)."""
    weight_decay: NonNegativeFloat = 0.01
    """As in AdamW."""
    max_grad_norm: PositiveFloat = 1
    """A longer gradient is scaled down to this."""

    @model_validator(mode="after")
    def _stages_need_an_end(self) -> Self:
        if self.staged and self.tune is None:
            raise ValueError("staged needs tune: the epochs after which the text encoder is frozen.")
        return self
