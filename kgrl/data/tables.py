"""The one reader of tables, in any format. Every cell is text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from kgrl.data.cells import Array, Column
from kgrl.data.delimited import split_text
from kgrl.data.formats import IN_MEMORY, Sheet, json_lines, read_sheets, sheet_of
from kgrl.data.text import canonical, error_at, read_text, unpacked
from kgrl.errors import UserError, unknown

Columns = Mapping[str, Sequence[str]]
"""The columns wanted, in their usual order, each with the other names that a header may give it."""

Rows = list[tuple[int, list[str]]]  # each with its line

_HEADER_WITHIN = 20  # rows


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    lines: Array
    """The line on which each row starts."""
    columns: dict[str, Column]
    others: dict[str, Column]
    """The other columns, by title or else by position."""
    guessed: bool
    """Neither a header nor the caller said which column is which, so the usual order was assumed."""

    def error(self, row: int, problem: str) -> UserError:
        return error_at(self.path, int(self.lines[row]), problem)

    def rows(self, *names: str) -> Iterator[tuple[str, ...]]:
        return zip(*(self.columns[name] for name in names), strict=True)

    def origins(self) -> list["Origin"]:
        carried = self.others | {name: cells for name, cells in self.columns.items() if name in ("label", "answers")}
        return [
            Origin(line, {key: cells[n] for key, cells in carried.items()})
            for n, line in enumerate(self.lines.tolist())
        ]

    def save(self, path: Path) -> None:
        """To a `.json` file for the text, and a `.npy` one beside it for the numbers."""
        columns = [*self.columns.values(), *self.others.values()]
        about = {"path": self.path.name, "columns": [*self.columns], "others": [*self.others], "guessed": self.guessed}
        path.write_text(json.dumps(about | {"texts": columns[0].texts}), encoding="utf-8")
        np.save(path.with_suffix(".npy"), np.stack([self.lines, *(each.codes for each in columns)]))

    @classmethod
    def load(cls, path: Path) -> Self:
        about = json.loads(path.read_bytes())
        lines, *rest = np.load(path.with_suffix(".npy"))
        cells = (Column(about["texts"], codes) for codes in rest)
        columns, others = (dict(zip(about[part], cells, strict=False)) for part in ("columns", "others"))
        return cls(Path(about["path"]), lines, columns, others, about["guessed"])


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
    grid, titled, delimited = _sheet(path, required, encoding, columns) if path is source else sheet_of(source)
    if not (rows := grid.top(_HEADER_WITHIN)):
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
        kept = np.arange(len(grid)) > header
        kept[[] if titled else grid.repeats(header)] = False
        if not (grid := grid.select(kept)) and not (
            gaps and "label" in positions
        ):  # an audit's export may list nothing
            raise UserError(f"{path} has a header and no rows.")
        if not delimited:  # no separator can have gone astray, so cells past the header are notes
            width = int(grid.widths.max(initial=len(titles)))
            titles = titles + [""] * (width - len(titles))

    found = {name: grid.column(position) for name, position in positions.items()}
    too_wide = (grid.widths > width) & bool(titles or guessed)
    missing = {} if gaps else {name: column.codes == 0 for name, column in found.items()}
    for row in np.logical_or.reduce([too_wide, *missing.values()]).nonzero()[0][:1]:
        problem = f"{grid.widths[row]} cells, not {width}. Quote a cell that holds the separator."
        if not too_wide[row]:
            name = next(name for name, empty in missing.items() if empty[row])
            problem = f"the {name} is missing. Each row needs: {', '.join(positions)}."
        raise error_at(path, grid.lines[row], problem)

    titles = titles or [str(position + 1) for position in range(width)]
    titles = [
        title if title and titles.count(title) == 1 else f"{title} {n}".strip() for n, title in enumerate(titles, 1)
    ]
    others = {title: grid.column(at) for at, title in enumerate(titles) if at not in positions.values()}
    return Table(path, grid.lines, found, others, guessed)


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
        return Sheet(split_text(path, text, _delimiter(path, text, required)), delimited=True)
    if len(sheets := [sheet for sheet in sheets if sheet.rows] or [Sheet.of([])]) > 1:
        spellings = _spellings(required, dict(zip(required, columns or (), strict=False)))
        sheets = [
            sheet
            for sheet in sheets
            if _find_header(path, sheet.rows.top(_HEADER_WITHIN), spellings, [*required])[0] is not None
        ]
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
            return sum(
                is_full(cells) for _, cells in split_text(path, text, delimiter, _HEADER_WITHIN).top(_HEADER_WITHIN)
            )
        except UserError:
            return 0

    delimiters, commas = "\t;," + "|" * ("head" in required), unpacked(path).suffix == ".csv"
    return max(delimiters, key=lambda delimiter: (full_rows(delimiter), delimiter == "," and commas))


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
