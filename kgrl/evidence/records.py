"""Answers and their evidence, in the user's own names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

ASKED = "?"


@dataclass(frozen=True, slots=True)
class Record:
    def to_json(self) -> dict[str, Any]:
        return _plain(self)


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict`, which copies every string and takes ten times as long."""
    if type(value) is tuple:
        return tuple(map(_plain, value))
    if (fields := getattr(value, "__dataclass_fields__", None)) is None:
        return value
    return {name: item if type(item := getattr(value, name)) is str else _plain(item) for name in fields}


@dataclass(frozen=True, slots=True)
class Fact(Record):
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


@dataclass(frozen=True, slots=True)
class Step(Fact):
    """A fact exactly as the graph states it, and which way it was walked."""

    forward: bool

    @property
    def start(self) -> tuple[str, str]:
        """The id and the label of the entity that it leaves."""
        return (self.head, self.head_label) if self.forward else (self.tail, self.tail_label)

    @property
    def end(self) -> tuple[str, str]:
        return (self.tail, self.tail_label) if self.forward else (self.head, self.head_label)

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


@dataclass(frozen=True, slots=True)
class Evidence:
    side: Literal["for", "against"]
    weight: float
    """In log-odds. Above zero it speaks for the fact, whichever side brought it up. For a choice among several, it is
    the path's share of the attention."""
    path: tuple[Step, ...]
    rule: str | None = None
    """The learnt rule that the path matches, if the model has rules."""
    note: str | None = None
    """What a path shows, if it does not join the fact's two ends. With no path, it is the whole finding."""

    def reversed(self) -> Self:
        """The same path, walked from its other end."""
        return replace(self, path=tuple(replace(step, forward=not step.forward) for step in self.path[::-1]))


@dataclass(frozen=True, slots=True)
class Verdict(Fact):
    probability: float
    verdict: bool
    known: bool
    """The graph holds this fact."""
    hidden: bool
    """If so, it was judged without itself. A model that walks no graph cannot do that."""
    evidence: tuple[Evidence, ...]
    false_share: float
    """The probability holds among facts of which this share is false."""
    log_odds: float
    prior: float | None
    """The log-odds before any evidence, if the model has them."""
    remainder: float | None
    """What is not shown: prior + the weights + remainder = log-odds."""


@dataclass(frozen=True, slots=True)
class Answer:
    answer: str
    label: str
    probability: float
    evidence: tuple[Evidence, ...]

    @classmethod
    def named(cls, data: "Dataset", entity: int, probability: float, evidence: Iterable[Evidence]) -> Self:
        return cls(data.entities.ids[entity], data.entities.label(entity), probability, tuple(evidence))


@dataclass(frozen=True, slots=True)
class Suspect(Verdict):
    """A fact of the graph, as an audit reports it."""

    file: str | None
    row: int | None
    """Its first row there, if the graph came from the user's own file."""
    likelier: Answer | None
    """Another tail, where the relation is nearly single-valued."""


@dataclass(frozen=True, slots=True)
class Completion(Record):
    query: Fact
    """With `?` at the end that was asked for."""
    answers: tuple[Answer, ...]
    note: str | None
    """Why there are no answers, or why they deserve little trust."""

    @classmethod
    def named(cls, data: "Dataset", query: Sequence[int], answers: Iterable[Answer], note: str | None) -> Self:
        backward, relation = divmod(query[1], len(data.relations))
        asked = "head" if backward else "tail"
        fact = replace(Fact.named(data, (query[0], relation, query[0])), **{asked: ASKED, f"{asked}_label": ASKED})
        return cls(fact, tuple(answers), note)


@dataclass(frozen=True, slots=True)
class Topic:
    """The entity that a question is about."""

    entity: str
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Reply(Record):
    query: str
    topic: Topic
    answers: tuple[Answer, ...]
    """The whole set, likeliest first. Each probability takes the topic as given."""
    note: str | None
    """Why the answers deserve little trust."""


@dataclass(frozen=True, slots=True)
class ConceptPair:
    """An entity that the question mentions, and one that a choice does."""

    question: str
    choice: str
    question_label: str
    choice_label: str
    weight: float
    """Its share of the attention on that choice's pairs."""


class Reasons(NamedTuple):
    pairs: tuple[ConceptPair, ...]
    evidence: tuple[Evidence, ...]


@dataclass(frozen=True, slots=True)
class RatedChoice:
    answer: str
    place: int
    """Among the choices as they were given, from 0."""
    probability: float
    pairs: tuple[ConceptPair, ...]
    evidence: tuple[Evidence, ...]
    note: str | None
    """That there is no evidence, if there is none."""

    @classmethod
    def of(cls, text: str, place: int, probability: float, reasons: Reasons) -> Self:
        note = None if reasons.evidence else "no evidence: scored from its text"
        return cls(text, place, probability, *reasons, note)


@dataclass(frozen=True, slots=True)
class Decision(Record):
    query: str
    answers: tuple[RatedChoice, ...]
    """Every choice, likeliest first."""
    id: str | None
    """As in the question's file."""


@dataclass(frozen=True, slots=True)
class Rule(Record):
    """A sequence of relations that leads from the head of a relation to its tail."""

    relation: str
    relation_label: str
    rule: str
    weight: float
    """What a match adds to the score of a training fact, on average."""
    support: int
    """How many of the training facts that were tried it predicts."""
    facts: int
    """How many were tried."""
    confidence: float
    """The share of its predictions that are true, for the heads of those facts."""
    example: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Unanswered(Record):
    """A row of a file that could not be judged. It keeps its place among the answers."""

    head: str
    relation: str
    tail: str
    error: str


@dataclass(frozen=True, slots=True)
class UnansweredQuestion(Record):
    query: str
    error: str
    answers: tuple[()] = ()
