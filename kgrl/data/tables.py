"""The one reader of TSV, CSV and JSON Lines files. Every cell is text."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from kgrl.errors import UserError, unknown

Columns = Mapping[str, Sequence[str]]
"""The columns wanted, in their usual order, each with the other names that a header may give it."""

Rows = list[tuple[int, list[str]]]  # each with its line

_HEADER_WITHIN = 20  # rows
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]
    """The line on which each row starts."""
    columns: dict[str, list[str]]
    others: dict[str, list[str]]
    """The other columns, by title or else by position."""
    guessed: bool
    """Neither a header nor the caller said which column is which, so the usual order was assumed."""

    def error(self, row: int, problem: str) -> UserError:
        return error_at(self.path, self.lines[row], problem)


def read_text(path: Path, encoding: str = "utf-8") -> str:
    try:
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except LookupError:
        raise UserError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with --encoding "
            "(Excel writes cp1252 or utf-16)."
        )
    return text.removeprefix("\ufeff")


def canonical(text: str) -> str:
    """One spelling for text that looks the same: composed accents, and ordinary spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def tidy(typed: str) -> str:
    """Bytes that were not text arrive from a terminal as surrogates, which no tokeniser takes."""
    return canonical(typed.encode(errors="replace").decode())


def read_table(
    path: Path,
    required: Columns,
    optional: Columns | None = None,
    *,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    gaps: bool = False,
) -> Table:
    """Read the wanted columns of a file.

    The header is the first of the top 20 rows that names every required column; what is above it is a title.
    Without one, columns come in their usual order. `columns` settles both: it gives, in the usual order,
    either the header's names or the positions (from 1) in a file with no header. An empty cell is an error
    unless `gaps` allows it.
    """
    wanted = {**required, **(optional or {})}
    if columns and not len(required) <= len(columns) == len(set(columns)) <= len(wanted):
        raise UserError(f"--columns takes one different column for each of: {', '.join(wanted)}.")
    text = canonical(read_text(path, encoding))
    rows = list(_rows(path, text, _delimiter(path, text, required)))
    if not rows:
        raise UserError(f"{path} is empty.")

    header, positions = _locate_columns(path, rows, wanted, len(required), columns)
    guessed = header is None and not columns
    titles = [] if header is None else rows[header][1]
    width = len(titles) or max(len(rows[0][1]), len(required))
    if guessed:
        if width > len(wanted):
            raise error_at(path, rows[0][0], f"{width} columns and no header. {header_advice(required)}")
        positions = {name: position for position, name in enumerate(wanted) if position < width}
    if header is not None:
        rows = [(line, cells) for line, cells in rows[header + 1 :] if cells != titles]
        if not rows:
            raise UserError(f"{path} has a header and no rows.")

    for line, cells in rows:
        if len(cells) > width and (titles or guessed):
            raise error_at(path, line, f"{len(cells)} cells, not {width}. Quote a cell that holds the separator.")
        for name, position in positions.items():
            if not gaps and (position >= len(cells) or not cells[position]):
                raise error_at(path, line, f"the {name} is missing. Each row needs: {', '.join(positions)}.")

    def column(position: int) -> list[str]:
        return [cells[position] if position < len(cells) else "" for _, cells in rows]

    titles = titles or [str(position + 1) for position in range(width)]
    others = {title: column(position) for position, title in enumerate(titles) if position not in positions.values()}
    found = {name: column(position) for name, position in positions.items()}
    return Table(path, [line for line, _ in rows], found, others, guessed)


def read_json_lines(path: Path, wanted: Columns, encoding: str = "utf-8") -> list[tuple[int, dict[str, Any]]]:
    """Each line's number, and those of the wanted fields that its object has. Numbers stay text."""
    rows = []
    for line, text in enumerate(read_text(path, encoding).split("\n"), 1):
        if not text.strip():
            continue
        try:
            record = json.loads(text, parse_int=str, parse_float=str)
            json.dumps(record, ensure_ascii=False).encode()  # an escape can spell half a character
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise error_at(path, line, "this is not a JSON object. JSON Lines has one whole object on each line.")
        fields = {_plain(key): value for key, value in record.items()}
        keys = ((name, _plain(key)) for name, others in wanted.items() for key in (*reversed(others), name))
        rows.append((line, {name: fields[key] for name, key in keys if key in fields}))  # the usual name wins
    if not rows:
        raise UserError(f"{path} is empty.")
    return rows


def header_advice(required: Columns) -> str:
    positions = ", or pass --columns with your header's names or, if there is no header, with positions such as 1,2,3"
    return f"Give the file a header with the names {', '.join(required)}{positions * ('head' in required)}."


def _delimiter(path: Path, text: str, required: Columns) -> str:
    """The separator that splits most of the top rows into enough cells. For one column, it is the header's."""
    titles = {_plain(title) for name, others in required.items() for title in (name, *others)}

    def is_full(cells: list[str]) -> bool:
        return len(cells) >= len(required) if len(required) > 1 else not titles.isdisjoint(map(_plain, cells))

    def full_rows(delimiter: str) -> int:
        try:
            return sum(is_full(cells) for _, cells in islice(_rows(path, top, delimiter), _HEADER_WITHIN))
        except UserError:
            return 0

    top = "\n".join(text[: 2**20].split("\n")[:-1]) if len(text) > 2**20 else text
    return max("\t;,", key=lambda delimiter: (full_rows(delimiter), delimiter == "," and path.suffix == ".csv"))


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with no spaces around cells and no empty cells at the end."""
    # A TSV file may hold a stray quote, so there only a cell that is quoted as a whole loses its quotes.
    tabs = delimiter == "\t"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=None if tabs else '"', skipinitialspace=True)
    unquote, line = tabs and '"' in text, 1
    try:
        for row in reader:
            if reader.line_num > line and any(delimiter in cell for cell in row if "\n" in cell):
                raise error_at(path, line, "a quote opens here and swallows the next row. Close it.")
            cells = [_unquote(cell.strip()) for cell in row] if unquote else [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise error_at(path, line, f"{error}. Is a quote left open?") from None


def _locate_columns(
    path: Path, rows: Rows, wanted: Columns, required: int, columns: Sequence[str] | None
) -> tuple[int | None, dict[str, int]]:
    """The header's place among the rows, if there is one, and the position of each column that was found."""
    chosen = dict(zip(wanted, columns or (), strict=False))
    if chosen and all(column.isdecimal() and int(column) > 0 for column in chosen.values()):
        header, named = _find_header(path, rows, _spellings(wanted, {}), list(wanted)[:required])
        return header, named | {name: int(column) - 1 for name, column in chosen.items()}
    header, positions = _find_header(path, rows, _spellings(wanted, chosen), list(wanted)[: len(chosen) or required])
    if header is None and chosen:
        titles = max((cells for _, cells in rows[:_HEADER_WITHIN]), key=len)
        missing = (column for column in chosen.values() if _plain(column) not in map(_plain, titles))
        raise UserError(f"{path}: {unknown('column', next(missing, ''), titles)}")
    return header, positions


def _find_header(
    path: Path, rows: Rows, spellings: Columns, needed: Sequence[str]
) -> tuple[int | None, dict[str, int]]:
    for index, (line, cells) in enumerate(rows[:_HEADER_WITHIN]):
        plain = [_plain(cell) for cell in cells]
        matches = {
            name: [position for position, title in enumerate(plain) if title == _plain(names[0])]
            or [position for position, title in enumerate(plain) if title in map(_plain, names)]
            for name, names in spellings.items()
        }
        if all(matches[name] for name in needed):
            for name, found in matches.items():
                if len(found) > 1:
                    rivals = " and ".join(repr(cells[position]) for position in found)
                    raise error_at(path, line, f"{rivals} could each be the {name}. Rename one, or pass --columns.")
            if any(len(above) == len(cells) and all(above) for _, above in rows[:index]):
                raise error_at(path, line, "this header has rows of data above it. Move it to the top.")
            return index, {name: found[0] for name, found in matches.items() if found}
    return None, {}


def _spellings(wanted: Columns, chosen: Mapping[str, str]) -> Columns:
    return {name: [chosen[name]] if name in chosen else [name, *others] for name, others in wanted.items()}


def _plain(cell: str) -> str:
    return re.sub(r"[\s_#-]", "", cell).casefold()


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if _QUOTED.fullmatch(cell) else cell


def error_at(path: Path, line: int, problem: str) -> UserError:
    return UserError(f"{path}, line {line}: {problem}")
