"""Random numbers as a function of a key, with no generator.

An example's noise depends on its key alone: not on its batch, rank or device, nor on what was drawn
before. That is what makes resuming exact, and an answer the same wherever it is computed.
"""

import numpy as np
import torch
from torch import Tensor

# SplitMix64's constants, as signed integers. Products wrap around, as they do in the original.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def fold(key: Tensor, *values: Tensor | int) -> Tensor:
    """A new int64 key from a key and further integers. Shapes broadcast."""
    for value in values:
        key = key + (torch.as_tensor(value, device=key.device) + 1) * _GAMMA
        for shift, factor in _ROUNDS:
            key = (key >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(key).mul_(factor)  # an unsigned shift
    return key


def key_of(rows: Tensor) -> Tensor:
    """A key for each row of integers, such as a fact, that depends on that row alone."""
    return fold(rows.new_zeros(len(rows)), *rows.unbind(1))


def uniform(key: Tensor, *shape: int) -> Tensor:
    """Float64 numbers in [0, 1), of shape `[*key.shape, *shape]`."""
    counter = torch.arange(torch.Size(shape).numel(), device=key.device)
    bits = fold(key[..., None], counter) & (2**52 - 1)
    return (bits.double() / 2**52).view(key.shape + shape)


def permutation(size: int, *seeds: int, first: int | None = None) -> Tensor:
    """The numbers below `size` in an order that the seeds decide, or the `first` of them."""
    keys = fold(torch.tensor(0, device="cpu"), *seeds, torch.arange(size, device="cpu")).numpy()
    some = np.arange(size) if first is None or first >= size else keys.argpartition(first)[:first]
    return torch.from_numpy(some[keys[some].argsort()])
