"""Chooses the arguments that a user is shown."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.evidence import Evidence, Step
from kgrl.models.debate.game import SHOWN
from kgrl.models.debate.walks.play import Arguments

_SIDES: tuple[Literal["for", "against"], ...] = ("for", "against")


def transcripts(data: Dataset, facts: Tensor, arguments: Arguments, weights: Tensor) -> Iterator[list[Evidence]]:
    """For each fact, the paths that each side brought up most often, strongest first.

    The most frequent paths are the ones that the verdict rests on; the strongest of hundreds would make a
    good case for anything. Standing still is left out, and a path's weight is its mean over the rollouts.
    """
    moves = torch.stack([arguments.relations, arguments.entities], -1)  # [query, rollout, turn, hop, 2]
    for head, debates, scores in zip(facts[:, 0].tolist(), moves.cpu(), weights.cpu(), strict=True):
        evidence = []
        for turn, side in enumerate(_SIDES):
            times: Counter[tuple[tuple[int, int], ...]] = Counter()
            total: dict[tuple[tuple[int, int], ...], float] = {}
            walks = debates[:, turn::2].flatten(0, 1).tolist()
            for walk, weight in zip(walks, scores[:, turn::2].flatten().tolist(), strict=True):
                if path := tuple((edge, entity) for edge, entity in walk if edge != data.graph.stay):
                    times[path] += 1
                    total[path] = total.get(path, 0.0) + weight
            shown = [
                Evidence(side, total[path] / count, Step.along(data, head, path))
                for path, count in times.most_common(SHOWN)
            ]
            evidence += sorted(shown, key=lambda argument: argument.weight, reverse=side == "for")
        yield evidence
