"""Questions from a user's file or folder."""

from pathlib import Path
from typing import Any

from kgrl.data.files import SPLITS, split_file
from kgrl.data.questions import QuestionRow, Questions, build_questions
from kgrl.data.tables import Columns, canonical, error_at, read_json_lines, read_table
from kgrl.errors import UserError
from kgrl.graph import Names

_QUESTION: Columns = {"question": ("questions", "query", "text", "q")}
_ANSWERS: Columns = {"answers": ("answer", "answer(s)", "a")}
_JSON = (".jsonl", ".ndjson", ".json")


def read_questions(path: Path, entities: Names, encoding: str = "utf-8", seed: int = 0) -> Questions:
    """One file of questions and answers, or a folder of train, valid and test files."""
    files = [split_file(path, stems, _JSON) for stems in SPLITS.values()] if path.is_dir() else [path]
    if files[0] is None:
        raise UserError(f"{path} holds no train.txt, train.tsv, train.csv or train.jsonl.")
    splits = [read_question_rows(file, entities, encoding) if file else [] for file in files]
    if not any(entities.get(answer) is not None for row in splits[0] for answer in row.answers):
        raise error_at(
            files[0],
            splits[0][0].line,
            f"{splits[0][0].answers[0]!r} is not an entity of the graph, and neither is any other answer. Each row "
            "needs a question, then its answers as the graph spells them, with | between them.",
        )
    return build_questions(entities, *splits, seed=seed)


def read_question_rows(path: Path, entities: Names, encoding: str = "utf-8") -> list[QuestionRow]:
    rows = []
    for line, text, listed in _read(path, encoding, answered=True):
        if isinstance(listed, str):  # a name may itself hold a bar
            listed = [listed] if entities.get(listed) is not None else listed.split("|")
        if not isinstance(listed, list) or not all(isinstance(answer, str) for answer in listed):
            raise error_at(path, line, 'the answers must be "a|b" or ["a", "b"].')
        answers = [answer for each in listed if (answer := canonical(each).strip())]
        if not text or not answers:
            raise error_at(path, line, f"the {'answer' if text else 'question'} is missing.")
        rows.append(QuestionRow(text, answers, str(path), line))
    return rows


def read_question_texts(path: Path, encoding: str = "utf-8") -> list[str]:
    """The questions of a file, which need not have answers."""
    return [text for _, text, _ in _read(path, encoding, answered=False)]


def _read(path: Path, encoding: str, answered: bool) -> list[tuple[int, str, Any]]:
    """Each row's line, question and answers."""
    if path.suffix.lower() not in _JSON:
        required, optional = ({**_QUESTION, **_ANSWERS}, {}) if answered else (_QUESTION, _ANSWERS)
        table = read_table(path, required, optional, encoding=encoding, gaps=True)
        answers = table.columns.get("answers", [""] * len(table.lines))
        return list(zip(table.lines, table.columns["question"], answers, strict=True))
    rows = []
    for line, record in read_json_lines(path, {**_QUESTION, **_ANSWERS}, encoding):
        if not isinstance(text := record.get("question"), str):
            raise error_at(path, line, 'there is no "question" that is text.')
        rows.append((line, canonical(text).strip(), record.get("answers", "")))
    return rows
