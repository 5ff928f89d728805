"""Multiple-choice questions from JSON Lines."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

from kgrl.data.choices import Choices, MultipleChoice, build_choices, has_answers
from kgrl.data.formats import JSON
from kgrl.data.question_files import split_files
from kgrl.data.tables import Columns, Origin, read_json_lines
from kgrl.data.text import canonical, error_at, unpacked
from kgrl.errors import UserError

_FIELDS: Columns = {
    "question": ("stem", "question_stem", "query", "text", "q"),
    "choices": ("options",),
    "answer": ("answerKey", "label"),
    "id": (),
}
_SHAPE = 'Each line needs "question" as text and "choices" as a list of texts, or else CommonsenseQA\'s shape.'


def holds_choices(path: Path, encoding: str = "auto") -> bool:
    """Whether a file of questions, or a folder of them, is multiple choice."""
    file = split_files(path)[0]
    if file is None or unpacked(file).suffix not in JSON:
        return False
    return any(_unnest(record).get("choices") for _, record in read_json_lines(file, _FIELDS, encoding))


def read_choices(path: Path, encoding: str = "auto", seed: int = 0) -> Choices:
    """One file of questions and answers, or a folder of train, valid and test files."""
    files = zip(split_files(path), (True, True, False), strict=True)
    train, valid, test = (read_choice_rows(file, encoding, answered) if file else [] for file, answered in files)
    return build_choices(train, valid, test, seed=seed)


def read_choice_rows(path: Path, encoding: str = "auto", answered: bool = False) -> list[MultipleChoice]:
    """Questions that all have an answer or, unless they must be `answered`, that all have none."""
    origins, questions, answers = _read(path, encoding)
    lines = [origin.row for origin in origins]
    for line, question in zip(lines, questions, strict=True):
        if problem := question.problem():
            raise error_at(path, line, problem)
    if any(answers):
        places = _places(path, lines, questions, answers)
        questions = [question._replace(answer=place) for question, place in zip(questions, places, strict=True)]
    if answered and not has_answers(questions):
        raise error_at(path, lines[0], 'there is no "answer". Only a test file may go without.')
    return questions


def read_asked_choices(path: Path, encoding: str = "auto") -> list[tuple[Origin, MultipleChoice]]:
    """Questions to be answered. Any answers are ignored, and a question may have a `problem`."""
    origins, questions, _ = _read(path, encoding)
    return list(zip(origins, questions, strict=True))


def _read(path: Path, encoding: str) -> tuple[list[Origin], list[MultipleChoice], list[dict[str, set[int]]]]:
    """Each row's origin, its question, and the choices that its answer names under each way of reading it."""
    if unpacked(path).suffix not in JSON:
        raise UserError(f"{path}: multiple-choice questions come as JSON Lines, in a .jsonl file. {_SHAPE}")
    origins, questions, answers = [], [], []
    for line, record in read_json_lines(path, _FIELDS, encoding):
        record = _unnest(record)
        labels, texts = _labels_and_texts(record.get("choices"))
        if not isinstance(record.get("choices"), list | dict) or not all(
            isinstance(text, str) for text in (record.get("question"), *texts, *labels)
        ):
            raise error_at(path, line, f"this is not a multiple-choice question. {_SHAPE}")
        question, *choices = (canonical(text).strip() for text in (record["question"], *texts))
        id_, answer = record.get("id"), record.get("answer")
        origins.append(Origin(line, record["others"]))
        questions.append(MultipleChoice(question, tuple(choices), id=None if id_ is None else str(id_)))
        answers.append(_readings(canonical("" if answer is None else str(answer)).strip(), choices, labels))
    return origins, questions, answers


def _unnest(record: dict[str, Any]) -> dict[str, Any]:
    inner = record.get("question")
    return record | inner | {"question": inner.get("stem")} if isinstance(inner, dict) else record


def _labels_and_texts(choices: Any) -> tuple[list[Any], list[Any]]:
    match choices:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):  # as Hugging Face exports it
            return labels, texts
        case dict():
            return list(choices), list(choices.values())
        case [dict(), *_] if all(isinstance(choice, dict) for choice in choices):
            return [each["label"] for each in choices if "label" in each], [each.get("text") for each in choices]
        case list():
            return [], choices
    return [], []


def _readings(answer: str, choices: list[str], labels: list[str]) -> dict[str, set[int]]:
    if not answer:
        return {}
    names = {"a label": labels} if len(labels) == len(choices) else {"a letter": list(ascii_uppercase[: len(choices)])}
    names["a choice's text"] = choices
    if not labels:
        names |= {f"a place from {first}": [str(first + n) for n in range(len(choices))] for first in (0, 1)}
    return {
        way: {place for place, name in enumerate(listed) if name == answer}
        or {place for place, name in enumerate(listed) if name.strip().casefold() == answer.casefold()}
        for way, listed in names.items()
    }


def _places(
    path: Path, lines: list[int], questions: list[MultipleChoice], answers: list[dict[str, set[int]]]
) -> list[int]:
    """`2` can be a choice, or a place counted from 0 or from 1. The one reading that fits every row is taken."""
    ways = set().union(*answers)
    for line, readings in zip(lines, answers, strict=True):
        if not any(readings.values()):
            raise error_at(
                path, line, "the answer is not one of the choices." if readings else "the answer is missing."
            )
        if not (fitting := {way for way in ways if readings.get(way)}):
            raise error_at(path, line, f"the answers above are each {' or '.join(sorted(ways))}, and this one is not.")
        ways = fitting
    ways = ways & {"a label"} or ways
    for line, question, readings in zip(lines, questions, answers, strict=True):
        if len({question.choices[place] for way in ways for place in readings[way]}) > 1:
            problem = f"the answer could be {' or '.join(sorted(ways))}. Give this file's answers as letters: A, B, ..."
            raise error_at(path, line, problem)
    return [min(readings[min(ways)]) for readings in answers]
