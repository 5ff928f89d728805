"""Answers as CSV, for the way back into a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kgrl.evidence.records import ASKED, Completion, Evidence, Fact, Record, Suspect, Unanswered, Verdict
from kgrl.evidence.terminal import reason_text

if TYPE_CHECKING:
    from kgrl.data.tables import Origin

_FORMULA = re.compile(r"\s*(?![+-][\d.,]*$)[=+@-]")  # a signed number is none
_LAST = ("label", "error")


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text that starts like a formula gets an apostrophe. Excel takes UTF-8 only after a byte-order mark."""

    def inert(cell: Any) -> Any:
        cell = json.dumps(cell) if isinstance(cell, list | dict) else cell
        if not isinstance(cell, str):
            return cell
        return "'" * bool(_FORMULA.match(cell)) + cell.replace("\r", "\n")  # the writer would not quote a lone CR

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
    return "\ufeff" * (not text.getvalue().isascii()) + text.getvalue()


def answers_as_csv(answers: Sequence[Record], origins: Sequence["Origin | None"]) -> str:
    """A row for each verdict or answer, after the number and the other cells of the row that asked for it."""
    found = [(origin, row) for answer, origin in zip(answers, origins, strict=True) for row in _rows(answer)]
    ours = sorted(dict.fromkeys(key for _, row in found for key in row), key=lambda key: key in _LAST)
    shared = ["label"] * ("verdict" in ours)  # the input's labels go beside the verdicts
    theirs = list(dict.fromkeys(key for origin in origins if origin for key in origin.cells if key not in shared))
    numbered = ["row"] * any(origins)
    titles = [f"your {key}" if key.lower() in (*ours, "row") else key for key in theirs]
    lines: list[list[Any]] = [[*numbered, *ours, *titles] if found else ["head", "relation", "tail", "label"]]
    for origin, row in found:
        cells = origin.cells if origin else {}
        row |= {key: cells.get(key) for key in shared}
        lines.append([*(origin and origin.row for _ in numbered), *map(row.get, ours), *map(cells.get, theirs)])
    return to_csv(lines)


def _rows(answer: Any) -> Iterator[dict[str, Any]]:
    if isinstance(answer, Unanswered):
        yield {"head": answer.head, "relation": answer.relation, "tail": answer.tail, "error": answer.error}
    elif isinstance(answer, Verdict):
        row = _fact(answer) | {"probability": round(answer.probability, 4)}
        if isinstance(answer, Suspect):
            better = answer.likelier
            row |= {"likelier": better and better.label, "file": answer.file}
        else:
            row |= {"verdict": answer.verdict, "known": answer.known}
        yield row | _reasons(answer.evidence) | {"label": None}
    elif isinstance(answer, Completion):
        end = "head" if answer.query.head == ASKED else "tail"
        for each in answer.answers:
            filled: dict[str, Any] = {end: each.answer, f"{end}_label": each.label}
            row = _fact(replace(answer.query, **filled)) | {"probability": round(each.probability, 4)}
            yield row | _reasons(each.evidence) | {"note": answer.note, "label": None}
        if not answer.answers:
            yield _fact(answer.query) | {"note": answer.note}
    else:
        for each in answer.answers:
            row = {"question": answer.query, "answer": getattr(each, "label", each.answer)}
            note = getattr(each, "note", None) or getattr(answer, "note", None)
            yield row | {"probability": round(each.probability, 4), "for": _reasons(each.evidence)["for"], "note": note}
        if not answer.answers:
            yield {"question": answer.query, "error": getattr(answer, "error", None) or answer.note}


def _fact(fact: Fact) -> dict[str, Any]:
    ids = {part: getattr(fact, part) for part in ("head", "relation", "tail")}
    return ids | {
        f"{part} name": label for part, id_ in ids.items() if (label := getattr(fact, f"{part}_label")) != id_
    }


def _reasons(evidence: Sequence[Evidence]) -> dict[str, str]:
    return {side: "; ".join(reason_text(each) for each in evidence if each.side == side) for side in ("for", "against")}
