"""Answers and their evidence, in the user's own names."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset


@dataclass(frozen=True)
class Fact:
    """Ids as the user's file has them. A label is the id itself where there is no readable name."""

    head: str
    relation: str
    tail: str
    head_label: str
    relation_label: str
    tail_label: str

    @classmethod
    def named(cls, data: "Dataset", fact: Sequence[int], **fields: Any) -> Self:
        head, relation, tail = fact
        ids = data.entities.ids[head], data.relations.ids[relation], data.entities.ids[tail]
        return cls(
            *ids,
            data.entities.label(head),
            data.relations.label(relation),
            data.entities.label(tail),
            **fields,
        )


@dataclass(frozen=True)
class Step(Fact):
    """A fact exactly as the graph states it, and which way it was walked."""

    forward: bool

    @classmethod
    def along(cls, data: "Dataset", start: int, moves: Iterable[Sequence[int]]) -> tuple[Self, ...]:
        """The path of a walk, given as (relation, entity reached) moves with no stays."""
        steps, here = [], start
        for edge, there in moves:
            backward, relation = divmod(edge, len(data.relations))
            fact = (there, relation, here) if backward else (here, relation, there)
            steps.append(cls.named(data, fact, forward=not backward))
            here = there
        return tuple(steps)


@dataclass(frozen=True)
class Evidence:
    side: Literal["for", "against"]
    weight: float
    """In log-odds. Above zero it speaks for the fact, whichever side brought it up."""
    path: tuple[Step, ...]


@dataclass(frozen=True)
class Verdict(Fact):
    probability: float
    verdict: bool
    known: bool
    """The graph holds this fact. It was judged without itself."""
    evidence: tuple[Evidence, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Unanswered:
    """A row of a file that could not be judged. It keeps its place among the answers."""

    head: str
    relation: str
    tail: str
    error: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
