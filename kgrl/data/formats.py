"""Rows of text from JSON Lines, Parquet, Excel, RDF and Python's objects."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, time
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from kgrl.data.cells import BLOCK, Grid
from kgrl.data.text import canonical, error_at, read_bytes, read_text, refuse_if_huge, unpacked
from kgrl.errors import UserError

JSON, RDF = (".jsonl", ".ndjson", ".json"), (".nt", ".ttl")
IN_MEMORY = Path("(in memory)")

_ANONYMOUS = re.compile(r"_:[0-9a-f]{24,32}")  # the random name that the parser gives a blank node with none


class Sheet(NamedTuple):
    rows: Grid
    titled: bool = False
    """The format says that the first row is a header."""
    delimited: bool = False

    @classmethod
    def of(cls, rows: Iterable[tuple[int, Iterable[Any]]], titles: Iterable[Any] | None = None) -> "Sheet":
        rest = iter(rows) if titles is None else chain([(1, titles)], rows)
        blocks = iter(lambda: [(line, [*map(_text, row)]) for line, row in islice(rest, BLOCK)], [])
        grid = Grid.of((tuple(zip(*block, strict=True)) for block in blocks), lambda text: canonical(text).strip())  # type: ignore[misc]
        return cls(grid, titles is not None)


def read_sheets(path: Path, encoding: str) -> list[Sheet] | None:
    """Those of a file that is not delimited text."""
    suffix = unpacked(path).suffix
    if suffix in JSON:
        return [_records(path, list(json_lines(path, encoding)))]
    if suffix in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: save it as .xlsx or .csv.")
    if (read := _READERS.get(suffix)) is None:
        return None
    try:
        return read(path)
    except UserError:
        raise
    except Exception as error:  # each library has errors of its own, and some of Python's
        raise UserError(f"{path} is not a sound {suffix} file: {error}") from None


def sheet_of(data: Any) -> Sheet:
    """From a DataFrame, a networkx graph, or rows. An edge's relation is an attribute, or else a multigraph's key."""
    if hasattr(data, "columns") and hasattr(data, "itertuples"):
        cells = data.astype(object).where(data.notna(), None).itertuples(index=False)
        return Sheet.of(enumerate(cells, 1), None if [*data.columns] == [*range(data.shape[1])] else data.columns)
    if hasattr(data, "is_multigraph"):
        edges = data.to_directed().edges(data=True, **({"keys": True} if data.is_multigraph() else {}))
        facts = ((head, _relation(head, tail, *rest), tail) for head, tail, *rest in edges)
        return Sheet.of(enumerate(facts, 1), ("head", "relation", "tail"))
    if not isinstance(data, Iterable) or isinstance(data, Mapping | bytes):
        raise UserError(f"Data is a name, a path, a DataFrame, a networkx graph or rows, not a {type(data).__name__}.")
    return _records(IN_MEMORY, list(enumerate(data, 1)))


def json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. Numbers stay text."""
    for line, text in enumerate(read_text(path, encoding).split("\n"), 1):
        if text.strip():
            try:
                value = json.loads(text, parse_int=str, parse_float=str)
                json.dumps(value, ensure_ascii=False).encode()  # an escape can spell half a character
            except (ValueError, RecursionError):
                raise error_at(
                    path, line, "this is not a JSON object. JSON Lines has a whole one on each line."
                ) from None
            yield line, value


def _records(path: Path, rows: list[tuple[int, Any]]) -> Sheet:
    """Rows that are all mappings, or all sequences."""
    keyed = bool(rows) and isinstance(rows[0][1], Mapping)
    for line, row in rows:
        if isinstance(row, Mapping) != keyed or isinstance(row, str | bytes) or not isinstance(row, Iterable):
            raise error_at(path, line, "rows must all be objects with named fields, or all be lists.")
    titles = list(dict.fromkeys(key for _, row in rows for key in row)) if keyed else None
    return Sheet.of(((line, map(row.get, titles)) for line, row in rows) if titles else rows, titles)


def _relation(head: Any, tail: Any, *rest: Any) -> Any:
    named = (rest[-1][key] for key in ("relation", "predicate", "label", "type") if key in rest[-1])
    if (relation := next(named, rest[0] if isinstance(rest[0], str) else None)) is None:
        raise UserError(f"The edge from {head!r} to {tail!r} has no attribute called relation.")
    return relation


def _text(cell: Any) -> str:
    """As a spreadsheet shows it. No cell can hold a list."""
    if type(cell) is str:
        return cell
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    if cell is None or isinstance(cell, list | dict):
        return ""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _needing(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"This format needs more: pip install 'kgrl[{extra}]'") from None


def _parquet(path: Path) -> list[Sheet]:
    file = import_module("pyarrow.parquet").ParquetFile(io.BytesIO(read_bytes(path, long_lines=True)))
    about, rows, size = file.metadata, list[Any](), 0
    refuse_if_huge(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
    refuse_if_huge(path, about.num_rows * about.num_columns * 4)
    for batch in file.iter_batches(1024):  # a value that repeats is stored once, so count as it is unpacked too
        refuse_if_huge(path, size := size + batch.nbytes)
        rows += zip(*(column.to_pylist() for column in batch.columns), strict=True)
    return [Sheet.of(enumerate(rows, 1), file.schema_arrow.names)]


def _excel(path: Path) -> list[Sheet]:
    def shown(cell: Any) -> Any:  # a format such as 00000 gives a number its leading zeros
        padded = isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or "")
        return str(cell.value).zfill(len(cell.number_format)) if padded else cell.value

    content, sheets = io.BytesIO(read_bytes(path, long_lines=True)), []
    refuse_if_huge(path, sum(member.file_size for member in ZipFile(content).infolist()))
    for sheet in _needing("openpyxl", "excel").load_workbook(content, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs write them wrong
        sheets.append(Sheet.of(enumerate((map(shown, row) for row in sheet.iter_rows()), 1)))
    return sheets


def _rdf(path: Path) -> list[Sheet]:
    """An IRI is its own name. A literal keeps its quotes, so that it is never an entity's."""
    rdf, blanks = _needing("pyoxigraph", "rdf"), dict[str, str]()

    def name(term: Any) -> str:
        text = term.value if isinstance(term, rdf.NamedNode) else str(term)
        return blanks.setdefault(text, f"_:[{len(blanks) + 1}]") if _ANONYMOUS.fullmatch(text) else text

    kind = rdf.RdfFormat.from_extension(unpacked(path).suffix[1:])
    quads = rdf.parse(read_text(path), kind, base_iri="file:///")
    rows = (map(name, (quad.subject, quad.predicate, quad.object)) for quad in quads)
    return [Sheet.of(enumerate(rows, 1), ("head", "relation", "tail"))]


_READERS: dict[str, Callable[[Path], list[Sheet]]] = {
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), _excel),
    **dict.fromkeys(RDF, _rdf),
}
SUFFIXES = (".txt", ".tsv", ".csv", *JSON, *_READERS)
