"""Pairs each true training fact with a false one."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from kgrl.data.module import FactBatch
from kgrl.data.negatives import Negatives
from kgrl.graph.noise import fold, uniform
from kgrl.models.debate.options import Mixture


class Pairs(NamedTuple):
    """A batch, and then its false facts. One that does not exist stays at no weight, so all ranks do the same work."""

    facts: Tensor
    labels: Tensor
    keys: Tensor
    weights: Tensor
    # A true fact is seen with one true answer missing. So is a false fact, or the gap would give the label away.
    hidden: Tensor  # [query, 2, 3]


def swapped(negatives: Negatives, batch: FactBatch, end: Literal["head", "tail"]) -> Pairs:
    """As in the paper: one end gives way to any entity that has that role elsewhere."""
    false, exists = (negatives.swap_head if end == "head" else negatives.swap_tail)(batch.facts, fold(batch.keys, 0))
    facts, labels, keys = _joined(batch, false)
    # When heads are swapped, each (relation, tail) must be true as often as false.
    unpaired = batch.labels & ~exists if end == "head" else torch.zeros_like(exists)
    rivals = facts.where(labels[:, None], negatives.true_rival(facts, fold(keys, 2)))
    weights = torch.cat([~unpaired, exists & batch.labels]).float()
    return Pairs(facts, labels, keys, weights, torch.stack([facts, rivals], 1))


def mixed(negatives: Negatives, batch: FactBatch, shares: Mixture) -> Pairs:
    """Mistakes of several kinds, as a judge will meet them."""
    graph, key = negatives.graph, fold(batch.keys, 0)
    end, source, seen = uniform(fold(batch.keys, 3), 3).unbind(1)
    heads = ((end < shares.heads) & negatives.can_swap(graph.invert(batch.facts))) | ~negatives.can_swap(batch.facts)
    triples = batch.facts.where(~heads[:, None], graph.invert(batch.facts))
    false, exists = negatives.swap_tail(triples, key)
    for chosen, other in (
        (source < shares.popular, negatives.popular_tail(triples, key)),
        ((source >= 1 - shares.strays) | ~exists, negatives.any_tail(triples, key)),
    ):
        chosen &= ~graph.contains(other)
        false, exists = other.where(chosen[:, None], false), exists | chosen
    false = false.where(~heads[:, None], graph.invert(false))

    facts, labels, keys = _joined(batch, false)
    true = batch.facts.where(batch.labels[:, None], negatives.true_rival(batch.facts, key))
    rivals = true.repeat(2, 1).where((labels | (seen >= shares.contradicted).repeat(2))[:, None], facts)
    weights = torch.cat([torch.ones_like(exists), exists & batch.labels]).float()
    return Pairs(facts, labels, keys, weights, torch.stack([facts, rivals], 1))


def _joined(batch: FactBatch, false: Tensor) -> FactBatch:
    labels = torch.cat([batch.labels, torch.zeros_like(batch.labels)])
    return FactBatch(torch.cat([batch.facts, false]), labels, torch.cat([fold(batch.keys, 1), fold(batch.keys, 2)]))
