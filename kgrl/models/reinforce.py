"""Baselines for REINFORCE. Each turns `[example, rollout, agent, step]` returns into advantages."""

import torch
from torch import Tensor, nn

from kgrl.ranks import mean_over_ranks


class RunningMean(nn.Module):
    """Subtracts a moving average of the returns, one for each agent and step."""

    def __init__(self, agents: int, steps: int, rate: float = 0.02) -> None:
        super().__init__()
        self.rate = rate
        self.mean = nn.Buffer(torch.zeros(agents, steps))

    def forward(self, returns: Tensor) -> Tensor:
        advantages = returns - self.mean
        self.mean.lerp_(mean_over_ranks(returns.mean((0, 1))), self.rate)
        return advantages


class Standardise(nn.Module):
    """Gives each agent's returns zero mean and unit variance over the batch."""

    def forward(self, returns: Tensor) -> Tensor:
        centred = returns - mean_over_ranks(returns.mean((0, 1, 3), keepdim=True))
        return centred / (mean_over_ranks(centred.square().mean((0, 1, 3), keepdim=True)).sqrt() + 1e-6)


class OtherRollouts(nn.Module):
    """Subtracts the mean return of the example's other rollouts, which cancels all that the walk cannot change."""

    def forward(self, returns: Tensor) -> Tensor:
        rollouts = returns.shape[1]
        return (returns - returns.mean(1, keepdim=True)) * rollouts / (rollouts - 1)
