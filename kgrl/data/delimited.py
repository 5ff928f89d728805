"""Splits text into rows and cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path

from kgrl.data.cells import BLOCK, Grid
from kgrl.data.text import error_at

_PIECE = 2**20  # characters
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def split_text(path: Path, text: str, delimiter: str, most: int | None = None) -> Grid:
    """All the rows, or the first `most`. Cells lose the spaces around them."""
    # A TSV file may hold a stray quote, so there only a cell that is quoted as a whole loses its quotes.
    tabs = delimiter in "\t|"
    reader = csv.reader(_lines(text), delimiter=delimiter, quotechar=None if tabs else '"', skipinitialspace=True)

    def blocks() -> Iterator[tuple[Iterable[int], list[list[str]]]]:
        seen = 0
        while most is None or seen < most:
            first, rows = reader.line_num + 1, list[list[str]]()
            try:
                rows += islice(reader, 1 if most else BLOCK)
            except csv.Error as error:
                line = _starts(path, first, rows, delimiter)[-1]
                raise error_at(path, line, f"{error}. Is a quote left open?") from None
            if not rows:
                return
            lines = range(first, reader.line_num + 1)
            yield lines if len(lines) == len(rows) else _starts(path, first, rows, delimiter)[:-1], rows
            seen += any(map(str.strip, rows[0]))

    return Grid.of(blocks(), (lambda cell: _unquote(cell.strip())) if tabs else str.strip)


def _lines(text: str) -> Iterator[str]:
    """A piece at a time, because a stream of all the text would take four bytes a character."""
    ends = dict.fromkeys(text.find("\n", at) + 1 or len(text) for at in range(_PIECE, len(text) + _PIECE, _PIECE))
    return chain.from_iterable(io.StringIO(text[start:end]) for start, end in pairwise([0, *ends]))


def _starts(path: Path, first: int, rows: list[list[str]], delimiter: str) -> list[int]:
    """The line of each row, and of the next, where quoted cells run over several."""
    inner = [[text for cell in row for text in cell.split("\n")[1:]] for row in rows]
    lines = [*accumulate((1 + len(each) for each in inner), initial=first)]
    for line, row, texts in zip(lines, rows, inner, strict=False):
        if any(text.count(delimiter) >= max(len(row) - 1, 1) for text in texts):
            raise error_at(path, line, "a quote opens here and swallows the next row. Close it.")
    return lines


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' and _QUOTED.fullmatch(cell) else cell
