"""Facts and names from a user's file or folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kgrl.data.building import Facts, Row, build_dataset, hold_out_facts
from kgrl.data.dataset import Dataset
from kgrl.data.formats import RDF, SUFFIXES
from kgrl.data.options import FileOptions
from kgrl.data.rdf import LABEL, is_literal, read_rdf_labels
from kgrl.data.remembering import LARGE, remembered
from kgrl.data.scope import Scope
from kgrl.data.tables import Columns, Table, header_advice, read_table
from kgrl.data.text import MAX_BYTES, unpacked
from kgrl.errors import UserError
from kgrl.graph import Names

FACT: Columns = {
    "head": ("subject", "source", "from", "h", "s"),
    "relation": ("predicate", "relationship", "property", "rel", "r", "p"),
    "tail": ("object", "target", "to", "t", "o"),
}
TRUTH = dict.fromkeys(("1", "1.0", "+1", "+", "true", "yes", "t", "y"), True)
TRUTH |= dict.fromkeys(("0", "0.0", "-1", "-1.0", "-", "false", "no", "f", "n"), False)
_MANY = 10  # relations
SPLITS = {"train": ("train",), "valid": ("valid", "dev", "val", "validation"), "test": ("test",)}

log = logging.getLogger(__name__)


def read_dataset(source: Path | Any, options: FileOptions) -> Dataset:
    def read() -> Dataset:
        data = read_graph(source, options)
        if isinstance(source, Path) and source.is_dir() and not options.questions:
            for split in (name for name in ("valid", "test") if name not in data.given):
                log.warning("%s has no %s file, so that split is held out from the training facts.", source, split)
        return data if options.questions or options.narrows else hold_out_facts(data, options.split_seed)

    large = isinstance(source, Path) and source.is_file() and LARGE <= source.stat().st_size <= MAX_BYTES
    return remembered(source, options, read) if large else read()


def read_graph(source: Path | Any, options: FileOptions) -> Dataset:
    """One table of facts, or a folder of train, valid and test files. Nothing is held out."""
    sources: dict[str, list[tuple[Any, bool]]] = {"train": [(source, True)], "valid": [], "test": []}
    if isinstance(source, Path) and source.is_dir():
        for split, stems in SPLITS.items():
            files = split_file(source, stems), split_file(source, [f"{stem}_negatives" for stem in stems])
            sources[split] = [(file, true) for file, true in zip(files, (True, False), strict=True) if file]
            if split == "train" and not files[0]:
                raise UserError(f"{source} holds no train file, such as train.txt, train.tsv or train.csv.")
    tables, splits = [], []
    for listed in sources.values():
        parts = []
        for each, true in listed:
            tables.append(read_fact_table(each, options.columns, options.encoding))
            facts = _facts_of(tables[-1], options.columns)
            parts.append(replace(facts, truth=facts.truth & true))
        splits.append(Facts.join(parts))

    rdf = any(unpacked(table.path).suffix in RDF for table in tables)
    labels = read_rdf_labels([row for rows in splits for row in rows]) if rdf else {}
    train, valid, test = (Facts.of([row for row in rows if row[1] != LABEL]) for rows in splits) if rdf else splits
    data = build_dataset(train, valid, test, entity_labels=labels, relation_labels=labels, hold_out=False)
    literals = [number for id_, number in data.entities.numbers.items() if is_literal(id_)] if rdf else []
    false = [fact for split in data.splits.values() for fact in split.facts[~split.labels].tolist()]
    return replace(data, tables=tables, scope=Scope(closed=literals, settled=false))


def read_facts(path: Path, columns: Sequence[str] | None = None, encoding: str = "auto") -> list[Row]:
    """Rows of (head, relation, tail, truth). With no label column, every fact is true."""
    return [*_facts_of(read_fact_table(path, columns, encoding), columns)]


def _facts_of(table: Table, columns: Sequence[str] | None) -> Facts:
    if table.guessed:
        _refuse_doubtful_columns(table)
    first, rest = table.columns["relation"][0], table.columns["relation"][1:]
    if first.lower() in ("relation", "rel", "predicate", "relationship") and first not in rest.distinct():
        raise table.error(0, "this looks like a header. Pass --columns its names, and not positions.")
    if "label" not in table.columns and len(columns or ()) < 4:
        _refuse_unnamed_labels(table)
    truth = np.ones(len(table.lines), bool)
    if labels := table.columns.get("label"):
        advice = header_advice(FACT) if table.guessed else "If that is not the label, end --columns with 'none'."
        for row in labels.map(lambda label: label.lower() not in TRUTH, bool).nonzero()[0][:1]:
            raise table.error(row, f"the label {labels[row]!r} is not 1, 0, true or false. {advice}")
        truth = labels.map(lambda label: TRUTH[label.lower()], bool)
    return Facts(table.columns["head"], table.columns["relation"], table.columns["tail"], truth)


def read_false_facts(path: Path, columns: Sequence[str] | None = None, encoding: str = "auto") -> list[Row]:
    """The rows of a `*_negatives` file."""
    return [(*row[:3], False) for row in read_facts(path, columns, encoding)]


def read_fact_table(path: Path | Any, columns: Sequence[str] | None, encoding: str, gaps: bool = False) -> Table:
    """A fourth entry of `columns` is the label, or `none` to say that there is none."""
    if columns and list(columns[3:]) == ["none"]:
        return read_table(path, FACT, columns=columns[:3], encoding=encoding, gaps=gaps)
    return read_table(path, FACT, {"label": ("truth",)}, columns=columns, encoding=encoding, gaps=gaps)


def read_labels(path: Path, encoding: str = "auto") -> dict[str, str]:
    """Readable names, from rows of (id, name)."""
    table = read_table(path, {"id": ("entity",), "name": ("label", "text")}, encoding=encoding)
    labels: dict[str, str] = {}
    for row, (id_, name) in enumerate(zip(table.columns["id"], table.columns["name"], strict=True)):
        if labels.setdefault(id_, name) != name:
            raise table.error(row, f"{id_!r} is already called {labels[id_]!r}. Keep one of its names.")
    return labels


def with_names(data: Dataset, path: Path, encoding: str) -> Dataset:
    if data.entities.numbers.keys().isdisjoint(labels := read_labels(path, encoding)):
        raise UserError(f"{path} names no entity of the graph. Its rows must be an id, then a name.")
    return replace(data, entities=Names("entity", data.entities.ids, data.entities.labels | labels))


def split_file(folder: Path, stems: Sequence[str]) -> Path | None:
    """The folder's table that has one of these names."""
    names = {stem + suffix for stem in stems for suffix in SUFFIXES}
    files = sorted(file for file in folder.iterdir() if unpacked(file).name in names)
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} name the same split. Keep one of them.")
    return files[0] if files else None


def _refuse_unnamed_labels(table: Table) -> None:
    """Stop before false facts become true because their column has a name that we do not know."""
    for title, cells in table.others.items():
        if {TRUTH.get(cell.lower()) for cell in cells.distinct() if cell} == {True, False}:
            raise UserError(
                f"{table.path}: does the column {title!r} say which facts are true? Pass --columns with the head, "
                f"relation and tail columns, then {title!r} if it does or 'none' if it does not."
            )


def _refuse_doubtful_columns(table: Table) -> None:
    """With no header that we know, stop before a header becomes a fact or entities become relations."""
    head, relation, tail = (table.columns[name] for name in FACT)
    heads, relations, tails = head[1:].distinct(), relation[1:].distinct(), tail[1:].distinct()
    repeats = len(head) - 1 > len(relations)  # otherwise a relation that occurs once means nothing
    title = relation[0].lower() in ("relation", *FACT["relation"]) or all(
        map({head[0], tail[0]}.isdisjoint, (heads, tails))
    )
    if repeats and title and relation[0] not in relations:
        raise table.error(
            0, f"this relation occurs nowhere else, so the row looks like a header. {header_advice(FACT)}"
        )
    many = len(relations) >= _MANY
    if many and len(relations) > 2 * len(heads) and len(heads) < len(tails):
        raise UserError(f"{table.path} looks like relation, head, tail. If it is, pass --columns 2,1,3; if not, 1,2,3.")
    linked = repeats and len(relations) > len(tails) and len(relations & heads) > len(tails & heads)
    if linked or (many and len(relations) > 2 * len(tails)):
        raise UserError(f"{table.path} looks like head, tail, relation. If it is, pass --columns 1,3,2; if not, 1,2,3.")
