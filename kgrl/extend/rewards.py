"""The interface of reward shapers, and their weighted sum."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.extend.choices import Weighted
from kgrl.extend.encoders import GraphEncoder
from kgrl.extend.hooks import describe
from kgrl.graph import Graph
from kgrl.options import Options


@dataclass(frozen=True)
class Episodes:
    """A batch of walks. In a debate, each argument is one episode."""

    start: Tensor  # [episode], the entity where the walk begins
    asked: Tensor  # [episode], the relation in question: its inverse, for a walk from the tail
    relations: Tensor  # [episode, step], the edge taken, numbered as in `Graph`
    entities: Tensor  # [episode, step], the entity reached
    moved: Tensor  # [episode, step], false where the walker stayed in its place
    stance: Tensor  # [episode], 1 for a walker that argues for the fact and -1 for one against

    # What only some models have. A shaper names those that it reads in `needs`.
    target: Tensor | None = None  # [episode], the other end of the fact in question
    judge_score: Tensor | None = None  # [episode], a judge's log-odds for the fact, given this walk alone
    invalid: Tensor | None = None  # [episode, step], true where the walker tried a relation that its entity lacks
    encoder: GraphEncoder | None = None  # pretrained and frozen
    reward_encoder: GraphEncoder | None = None  # another, for judging facts. It cannot be needed: it may be None.

    @property
    def reached(self) -> Tensor:
        """[episode], whether the walk ended at its target. This needs `target`."""
        assert self.target is not None
        return self.entities[:, -1] == self.target

    def at_last_step(self, reward: Tensor) -> Tensor:
        """Pay each episode's reward when it ends: [episode] -> [episode, step]."""
        return nn.functional.pad(reward[:, None], (self.entities.shape[1] - 1, 0))


class RewardShaper(nn.Module):
    """Pays for each step of a batch of walks. A subclass must give `forward`."""

    needs: ClassVar[Collection[str]] = ()
    """The optional fields of `Episodes` that this shaper reads."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options

    def prepare(self, graph: Graph, encoder: GraphEncoder | None) -> None:
        """Called once, before any checkpoint is loaded. Make buffers whose sizes depend on the data here."""

    def forward(self, episodes: Episodes) -> Tensor:
        """[episode, step] rewards."""
        raise NotImplementedError

    def loss(self, episodes: Episodes) -> Tensor | float:
        """A mean over the episodes, which trains this shaper's parameters. No gradient passes through a reward."""
        return 0.0


NEEDS = ("target", "judge_score", "invalid", "encoder")


def build_shaper(name: str, options: Mapping[str, Any]) -> RewardShaper:
    plugin = registry.find("reward", name)
    factory, parsed = plugin.load(), plugin.options.parse(options)
    try:
        shaper = factory(parsed)
    except (AttributeError, TypeError) as error:
        raise UserError(
            f"The reward {name!r} is not a RewardShaper that takes its options. {describe(error)}"
        ) from error
    if not isinstance(shaper, RewardShaper):
        raise UserError(f"The reward {name!r} is not a RewardShaper.")
    if not set(shaper.needs) <= set(NEEDS):
        raise UserError(f"The reward {name!r}: `needs` must be a tuple of some of {NEEDS}, such as ('target',).")
    return shaper


class Rewards(nn.Module):
    """The weighted sum of the configured shapers. `offered` names the optional fields that the model fills."""

    def __init__(
        self,
        chosen: Mapping[str, Weighted],
        offered: Collection[str],
        graph: Graph,
        encoder: GraphEncoder | None = None,
    ) -> None:
        super().__init__()
        offered = [*offered, *(["encoder"] if encoder else [])]
        self.weights = {name: choice.weight for name, choice in chosen.items() if choice.weight}
        if not self.weights:
            raise UserError("model.rewards: at least one reward needs a weight other than 0.")
        self.shapers = nn.ModuleList()
        for name in self.weights:
            shaper = build_shaper(name, chosen[name].options)
            if missing := [need for need in shaper.needs if need not in offered]:
                raise UserError(f"The reward {name!r} needs {', '.join(missing)}, which this model does not have.")
            shaper.prepare(graph, encoder)
            self.shapers.append(shaper)

    @torch.no_grad()
    def forward(self, episodes: Episodes) -> Tensor:
        total, sums = torch.zeros_like(episodes.entities, dtype=torch.float32), []
        for (name, weight), shaper in zip(self.weights.items(), self.shapers, strict=True):
            reward = shaper(episodes)
            if not isinstance(reward, Tensor):
                raise UserError(f"The reward {name!r} gave a {type(reward).__name__}, not a tensor.")
            if reward.shape != total.shape:
                raise UserError(f"The reward {name!r} has shape {list(reward.shape)}, not {list(total.shape)}.")
            sums.append(total.add_(weight * reward).sum())
        for name, finite in zip(self.weights, torch.stack(sums).isfinite().tolist(), strict=True):
            if not finite:
                raise UserError(f"The reward {name!r} is not finite.")
        return total

    def loss(self, episodes: Episodes) -> Tensor | float:
        total: Tensor | float = 0.0
        for name, shaper in zip(self.weights, self.shapers, strict=True):
            loss = cast(RewardShaper, shaper).loss(episodes)
            if isinstance(loss, Tensor) and (loss.ndim or not loss.isfinite()):
                raise UserError(f"The loss of the reward {name!r} is not one finite number.")
            total = total + loss
        return total
