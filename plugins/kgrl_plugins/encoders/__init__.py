"""The built-in graph and text encoders."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kgrl.extend import Options, Plugin, hookimpl

Rate = Annotated[float, Field(ge=0, lt=1)]


class VectorOptions(Options):
    width: PositiveInt = 100
    """The numbers in a vector."""


class TransEOptions(VectorOptions):
    norm: Literal[1, 2] = 2
    """Distances are L1 or L2."""


class DistMultOptions(VectorOptions):
    penalty: NonNegativeFloat = 0.05
    """The weight of the cubed 3-norm of a fact's vectors (Lacroix et al. 2018)."""


class ComplExOptions(DistMultOptions):
    width: PositiveInt = Field(100, multiple_of=2)
    """The real numbers in a vector: two for each complex one."""


class ConvEOptions(Options):
    width: int = Field(100, ge=20, multiple_of=10)
    """The numbers in a vector, which is folded into an image 10 wide."""
    channels: PositiveInt = 32
    """Filters of 3 by 3."""
    dropout: tuple[Rate, Rate, Rate] = (0.2, 0.2, 0.3)
    """On the image, on whole channels, and on the hidden layer."""


class BagOptions(Options):
    width: PositiveInt = 256
    """The numbers in a vector."""
    names: bool = False
    """Know the words of entities' names, besides those of the training questions."""


class LSTMOptions(Options):
    width: PositiveInt = Field(128, multiple_of=2)
    """The numbers in a vector: half for each direction."""
    noise: float = Field(0.12, ge=0, le=0.5)
    """In training, the share of words that are hidden, and of those swapped for others. Words also drift apart."""


class TransformerOptions(Options):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A name on the Hugging Face hub, or a folder."""
    learning_rate: PositiveFloat | None = 5e-5
    """For fine-tuning. With none, the model is frozen."""
    pooling: Literal["mean", "first"] = "mean"
    """A text's vector is the mean of its tokens', or the first token's."""
    dropout: bool = True
    """Train with the model's own dropout."""
    max_tokens: PositiveInt = 128
    """A longer text is cut."""


@hookimpl
def kgrl_encoders() -> list[Plugin]:
    encoders: list[tuple[str, type[Options], str]] = [
        ("translation:TransE", TransEOptions, "Graph: a relation moves the head to the tail (Bordes et al. 2013)."),
        ("translation:TransD", VectorOptions, "Graph: TransE in a space of the relation's own (Ji et al. 2015)."),
        ("bilinear:DistMult", DistMultOptions, "Graph: the product of three vectors (Yang et al. 2015)."),
        ("bilinear:ComplEx", ComplExOptions, "Graph: DistMult in complex numbers (Trouillon et al. 2016)."),
        ("convolution:ConvE", ConvEOptions, "Graph: a convolution over head and relation (Dettmers et al. 2018)."),
        ("bag:Bag", BagOptions, "Text: the sum of the vectors of its words."),
        ("recurrent:LSTM", LSTMOptions, "Text: an LSTM in each direction, over words and their stems."),
        ("transformer:Transformer", TransformerOptions, "Text: any Hugging Face model, by name or folder."),
    ]
    return [
        Plugin(place.partition(":")[2].lower(), summary, f"{__name__}.{place}", options)
        for place, options, summary in encoders
    ]
