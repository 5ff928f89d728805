"""Which facts the agent walks in an epoch, and how many the rules are weighed on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgrl.graph import Segments
from kgrl.graph.noise import permutation
from kgrl.graph.sorting import order_of

# A relation with n facts gets min(_PER_ROOT * sqrt(n), _PER_FACT * n) episodes: rules grow more slowly than facts.
_PER_ROOT, _PER_FACT = 400, 32
_LOGITS = 1e10  # episodes times the relations to choose among, which is what the time goes by
_RULE_FACTS, _ALL_RULE_FACTS, _FEWEST = 2000, 200_000, 50


def schedule(facts: Tensor, relations: Sequence[int], episodes: int | None, seed: int) -> Tensor:
    """The fact of each episode. The facts of a relation take turns, in random order."""
    order = permutation(len(facts), seed)
    order = order[order_of(facts[order, 1], int(facts[:, 1].max()) + 1)]
    counts = facts[:, 1].bincount()
    first, counts = (counts.cumsum(0) - counts)[list(relations)], counts[list(relations)]
    default = (_PER_ROOT * counts.sqrt()).minimum(_PER_FACT * counts)
    default = (default * (_LOGITS / (2 * len(counts)) / default.sum()).clamp(max=1)).ceil().long()
    turns = Segments.of(default if episodes is None else torch.full_like(counts, episodes))
    return facts[order[turns.spread(first) + turns.count_from(torch.zeros_like(counts)) % turns.spread(counts)]]


def count_rule_facts(counts: Sequence[int]) -> int:
    """The most that are taken from a relation, given how many each has."""
    limits = torch.arange(_FEWEST, _RULE_FACTS + 1, _FEWEST)
    affordable = torch.tensor(counts).minimum(limits[:, None]).sum(1) <= _ALL_RULE_FACTS
    return int(limits[affordable].max()) if affordable.any() else _FEWEST
