"""The two kinds of encoder. Both register through `kgrl_encoders`."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class GraphEncoder(Protocol):
    def entity_vectors(self) -> Tensor:
        """[entities, width]."""

    def relation_vectors(self) -> Tensor:
        """[relations, width]."""

    def score(self, facts: Tensor) -> Tensor:
        """[..., 3] -> [...]. A likelier fact scores higher."""

    def probability(self, facts: Tensor) -> Tensor:
        """[..., 3] -> [...], between 0 and 1."""


@runtime_checkable
class TextEncoder(Protocol):
    def token_vectors(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """[texts, tokens, width] vectors, and a [texts, tokens] mask that is false on padding."""

    def sentence_vectors(self, texts: Sequence[str]) -> Tensor:
        """[texts, width]."""
