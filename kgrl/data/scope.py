"""What a user has said about a graph: the relations that matter, types, and what reasons must avoid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Scope:
    relations: Sequence[int] = ()
    """Those that are trained on and scored. With none, all are."""
    types: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The entities of each type."""
    closed: Sequence[int] = ()
    """Entities that no path passes through."""
    settled: Sequence[Sequence[int]] = ()
    """Facts that a person has reviewed, or has given as false. No audit reports them."""

    def kinds(self, entities: int) -> Tensor | None:
        """A number for each entity's narrowest type, or -1."""
        kinds = torch.full((entities,), -1)
        for number, name in enumerate(sorted(self.types, key=lambda name: (-len(self.types[name]), name))):
            kinds[list(self.types[name])] = number
        return kinds if self.types else None

    def covers(self, relations: Tensor) -> Tensor:
        wanted = relations.new_tensor(self.relations)
        return torch.isin(relations, wanted) if self.relations else torch.ones_like(relations, dtype=torch.bool)
