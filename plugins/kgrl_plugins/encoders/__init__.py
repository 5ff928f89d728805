"""The built-in graph encoders."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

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


@hookimpl
def kgrl_encoders() -> list[Plugin]:
    encoders: list[tuple[str, type[Options], str]] = [
        ("translation:TransE", TransEOptions, "A relation moves the head to the tail (Bordes et al. 2013)."),
        ("translation:TransD", VectorOptions, "TransE in a space of the relation's own (Ji et al. 2015)."),
        ("bilinear:DistMult", DistMultOptions, "The product of three vectors (Yang et al. 2015)."),
        ("bilinear:ComplEx", ComplExOptions, "DistMult in complex numbers (Trouillon et al. 2016)."),
        ("convolution:ConvE", ConvEOptions, "A convolution over the head and the relation (Dettmers et al. 2018)."),
    ]
    return [
        Plugin(place.partition(":")[2].lower(), summary, f"{__name__}.{place}", options)
        for place, options, summary in encoders
    ]
