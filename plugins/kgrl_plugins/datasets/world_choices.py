"""Multiple-choice questions about `world`, made from its generated questions."""

from collections.abc import Iterator, Sequence
from random import Random

from kgrl.data.choices import MultipleChoice
from kgrl.data.questions import QuestionRow

_WRONG = 3


def generate(questions: Sequence[QuestionRow]) -> Iterator[MultipleChoice]:
    """The wrong choices answer other questions of the same kind, so the text alone says little."""
    answers: dict[int, list[str]] = {}
    for question in questions:
        answers.setdefault(question.line, []).append(_pick(question))
    for question in questions:
        text, right = question.text.replace("[", "").replace("]", ""), _pick(question)
        others = sorted({each for each in answers[question.line] if each not in question.answers and each not in text})
        if others:
            draw = Random(text)
            choices = sorted(
                [right, *sorted(others, key=lambda _: draw.random())[:_WRONG]], key=lambda _: draw.random()
            )
            yield MultipleChoice(text, tuple(choices), choices.index(right))


def _pick(question: QuestionRow) -> str:
    return question.answers[int(Random(question.text).random() * len(question.answers))]
