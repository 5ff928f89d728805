"""The one reader of tables, in any format. Every cell is text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from kgrl.data.formats import IN_MEMORY, Rows, Sheet, json_lines, read_sheets, sheet_of
from kgrl.data.text import canonical, error_at, read_text, unpacked
from kgrl.errors import UserError, unknown

Columns = Mapping[str, Sequence[str]]
"""The columns wanted, in their usual order, each with the other names that a header may give it."""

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

    def rows(self, *names: str) -> Iterator[tuple[str, ...]]:
        return zip(*(self.columns[name] for name in names), strict=True)

    def origins(self) -> list["Origin"]:
        carried = self.others | {name: cells for name, cells in self.columns.items() if name in ("label", "answers")}
        return [Origin(line, {key: cells[n] for key, cells in carried.items()}) for n, line in enumerate(self.lines)]


class Origin(NamedTuple):
    """Where a row stands in a user's file, and the cells of it that kgrl has no use for."""

    row: int
    cells: Mapping[str, Any]


def read_table(
    source: Path | Any,
    required: Columns,
    optional: Columns | None = None,
    *,
    columns: Sequence[str] | None = None,
    encoding: str = "auto",
    gaps: bool = False,
) -> Table:
    """Read the wanted columns of a file, or of an object that `sheet_of` takes.

    The header is the first of the top 20 rows that names every required column; what is above it is a title.
    Without one, columns come in their usual order. `columns` settles both: it gives, in the usual order,
    either the header's names or the positions (from 1) in a file with no header. An empty cell is an error
    unless `gaps` allows it.
    """
    wanted = {**required, **(optional or {})}
    if columns and not len(required) <= len(columns) == len(set(columns)) <= len(wanted):
        raise UserError(f"--columns takes one different column for each of: {', '.join(wanted)}.")
    path = source if isinstance(source, Path) else IN_MEMORY
    rows, titled, delimited = _sheet(path, required, encoding, columns) if path is source else sheet_of(source)
    if not rows:
        raise UserError(f"{path} is empty.")

    header, positions = _locate_columns(path, rows[:1] if titled else rows, wanted, len(required), columns)
    if titled and header is None and not columns:
        raise UserError(f"{path} has the columns {', '.join(rows[0][1])}. {header_advice(required)}")
    header = 0 if titled else header
    guessed = header is None and not columns
    titles = [] if header is None else rows[header][1]
    width = len(titles) or max(len(rows[0][1]), len(required))
    if guessed:
        if width > len(wanted):
            raise error_at(path, rows[0][0], f"{width} columns and no header. {header_advice(required)}")
        positions = {name: position for position, name in enumerate(wanted) if position < width}
    if header is not None:
        rows = [(line, cells) for line, cells in rows[header + 1 :] if titled or cells != titles]
        if not rows and not (gaps and "label" in positions):  # an audit's export may list nothing
            raise UserError(f"{path} has a header and no rows.")
        if not delimited:  # no separator can have gone astray, so cells past the header are notes
            width = max(len(cells) for _, cells in [(0, titles), *rows])
            titles = titles + [""] * (width - len(titles))

    for line, cells in rows:
        if len(cells) > width and (titles or guessed):
            raise error_at(path, line, f"{len(cells)} cells, not {width}. Quote a cell that holds the separator.")
        for name, position in positions.items():
            if not gaps and (position >= len(cells) or not cells[position]):
                raise error_at(path, line, f"the {name} is missing. Each row needs: {', '.join(positions)}.")

    def column(position: int) -> list[str]:
        return [cells[position] if position < len(cells) else "" for _, cells in rows]

    titles = titles or [str(position + 1) for position in range(width)]
    titles = [
        title if title and titles.count(title) == 1 else f"{title} {n}".strip() for n, title in enumerate(titles, 1)
    ]
    others = {title: column(position) for position, title in enumerate(titles) if position not in positions.values()}
    found = {name: column(position) for name, position in positions.items()}
    return Table(path, [line for line, _ in rows], found, others, guessed)


def read_json_lines(path: Path, wanted: Columns, encoding: str = "auto") -> list[tuple[int, dict[str, Any]]]:
    """Each line's number, and those of the wanted fields that its object has. The rest are under `others`."""
    rows = []
    for line, record in json_lines(path, encoding):
        if not isinstance(record, dict):
            raise error_at(path, line, "this is not a JSON object. JSON Lines has a whole one on each line.")
        fields = {_plain(key): value for key, value in record.items()}
        keys = ((name, _plain(key)) for name, others in wanted.items() for key in (*reversed(others), name))
        found = {name: key for name, key in keys if key in fields}  # the usual name wins
        others = {key: value for key, value in record.items() if _plain(key) not in found.values()}
        rows.append((line, {name: fields[key] for name, key in found.items()} | {"others": others}))
    if not rows:
        raise UserError(f"{path} is empty.")
    return rows


def header_advice(required: Columns) -> str:
    positions = ", or pass --columns with your header's names or, if there is no header, with positions such as 1,2,3"
    return f"Give the file a header with the names {', '.join(required)}{positions * ('head' in required)}."


def _sheet(path: Path, required: Columns, encoding: str, columns: Sequence[str] | None) -> Sheet:
    """Of a workbook's sheets, the only one that holds anything, or else the only one with the header."""
    if (sheets := read_sheets(path, encoding)) is None:
        text = canonical(read_text(path, encoding))
        return Sheet(list(_rows(path, text, _delimiter(path, text, required))), delimited=True)
    if len(sheets := [sheet for sheet in sheets if sheet.rows] or [Sheet([])]) > 1:
        spellings = _spellings(required, dict(zip(required, columns or (), strict=False)))
        sheets = [sheet for sheet in sheets if _find_header(path, sheet.rows, spellings, [*required])[0] is not None]
    if len(sheets) != 1:
        raise UserError(f"{path} has several sheets. Just one must have a header with the names {', '.join(required)}.")
    return sheets[0]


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
    delimiters, commas = "\t;," + "|" * ("head" in required), unpacked(path).suffix == ".csv"
    return max(delimiters, key=lambda delimiter: (full_rows(delimiter), delimiter == "," and commas))


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with no spaces around cells and no empty cells at the end."""
    # A TSV file may hold a stray quote, so there only a cell that is quoted as a whole loses its quotes.
    tabs = delimiter in "\t|"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=None if tabs else '"', skipinitialspace=True)
    unquote, line = tabs and '"' in text, 1
    try:
        for row in reader:
            inner = (text for cell in row for text in cell.split("\n")[1:]) if reader.line_num > line else ()
            if any(text.count(delimiter) >= max(len(row) - 1, 1) for text in inner):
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
            if len(spellings.get("head", ())) > 1 and plain[head := matches["head"][0]] in ("source", "from"):
                relation = matches["relation"][0]  # such a column may say where or when a fact comes from
                if head > relation and {*range(relation)} - {at for found in matches.values() for at in found}:
                    raise error_at(path, line, f"is {cells[head]!r} the head? Pass --columns with the three names.")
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
