"""The routes on offer to the agents, as the networks see them. Nothing here tells which entity is which."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgrl.graph import Segments
from kgrl.graph.routes import Routes
from kgrl.graph.trees import BOTH, FORWARD, KINDS, PATHS
from kgrl.models.debate.game import Stage

FEATURES = 12

_LENGTHS = 8  # that have tokens of their own


class Offers(NamedTuple):
    """Flat, and grouped by query."""

    query: Tensor  # [route]
    asked: Tensor  # [route]
    kind: Tensor  # [route]
    length: Tensor  # [route]
    tokens: Tensor  # [route, 2 + hops]: its kind and length, its last relation, and each relation in its place
    features: Tensor  # [route, FEATURES]

    @classmethod
    def of(cls, stage: Stage, rows: Segments, routes: Routes) -> Self:
        relations, stay = routes.relations, stage.world.graph.stay
        length = (relations != stay).sum(1)
        last = relations.gather(1, (length[:, None] - 1).clamp(min=0))
        shape = (length.clamp(max=_LENGTHS - 1) * len(KINDS) + routes.kind)[:, None]
        places = torch.arange(1 + stage.hops, device=length.device) * (stay + 1) + _LENGTHS * len(KINDS)
        tokens = torch.cat([shape, torch.cat([last, relations], 1) + places], 1)

        measures, crowds = routes.measures, routes.crowds
        chances = measures[:, FORWARD : BOTH + 1].sqrt() * 2
        features = torch.cat(
            [measures.clamp(min=1e-12).log() / 4, chances, crowds / 4, measures[:, PATHS, None] > 1], 1
        )
        return cls(rows.row, rows.spread(stage.facts[:, 1]), routes.kind, length, tokens, features)

    def select(self, routes: Tensor) -> "Offers":
        return Offers(*(field.index_select(0, routes) for field in self))


def count_tokens(stay: int, hops: int) -> int:
    return _LENGTHS * len(KINDS) + (1 + hops) * (stay + 1)
