import pytest
import torch
import torch.nn.functional as F

from kgrl.models.layers import linear, tanh
from kgrl.models.reinforce import OtherRollouts, RunningMean, Standardise


@pytest.mark.parametrize("rows", [3, 1000, 1024])
def test_linear_is_torchs(rows, monkeypatch):
    monkeypatch.setattr("kgrl.models.layers._CONVOLVE", True)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in ((rows, 96), (128, 96), (128,))]
    fast, slow, weights = linear(*inputs), F.linear(*inputs), torch.randn(rows, 128)
    torch.testing.assert_close(fast, slow, atol=1e-3, rtol=0)
    gradients = (torch.autograd.grad((result * weights).sum(), inputs) for result in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


def test_tanh_is_torchs():
    x = torch.linspace(-50, 50, 1001)
    torch.testing.assert_close(tanh(x), x.tanh())


def test_baselines():
    returns = torch.randn(5, 3, 2, 4) * 3 + 7
    torch.testing.assert_close(OtherRollouts()(returns)[:, 0], returns[:, 0] - returns[:, 1:].mean(1))
    pro = returns[:, :, 0]
    torch.testing.assert_close(Standardise()(returns)[:, :, 0], (pro - pro.mean()) / pro.std(correction=0))
    running = RunningMean(2, 4, rate=0.25)
    torch.testing.assert_close(running(returns), returns)
    torch.testing.assert_close(running(returns), returns - 0.25 * returns.mean((0, 1)))
