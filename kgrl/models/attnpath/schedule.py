"""Which facts the agent walks in an epoch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgrl.graph import Segments
from kgrl.graph.noise import permutation

# A relation with n facts gets min(_PER_ROOT * sqrt(n), _PER_FACT * n) episodes: rules grow more slowly than facts.
_PER_ROOT, _PER_FACT = 400, 32


def schedule(facts: Tensor, relations: Sequence[int], episodes: int | None, seed: int) -> Tensor:
    """The fact of each episode. The facts of a relation take turns, in random order."""
    facts = facts[permutation(len(facts), seed)]
    facts = facts[facts[:, 1].argsort(stable=True)]
    counts = facts[:, 1].bincount()
    first, counts = (counts.cumsum(0) - counts)[list(relations)], counts[list(relations)]
    default = (_PER_ROOT * counts.sqrt()).minimum(_PER_FACT * counts).long()
    turns = Segments.of(default if episodes is None else torch.full_like(counts, episodes))
    return facts[turns.spread(first) + turns.count_from(torch.zeros_like(counts)) % turns.spread(counts)]
