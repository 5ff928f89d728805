"""Where the parts of a picture go. The templates draw them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from textwrap import wrap
from typing import NamedTuple

from kgrl.evidence.records import Evidence

WIDTH = 340  # it fits a phone at full size
_ROW, _MARGIN, _LETTER, _LINE = 92, 24, 6.8, 14
_COLUMNS = 3


class Label(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    lines: list[str]
    full: str
    style: str

    @classmethod
    def at(cls, x: float, y: float, text: str, room: float, style: str) -> "Label":
        wide = 2 if any(letter >= "\u2e80" for letter in text) else 1  # Chinese, Japanese and Korean
        lines = wrap(text.replace("_", " "), int((room - 14) / _LETTER / wide), max_lines=2, placeholder="…") or [
            text[:1]
        ]
        return cls(x, y, max(map(len, lines)) * _LETTER * wide + 12, len(lines) * _LINE + 8, lines, text, style)


class Arrow(NamedTuple):
    points: list[tuple[float, float]]
    """From the fact's head to its tail."""
    side: str


class Picture(NamedTuple):
    height: float
    arrows: list[Arrow]
    labels: list[Label]


def draw(evidence: Sequence[Evidence]) -> Picture:
    """Each of the first paths runs down a column. Paths that start or end at one entity share it."""
    evidence = evidence[:_COLUMNS]
    rows, room = max(len(each.path) for each in evidence), WIDTH / len(evidence)
    visits = [[step.start for step in each.path] + [each.path[-1].end] for each in evidence]
    arrows, nodes, names = [], {}, []
    for column, (each, entities) in enumerate(zip(evidence, visits, strict=True)):
        x, stops = (column + 0.5) * room, []
        for place, (entity, label) in enumerate(entities):
            end = 0 if place == 0 else -1 if place == len(entities) - 1 else None
            same = [n for n, other in enumerate(visits) if end is not None and other[end][0] == entity] or [column]
            same = same if same == list(range(same[0], same[-1] + 1)) else [column]
            centre, y = (same[0] + same[-1] + 1) / 2 * room, _MARGIN + _ROW * rows * place / len(each.path)
            nodes[centre, y] = Label.at(centre, y, label, room * len(same), "node" if end is None else "node end")
            stops.append(nodes[centre, y])
        for step, (above, below) in zip(each.path, pairwise(stops), strict=True):
            middle = x, (above.y + below.y) / 2
            points = [
                (_towards(above, x), above.y + above.height / 2),
                middle,
                (_towards(below, x), below.y - below.height / 2),
            ]
            arrows.append(Arrow(points if step.forward else points[::-1], each.side))
            names.append(Label.at(*middle, _short(step.relation_label), room, "edge"))
    return Picture(2 * _MARGIN + _ROW * rows, arrows, [*names, *nodes.values()])


def _towards(node: Label, x: float) -> float:
    return min(max(x, node.x - node.width / 2 + 6), node.x + node.width / 2 - 6)


def _short(relation: str) -> str:
    """Such as Freebase's /people/person/profession, whose end says most."""
    return relation.rstrip("/").rpartition("/")[2] if relation.startswith("/") else relation


class Chart(NamedTuple):
    title: str
    lines: Mapping[str, list[tuple[float, float]]]
    """Points as shares of the two axes."""
    x: tuple[float, float]
    y: tuple[float, float]
    across: str

    @classmethod
    def of(cls, title: str, lines: Mapping[str, Sequence[tuple[float, float]]], across: str) -> "Chart":
        x, y = (
            (min(axis), max(axis)) for axis in zip(*(point for line in lines.values() for point in line), strict=True)
        )

        def share(value: float, low: float, high: float) -> float:
            return (value - low) / (high - low) if high > low else 0.5

        return cls(
            title, {k: [(share(a, *x), share(b, *y)) for a, b in line] for k, line in lines.items()}, x, y, across
        )
