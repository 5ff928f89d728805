"""Questions whose answers are entities: numbering, splitting, and their form on disk."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kgrl.data.splitting import shuffler, split_by_wording
from kgrl.data.words import words
from kgrl.errors import UserError
from kgrl.graph import Names

MAX_LENGTH = 1000
"""The most characters in a question."""
BRACKETS = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])+)\]")

_LINES_SHOWN = 20

log = logging.getLogger(__name__)


class QuestionRow(NamedTuple):
    """A question as a file gives it. Its text may have the topic entity in square brackets."""

    text: str
    answers: Sequence[str]
    file: str = ""
    line: int = 0
    group: str = ""
    """A name under which it is also scored, with the rest of its group."""


class Question(NamedTuple):
    text: str
    """With no brackets."""
    answers: tuple[int, ...]
    unknown: int
    """How many further answers are not in the graph."""
    topic: int
    """The entity that was in brackets, or -1."""
    file: str
    line: int
    group: str


@dataclass(frozen=True)
class Questions:
    train: Sequence[Question]
    valid: Sequence[Question]
    test: Sequence[Question]
    paraphrased: Sequence[Question] = ()
    """The test questions in other words. They are scored apart."""
    note: str = ""
    """What a reader of any score on these questions must know."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self), ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text(encoding="utf-8"))
        train, valid, test, paraphrased = (
            [Question(text, tuple(answers), *rest) for text, answers, *rest in saved[name]]
            for name in ("train", "valid", "test", "paraphrased")
        )
        return cls(train, valid, test, paraphrased, saved["note"])


def build_questions(
    entities: Names,
    train: Sequence[QuestionRow],
    valid: Sequence[QuestionRow] = (),
    test: Sequence[QuestionRow] = (),
    *,
    paraphrased: Sequence[QuestionRow] = (),
    labelled: float = 1.0,
    note: str = "",
    seed: int = 0,
) -> Questions:
    """Make splits that do not depend on the order of the rows. A missing `valid` or `test` is held out from `train`.

    Rows of `train` with the same text are one question, with all their answers. Questions with the same words stay
    in one split. Only a share of the training questions, `labelled`, keep their topic entity.
    """
    numbered = [_number(rows, entities) for rows in (merge_rows(train), valid, test, paraphrased)]
    report([q for split in numbered[:3] for q in split if q.unknown], "have an answer that is not in the graph")
    kept, *held_out = split_by_wording(numbered[0], numbered[1], numbered[2], _wording, seed)
    order = shuffler(seed, "labels")
    kept.sort(key=lambda question: order(question.text))
    labels = round(labelled * len(kept))
    kept[labels:] = [question._replace(topic=-1) for question in kept[labels:]]
    return Questions(kept, held_out[0], held_out[1], numbered[3], note)


def take_brackets(text: str, entities: Names) -> tuple[str, int]:
    """The text without the square brackets around its topic entity, and that entity or -1."""
    for match in BRACKETS.finditer(text):
        if (topic := entities.get(match[1].strip())) is not None:
            return text[: match.start()] + match[1] + text[match.end() :], topic
    return text, -1


def report(questions: Sequence[Question], problem: str) -> None:
    """Warn of some questions, by count and by line."""
    if not questions:
        return
    lines: dict[str, list[str]] = {}
    for file, line in sorted((question.file, question.line) for question in questions)[:_LINES_SHOWN]:
        lines.setdefault(file, []).append(str(line))
    places = "; ".join(f"{file} line{'s' * (len(found) > 1)} {', '.join(found)}" for file, found in lines.items())
    more = f", and {len(questions) - _LINES_SHOWN:,} more" * (len(questions) > _LINES_SHOWN)
    log.warning("%s question(s) %s: %s%s.", f"{len(questions):,}", problem, places.strip(), more)


def merge_rows(rows: Iterable[QuestionRow]) -> list[QuestionRow]:
    """Rows whose texts differ in brackets at most are one question, with all their answers."""
    alike: dict[str, list[QuestionRow]] = {}
    for row in rows:
        alike.setdefault(row.text.replace("[", "").replace("]", ""), []).append(row)
    return [
        min(same, key=lambda row: ("[" not in row.text, row.text))._replace(
            answers=[a for row in same for a in row.answers]
        )
        for same in alike.values()
    ]


def _number(rows: Iterable[QuestionRow], entities: Names) -> list[Question]:
    questions = []
    for row in rows:
        if len(row.text) > MAX_LENGTH:
            raise UserError(f"{row.file}, line {row.line}: a question may have {MAX_LENGTH:,} characters at most.")
        found = [entities.get(answer) for answer in set(row.answers)]
        answers = tuple(sorted({entity for entity in found if entity is not None}))
        text, topic = take_brackets(row.text, entities)
        questions.append(Question(text, answers, found.count(None), topic, row.file, row.line, row.group))
    return sorted(questions)


def _wording(question: Question) -> str:
    return " ".join(words(question.text))
