"""Chooses the arguments that a user is shown."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kgrl.data.dataset import Dataset
from kgrl.evidence import Evidence, Step
from kgrl.graph.trees import JOINS, OTHER_HEAD
from kgrl.models.debate.game import SHOWN

UNSUPPORTED = "No supporting path was found"

_SLIGHT = 0.1  # a weight that is not worth showing


class Argument(NamedTuple):
    weight: float
    kind: int
    relations: Sequence[int]
    entities: Sequence[int]


def transcript(data: Dataset, fact: Sequence[int], arguments: Iterable[Argument], finding: float) -> list[Evidence]:
    """The strongest few on each side. An argument stands on the side that its weight helps, whoever made it."""
    found = [Evidence("against", finding, (), note=UNSUPPORTED)] if finding else []
    room, stay = {"for": SHOWN, "against": SHOWN}, 2 * len(data.relations)
    for weight, kind, relations, (start, *entities) in _strongest_first(arguments, len(data.relations)):
        if abs(weight) >= _SLIGHT and room["for" if weight > 0 else "against"]:
            path = Step.along(data, start, (move for move in zip(relations, entities, strict=True) if move[0] != stay))
            note = None if kind == JOINS else f"not {data.entities.label(fact[0 if kind == OTHER_HEAD else 2])}"
            found.append(Evidence("for" if weight > 0 else "against", weight, path, note=note))
            found[-1] = found[-1].reversed() if kind == OTHER_HEAD else found[-1]  # so that it ends at the rival
            room[found[-1].side] -= 1
    return sorted(found, key=lambda each: -abs(each.weight))


def _strongest_first(arguments: Iterable[Argument], relations: int) -> Iterator[Argument]:
    """Paths that differ only in which way their facts are stated say one thing, and their weights are added."""
    merged: dict[tuple[int, ...], Argument] = {}
    for each in sorted(arguments, key=lambda each: -abs(each.weight)):
        key = each.kind, *each.entities, *(relation % relations for relation in each.relations)
        merged[key] = merged[key]._replace(weight=merged[key].weight + each.weight) if key in merged else each
    yield from sorted(merged.values(), key=lambda each: -abs(each.weight))
