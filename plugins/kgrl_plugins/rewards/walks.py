"""Rewards that depend on one walk alone."""

import torch
from torch import Tensor

from kgrl.extend.rewards import Episodes, RewardShaper
from kgrl_plugins.rewards import EmbeddingOptions


class Reach(RewardShaper):
    needs = ("target",)

    def forward(self, episodes: Episodes) -> Tensor:
        return episodes.at_last_step(episodes.reached.float())


class Efficiency(RewardShaper):
    needs = ("target",)

    def forward(self, episodes: Episodes) -> Tensor:
        return episodes.at_last_step(episodes.reached / episodes.moved.sum(1).clamp(min=1))


class Invalid(RewardShaper):
    needs = ("invalid",)

    def forward(self, episodes: Episodes) -> Tensor:
        assert episodes.invalid is not None
        return -episodes.invalid.float()


class Plausibility(RewardShaper):
    """A walk that missed is paid log p(start, asked, end): little is lost if its end is a likely answer too."""

    needs = ("target", "encoder")
    options: EmbeddingOptions

    def forward(self, episodes: Episodes) -> Tensor:
        encoder = episodes.reward_encoder or episodes.encoder
        assert encoder is not None
        relation = episodes.asked % encoder.num_relations
        facts = torch.stack([episodes.start, relation, episodes.entities[:, -1]], 1)
        probability = encoder.probability(facts.where((relation == episodes.asked)[:, None], facts.flip(1)))
        return episodes.at_last_step(probability.log().clamp(min=self.options.floor) * ~episodes.reached)
