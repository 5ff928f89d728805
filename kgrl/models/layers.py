"""Layers that give the usual results sooner."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ROW_BLOCK = 64
_CONVOLVE = torch.backends.cpu.get_cpu_capability() == "AVX512"


def pad_rows(x: Tensor) -> Tensor:
    """Add rows of zeros up to a round number. Doing so once, early, saves `linear` a copy each time."""
    extra = -len(x) % _ROW_BLOCK
    return torch.cat([x, x.new_zeros(extra, *x.shape[1:])]) if extra else x.contiguous()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` on `[rows, width]`.

    On a CPU, torch gives a matrix product to MKL and a convolution to oneDNN, which is twice as fast on AMD
    cores with AVX-512. With AVX2 it is no faster, and its gradient is slower. oneDNN builds a kernel for each shape
    that it meets, so rows are padded to a round number.
    """
    rows = len(x)
    if not (x.is_cpu and _CONVOLVE) or rows * weight.numel() < 2**23:
        return F.linear(x, weight, bias)
    # Channels last. On one thread, torch passes over oneDNN unless there are 16 images.
    image = pad_rows(x).view(16, -1, 1, x.shape[1]).permute(0, 3, 1, 2)
    y = F.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).flatten(0, 2)
    return y if len(y) == rows else y[:rows]


class Linear(nn.Linear):
    """A dense layer with Xavier weights and zero biases."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input.flatten(0, -2), self.weight, self.bias).unflatten(0, input.shape[:-1])


def mlp(*widths: int) -> nn.Sequential:
    """Dense layers with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def tanh(x: Tensor) -> Tensor:
    """On a CPU, going through the sigmoid is several times faster."""
    return (2 * x).sigmoid_().mul(2).sub_(1) if x.is_cpu and x.dtype == torch.float32 else x.tanh()
