"""Questions from a user's file or folder."""

from pathlib import Path
from typing import Any

from kgrl.data.files import SPLITS, split_file
from kgrl.data.formats import JSON
from kgrl.data.questions import QuestionRow, Questions, build_questions, merge_rows
from kgrl.data.tables import Columns, Origin, read_json_lines, read_table
from kgrl.data.text import canonical, error_at, unpacked
from kgrl.errors import UserError
from kgrl.graph import Names

_QUESTION: Columns = {"question": ("questions", "query", "text", "q")}
_ANSWERS: Columns = {"answers": ("answer", "answer(s)", "a")}


def read_questions(path: Path, entities: Names, encoding: str = "auto", seed: int = 0) -> Questions:
    """One file of questions and answers, or a folder of train, valid and test files."""
    files = split_files(path)
    splits = [merge_rows(_by_id(read_question_rows(f, entities, encoding), entities)) if f else [] for f in files]
    if not any(entities.get(answer) is not None for row in splits[0] for answer in row.answers):
        raise error_at(
            Path(splits[0][0].file),
            splits[0][0].line,
            f"{splits[0][0].answers[0]!r} is not an entity of the graph, and neither is any other answer. Each row "
            "needs a question, then its answers as the graph spells them, with | between them.",
        )
    return build_questions(entities, *splits, seed=seed)


def split_files(path: Path) -> list[Path | None]:
    """The training, validation and test files of a folder. A file alone is for training."""
    files = [split_file(path, stems) for stems in SPLITS.values()] if path.is_dir() else [path, None, None]
    if files[0] is None:
        raise UserError(f"{path} holds no train.txt, train.tsv, train.csv or train.jsonl.")
    return files


def read_question_rows(path: Path, entities: Names, encoding: str = "auto") -> list[QuestionRow]:
    rows = []
    for (line, _), text, listed in _read(path, encoding, answered=True):
        if isinstance(listed, str):  # a name may itself hold a bar
            listed = [listed] if entities.get(listed) is not None else listed.split("|")
        if not isinstance(listed, list) or not all(isinstance(answer, str) for answer in listed):
            raise error_at(path, line, 'the answers must be "a|b" or ["a", "b"].')
        answers = [answer for each in listed if (answer := canonical(each).strip())]
        if not text or not answers:
            raise error_at(path, line, f"the {'answer' if text else 'question'} is missing.")
        rows.append(QuestionRow(text, answers, str(path), line))
    return rows


def read_question_texts(path: Path, encoding: str = "auto") -> list[tuple[Origin, str]]:
    """The questions of a file, which need not have answers."""
    return [(origin, text) for origin, text, _ in _read(path, encoding, answered=False)]


def _by_id(rows: list[QuestionRow], entities: Names) -> list[QuestionRow]:
    """An answer such as `18` can be one entity's id and another's label. The file's other answers say which."""
    names = {answer for row in rows for answer in row.answers}
    uses_ids = any(name in entities.labels and not entities.called(name) for name in names)
    uses_labels = any(entities.called(name) and name not in entities.numbers for name in names)

    def id_of(name: str, row: QuestionRow) -> str:
        as_id, as_label = [name] if name in entities.numbers else [], entities.called(name)
        if as_id and (uses_ids or not as_label) and not (as_label and uses_labels):
            return name
        ids = as_label if uses_labels and not uses_ids and name in entities.labels else sorted({*as_id, *as_label})
        if len(ids) > 1:
            problem = f"the answer {name!r} could be any of {', '.join(ids)}. Give this file's answers as ids."
            raise error_at(Path(row.file), row.line, problem)
        return ids[0] if ids else name

    return [row._replace(answers=[id_of(name, row) for name in row.answers]) for row in rows]


def _read(path: Path, encoding: str, answered: bool) -> list[tuple[Origin, str, Any]]:
    """Each row's origin, question and answers."""
    if unpacked(path).suffix not in JSON:
        required, optional = ({**_QUESTION, **_ANSWERS}, {}) if answered else (_QUESTION, _ANSWERS)
        if not answered and unpacked(path).suffix == ".csv":  # with no header, a comma may belong to the question
            optional = {}
        table = read_table(path, required, optional, encoding=encoding, gaps=True)
        answers = table.columns.get("answers", [""] * len(table.lines))
        return list(zip(table.origins(), table.columns["question"], answers, strict=True))
    rows = []
    for line, record in read_json_lines(path, {**_QUESTION, **_ANSWERS}, encoding):
        if not isinstance(text := record.get("question"), str):
            raise error_at(path, line, 'there is no "question" that is text.')
        rows.append((Origin(line, record["others"]), canonical(text).strip(), record.get("answers", "")))
    return rows
