"""Rewards for reaching the target in a new way. Each remembers the paths of earlier batches, on all ranks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.extend.encoders import GraphEncoder
from kgrl.extend.rewards import Episodes, RewardShaper
from kgrl.graph import Graph
from kgrl.graph.noise import fold
from kgrl.ranks import join_ranks, sum_over_ranks
from kgrl_plugins.rewards import NoveltyOptions


class Diversity(RewardShaper):
    """Minus the mean cosine with the paths found for the same relation. A path is the sum of its relations."""

    needs = ("target", "encoder")

    def prepare(self, graph: Graph, encoder: GraphEncoder | None) -> None:
        assert encoder is not None
        # A mean of cosines is one product with the sum of the unit vectors. The last column counts them.
        self.found = nn.Buffer(torch.zeros(graph.stay, encoder.relation_vectors().shape[1] + 1))

    def forward(self, episodes: Episodes) -> Tensor:
        assert episodes.encoder is not None
        steps = F.embedding(episodes.relations * episodes.moved, episodes.encoder.edge_vectors())
        path = F.normalize((steps * episodes.moved[..., None]).sum(1), dim=1)
        earlier = self.found[episodes.asked]
        cosine = (path * earlier[:, :-1]).sum(1) / earlier[:, -1].clamp(min=1)
        new = F.pad(path, (0, 1), value=1) * episodes.reached[:, None]
        self.found.add_(sum_over_ranks(torch.zeros_like(self.found).index_add_(0, episodes.asked, new)))
        return episodes.at_last_step(-cosine * episodes.reached)


class Novelty(RewardShaper):
    """Counts each sequence of relations in a hash table, and pays less each time."""

    needs = ("target",)
    options: NoveltyOptions

    def prepare(self, graph: Graph, encoder: GraphEncoder | None) -> None:
        # Not a buffer, which DDP would broadcast on each step.
        self.counts = torch.zeros(min(graph.stay * 2**12, 2**21), dtype=torch.int32)

    def get_extra_state(self) -> Tensor:
        return self.counts

    def set_extra_state(self, state: Tensor) -> None:
        self.counts = state.clone()

    def forward(self, episodes: Episodes) -> Tensor:
        self.counts = self.counts.to(episodes.asked.device)
        steps = fold(episodes.asked[:, None], episodes.moved.cumsum(1), episodes.relations)
        slot = (steps * episodes.moved).sum(1) % len(self.counts)
        reward = episodes.reached * (self.counts[slot] + 1.0) ** -self.options.power
        slots, reached = join_ranks(torch.stack([slot, episodes.reached], 1)).unbind(1)
        self.counts.index_add_(0, slots, reached.int())
        return episodes.at_last_step(reward)
