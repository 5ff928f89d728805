"""Multiple-choice questions: splitting, and their form on disk."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kgrl.data.questions import MAX_LENGTH
from kgrl.data.splitting import shuffler, split_by_wording
from kgrl.data.text import tidy
from kgrl.data.words import words
from kgrl.errors import UserError

MAX_CHOICES = 100


class MultipleChoice(NamedTuple):
    text: str
    choices: tuple[str, ...]
    answer: int = -1
    """The place of the right choice, or -1 if it is not known."""
    id: str | None = None
    """As in the question's file."""

    @classmethod
    def typed(cls, asked: object) -> Self:
        """From a user's pair of a question and its choices."""
        if isinstance(asked, cls):
            return asked
        match asked:
            case [str(text), [*choices], *_] if all(isinstance(choice, str) for choice in choices):
                return cls(tidy(text).strip(), tuple(tidy(str(choice)).strip() for choice in choices))
        raise UserError("This model picks among choices. Give a question with a list of them: --choice A --choice B.")

    @property
    def right(self) -> list[bool]:
        """For each choice. One that repeats the right choice is right too."""
        return [self.answer >= 0 and choice == self.choices[self.answer] for choice in self.choices]

    def problem(self) -> str | None:
        """Why it cannot be asked, if it cannot."""
        if not self.text:
            return "the question is empty."
        if not 2 <= len(self.choices) <= MAX_CHOICES:
            return f"a question needs from 2 to {MAX_CHOICES} choices, and this has {len(self.choices)}."
        if not all(self.choices):
            return "a choice is empty."
        if max(map(len, (self.text, *self.choices))) > MAX_LENGTH:
            return f"a question or a choice may have {MAX_LENGTH:,} characters at most."
        if not -1 <= self.answer < len(self.choices):
            return "the answer is not one of the choices."
        return None


@dataclass(frozen=True)
class Choices:
    train: Sequence[MultipleChoice]
    valid: Sequence[MultipleChoice]
    test: Sequence[MultipleChoice]
    """Either all of these have answers, or none has."""
    note: str = ""
    """What a reader of any score on these questions must know."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self), ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text(encoding="utf-8"))
        train, valid, test = (
            [MultipleChoice(text, tuple(choices), *rest) for text, choices, *rest in saved[name]]
            for name in ("train", "valid", "test")
        )
        return cls(train, valid, test, saved["note"])


def build_choices(
    train: Iterable[MultipleChoice],
    valid: Iterable[MultipleChoice] = (),
    test: Iterable[MultipleChoice] = (),
    *,
    note: str = "",
    seed: int = 0,
) -> Choices:
    """Make splits that do not depend on the order of the rows. A missing `valid` or `test` is held out from `train`.

    Questions with the same words and the same right choice stay in one split. A given `test` keeps its order, and
    may have no answers.
    """
    splits = [
        [question._replace(choices=tuple(question.choices)) for question in each] for each in (train, valid, test)
    ]
    for split in splits:
        answered = split is not splits[2] or has_answers(split)
        for question in split:
            if problem := question.problem() or (answered and question.answer < 0 and "the answer is missing."):
                raise UserError(f"{question.id or question.text[:80]!r}: {problem}")
    pool, valid = (sorted(split, key=lambda each: (each[:3], each.id or "")) for split in splits[:2])
    kept, valid, test = split_by_wording(pool, valid, splits[2], wording, seed)
    order = shuffler(seed, "order")
    return Choices(sorted(kept, key=lambda question: order(question.text)), valid, test, note)


def has_answers(questions: Iterable[MultipleChoice]) -> bool:
    return any(question.answer >= 0 for question in questions)


def wording(question: MultipleChoice) -> str:
    """Many questions share a stem such as "Which is true?", so the stem alone does not tell them apart."""
    right = question.choices[question.answer : question.answer + 1] or sorted(question.choices)
    return "|".join(" ".join(words(text)) for text in (question.text, *right))
