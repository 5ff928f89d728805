"""The agents, and how they learn to find paths."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from kgrl.extend.encoders import GraphEncoder
from kgrl.extend.rewards import Episodes, Rewards
from kgrl.graph import Environment, Graph
from kgrl.graph.difficulty import Difficulty
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.policy import Policy, Vectors
from kgrl.models.attnpath.walking import Walkers, Walks, walk

MAX_RATE = 0.9  # of either dropout, however easy the relation
_GIVEN_UP = -10.0  # a log-probability


class Finder(nn.Module):
    def __init__(
        self,
        graph: Graph,
        relations: Sequence[int],
        options: AttnPathOptions,
        encoder: GraphEncoder,
        reward_encoder: GraphEncoder | None,
    ) -> None:
        super().__init__()
        self.options, self.graph, self.stay = options, graph, graph.stay
        self.encoder, self.reward_encoder = encoder, reward_encoder
        self.rewards = Rewards(options.rewards, ("target", "invalid"), graph, encoder)
        agent = torch.zeros(graph.stay, dtype=torch.long)
        if options.agents == "per_relation":
            agent[list(relations)] = torch.arange(len(relations))
        width = encoder.entity_vectors().shape[1]
        policies = nn.ModuleList(Policy(width, graph.stay, options) for _ in range(int(agent.max()) + 1))
        self.policies = cast(Sequence[Policy], policies)
        self.agent = nn.Buffer(agent, persistent=False)  # for each relation and inverse

    @cached_property
    def _factor(self) -> Tensor:
        return Difficulty.of(self.graph).factor.float() if self.options.difficulty else torch.ones(self.stay)

    def read_vectors(self) -> None:
        """Call this after loading weights or changing device."""
        self.vectors = Vectors.of(self.encoder)
        self.factor = self._factor.to(self.agent.device)

    def walk(self, world: Environment, query: Tensor, triples: Tensor, keys: Tensor) -> Walks:
        """One episode for each triple, from its source towards its target."""
        factor, agent = self.factor[triples[:, 1]], self.agent[triples[:, 1]]
        rates = ((rate * factor).clamp(max=MAX_RATE) for rate in (self.options.dropout, self.options.action_dropout))
        walkers, order = Walkers(query, triples, keys, *rates), agent.argsort(stable=True)
        walks = [
            walk(policy, self.vectors, world, walkers.select(rows), self.options)
            for policy, rows in zip(self.policies, order.split(agent.bincount().tolist()), strict=False)
            if len(rows)
        ]
        back = order.argsort()
        return Walks(*(torch.cat(field)[back] for field in zip(*walks, strict=True)))

    def losses(self, triples: Tensor, walks: Walks) -> Tensor:
        """REINFORCE, an entropy bonus and L2, for each episode."""
        start, asked, target = triples.unbind(1)
        with torch.no_grad():
            acted = walks.relations != self.stay
            invalid = acted & (torch.arange(acted.shape[1], device=acted.device) % 2 == 0)
            walked = walks.relations, walks.entities, acted & ~invalid
            stance = torch.ones_like(walks.entropy)
            episodes = Episodes(start, asked, *walked, stance, target, None, invalid, self.encoder, self.reward_encoder)
            rewards = self.rewards(episodes)
            # A move answers for all that the walk earns from there on, and an invalid attempt for itself alone.
            credit = rewards.where(invalid, (rewards * ~invalid).flip(1).cumsum(1).flip(1))
            # Action dropout forces choices that the policy has given up. Blaming it for those would never end.
            credit *= (credit > 0) | (walks.log_prob > _GIVEN_UP)
        agents, agent = self.agent[asked].unique(return_inverse=True)
        squares = torch.stack([self.policies[number].squared_weights() for number in agents.tolist()])
        l2 = self.options.l2 * self.factor[asked] * squares[agent] / 2
        gain = (credit * walks.log_prob).sum(1) + self.options.entropy * walks.entropy
        return l2 - gain + self.rewards.loss(episodes)
