"""Sorting and dividing many integers. On a CPU, NumPy does both with vector instructions, and torch does not."""

import numpy as np
import torch
from torch import Tensor


def ordered(keys: Tensor, distinct: bool = False) -> Tensor:
    """The keys, sorted. On a CPU, this reorders the tensor that is passed."""
    if keys.is_cpu:
        keys.numpy().sort()
    else:
        keys = keys.sort().values
    return keys.unique_consecutive() if distinct and (keys[1:] == keys[:-1]).any() else keys


def order_of(values: Tensor, bound: int) -> Tensor:
    """A stable `argsort` of values from 0 to below a bound."""
    bits = len(values).bit_length()
    if bound.bit_length() + bits > 63:
        return values.argsort(stable=True)
    return ordered((values << bits).add_(torch.arange(len(values), device=values.device))).bitwise_and_(2**bits - 1)


def quotients(values: Tensor, size: int) -> Tensor:
    return torch.from_numpy(np.floor_divide(values.numpy(), size)) if values.is_cpu else values // size


def divide(values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The quotients and the remainders."""
    return (whole := quotients(values, size)), values.sub(whole, alpha=size)
