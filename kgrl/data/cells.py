"""Tables of text in which each different text is held once, and each cell is a number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kgrl.errors import UserError

Array = NDArray[Any]

BLOCK = 512  # rows at a time: few enough to be freed before the garbage collector looks at them
_BATCH = 4096  # blocks


@dataclass(frozen=True, eq=False)
class Column(Sequence[str]):
    texts: Sequence[str]
    """Columns may share these, so not all need occur."""
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        return cls.of_blocks([cells])

    @classmethod
    def of_blocks(cls, blocks: Iterable[Iterable[str]]) -> Self:
        """Texts are numbered in the order in which they first occur."""
        import pyarrow as pa  # opening a run does not need it

        kind = pa.large_string()
        arrays = (pa.array(list(block), kind) for block in blocks)
        try:
            with ThreadPoolExecutor(2) as others:  # they number some blocks while the next are being read
                batches = iter(lambda: list(islice(arrays, _BATCH)), [])
                parts = list(others.map(lambda some: pa.concat_arrays(some).dictionary_encode(), batches))
        except (UnicodeError, pa.ArrowException) as error:
            raise UserError(f"A name is not text: {error}") from None
        coded = pa.chunked_array(parts, pa.dictionary(pa.int32(), kind)).unify_dictionaries().chunks
        codes = np.concatenate([np.empty(0, np.int32), *(chunk.indices.to_numpy() for chunk in coded)])
        texts = coded[-1].dictionary.to_pylist() if coded else []
        del parts, coded
        pa.default_memory_pool().release_unused()
        return cls(texts, codes)

    @classmethod
    def join(cls, columns: Sequence["Column"]) -> Self:
        firsts = np.cumsum([0, *(len(each.texts) for each in columns)], dtype=np.int32)
        codes = [each.codes + first for each, first in zip(columns, firsts, strict=False)]
        return cls([*chain(*(each.texts for each in columns))], np.concatenate([firsts[:0], *codes]))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str]:
        return map(self.texts.__getitem__, self.codes.data)

    @overload
    def __getitem__(self, rows: int) -> str: ...
    @overload
    def __getitem__(self, rows: slice | Array) -> "Column": ...
    def __getitem__(self, rows: int | slice | Array) -> "str | Column":
        return (
            Column(self.texts, self.codes[rows])
            if isinstance(rows, slice | np.ndarray)
            else self.texts[self.codes[rows]]
        )

    def distinct(self) -> set[str]:
        return set(map(self.texts.__getitem__, self._used().tolist()))

    def map(self, function: Callable[[str], Any], dtype: DTypeLike) -> Array:
        """The function of each cell. It is called once for each text."""
        values, used = np.zeros(len(self.texts), dtype), self._used()
        values[used] = [*map(function, map(self.texts.__getitem__, used.tolist()))]
        return values[self.codes]

    def _used(self) -> Array:
        used = np.zeros(len(self.texts), bool)
        used[self.codes] = True
        return used.nonzero()[0]


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows that hold something, with no empty cells at their ends. Text 0 is the empty one."""

    texts: Sequence[str]
    codes: Array  # [cells]
    starts: Array  # [rows], each one's first cell
    widths: Array  # [rows]
    lines: Array  # [rows], on which each starts

    @classmethod
    def of(cls, blocks: Iterable[tuple[Iterable[int], Sequence[Sequence[str]]]], clean: Callable[[str], str]) -> Self:
        """From blocks of lines and their rows. No Python code runs for a cell, and `clean` once for each text."""
        parts = [(np.empty(0, np.int32),) * 2]

        def flatten(numbered: Iterable[int], rows: Sequence[Sequence[str]]) -> Iterable[str]:
            parts.append((np.fromiter(map(len, rows), np.int32), np.fromiter(numbered, np.int32)))
            return chain.from_iterable(rows)

        raw = Column.of_blocks(starmap(flatten, blocks))
        widths, lines = map(np.concatenate, zip(*parts, strict=True))
        cleaned = Column.of(chain([""], map(clean, raw.texts)))
        codes, starts = cleaned.codes[1:][raw.codes], widths.cumsum() - widths
        loose = (widths > 0).nonzero()[0]
        while len(loose := loose[(codes[starts[loose] + widths[loose] - 1] == 0) & (widths[loose] > 0)]):
            widths[loose] -= 1
        return cls(cleaned.texts, codes, starts, widths, lines).select(widths > 0)

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, rows: slice | Array) -> Self:
        return replace(self, starts=self.starts[rows], widths=self.widths[rows], lines=self.lines[rows])

    def top(self, rows: int) -> list[tuple[int, list[str]]]:
        """The first few, each with its line."""
        found = zip(self.lines[:rows].tolist(), self.starts, self.widths, strict=False)
        return [(line, [*Column(self.texts, self.codes[start : start + width])]) for line, start, width in found]

    def column(self, position: int) -> Column:
        return Column(self.texts, self.codes.take(self.starts + position, mode="clip") * (position < self.widths))

    def repeats(self, row: int) -> Array:
        """Which rows equal this one."""
        same = (self.widths == self.widths[row]).nonzero()[0]
        for position in range(self.widths[row]):
            same = same[self.codes[self.starts[same] + position] == self.codes[self.starts[row] + position]]
        return same
