"""What the paper's network cannot see: how concepts were mentioned, how many paths there are, and the other choices."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.graph import Graph
from kgrl.graph.noise import fold
from kgrl.models.kagnet.schemas import MARKS, Schemas

_DEGREE = 3  # about the spread of log degrees


class Cues(NamedTuple):
    pairs: Tensor  # [pairs, widths(hops)[0]]
    paths: Tensor  # [paths, widths(hops)[1]]


def widths(hops: int) -> tuple[int, int]:
    return 2 * MARKS + 2 + 4 * hops, hops + 1


def find_cues(schemas: Schemas, graph: Graph, entities: Tensor, relations: Tensor) -> Cues:
    """`entities` is [paths, hops + 1] and `relations` is [paths, hops], both padded with -1."""
    choice, pair = schemas.by_choice.row, schemas.by_pair.row
    question = schemas.by_question.row[choice]
    choices = schemas.choice_ptr.diff()[question, None]

    def over_choices(values: Tensor, key: Tensor, pairs: Tensor) -> Tensor:
        """Among the rows of one question that share a key: the mean over its choices of each one's largest value."""
        _, own = fold(key, choice[pairs]).unique(return_inverse=True)
        _, shared = fold(key, question[pairs]).unique(return_inverse=True)
        largest = torch.zeros_like(values).scatter_reduce_(0, own[:, None].expand_as(values), values, "amax")[own]
        return (
            torch.zeros_like(values).index_add_(0, shared, largest / own.bincount()[own, None])[shared] / choices[pairs]
        )

    counts, source = schemas.counts.float().log1p(), fold(schemas.pairs[:, 0].long(), 0)
    own = torch.cat([counts, (counts > 0).float()], 1)
    degrees = (graph.ptr[entities + 1] - graph.ptr[entities]).where(entities >= 0, 0).log1p() / _DEGREE
    pairs = (
        schemas.marks.flatten(1).float(),
        (graph.ptr[schemas.pairs + 1] - graph.ptr[schemas.pairs]).log1p() / _DEGREE,
        own,
        over_choices(own, source, torch.arange(len(own), device=own.device)),
    )
    # The share of the choices that this concept reaches by the same relations.
    usual = over_choices(counts.new_ones(len(pair), 1), fold(source[pair], *relations.unbind(1)), pair)
    return Cues(torch.cat(pairs, 1), torch.cat([degrees[:, 1:], usual], 1))
