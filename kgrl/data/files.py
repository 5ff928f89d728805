"""Facts and names from a user's file or folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

from kgrl.data.building import Row, build_dataset
from kgrl.data.dataset import Dataset
from kgrl.data.options import FileOptions
from kgrl.data.tables import Columns, Table, header_advice, read_table
from kgrl.errors import UserError

FACT: Columns = {
    "head": ("subject", "source", "from", "h", "s"),
    "relation": ("predicate", "relationship", "property", "rel", "r", "p"),
    "tail": ("object", "target", "to", "t", "o"),
}
_TRUTH = dict.fromkeys(("1", "1.0", "+1", "+", "true", "yes", "t", "y"), True)
_TRUTH |= dict.fromkeys(("0", "0.0", "-1", "-1.0", "-", "false", "no", "f", "n"), False)
SPLITS = {"train": ("train",), "valid": ("valid", "dev", "val", "validation"), "test": ("test",)}

log = logging.getLogger(__name__)


def read_dataset(path: Path, options: FileOptions) -> Dataset:
    """One file of facts, or a folder of train, valid and test files."""
    if path.is_dir():
        splits = {split: _read_split(path, stems, options) for split, stems in SPLITS.items()}
        if not splits["train"]:
            raise UserError(f"{path} holds no train.txt, train.tsv or train.csv.")
        for split in (split for split in SPLITS if not splits[split] and not options.questions):
            log.warning("%s has no %s file, so that split is held out from the training facts.", path, split)
    else:
        splits = {"train": read_facts(path, options.columns, options.encoding)}
    data = build_dataset(
        splits["train"],
        splits.get("valid", ()),
        splits.get("test", ()),
        entity_labels=read_labels(Path(options.names), options.encoding) if options.names else None,
        seed=options.split_seed,
        hold_out=not options.questions,
    )
    if options.names and not data.entities.labels:
        raise UserError(f"{options.names} names no entity of {path}. Its rows must be an id, then a name.")
    return data


def read_facts(path: Path, columns: Sequence[str] | None = None, encoding: str = "utf-8") -> list[Row]:
    """Rows of (head, relation, tail, truth). With no label column, every fact is true."""
    table = read_fact_table(path, columns, encoding)
    if table.guessed:
        _refuse_doubtful_columns(table)
    if "label" not in table.columns and len(columns or ()) < 4:
        _refuse_unnamed_labels(table)
    labels = table.columns.get("label", ["true"] * len(table.lines))
    advice = header_advice(FACT) if table.guessed else "If that is not the label, end --columns with 'none'."
    for row, label in enumerate(labels):
        if label.lower() not in _TRUTH:
            raise table.error(row, f"the label {label!r} is not 1, 0, true or false. {advice}")
    truth = (_TRUTH[label.lower()] for label in labels)
    return list(zip(table.columns["head"], table.columns["relation"], table.columns["tail"], truth, strict=True))


def read_false_facts(path: Path, columns: Sequence[str] | None = None, encoding: str = "utf-8") -> list[Row]:
    """The rows of a `*_negatives` file."""
    return [(*row[:3], False) for row in read_facts(path, columns, encoding)]


def read_fact_table(path: Path, columns: Sequence[str] | None, encoding: str, gaps: bool = False) -> Table:
    """A fourth entry of `columns` is the label, or `none` to say that there is none."""
    if columns and list(columns[3:]) == ["none"]:
        return read_table(path, FACT, columns=columns[:3], encoding=encoding, gaps=gaps)
    return read_table(path, FACT, {"label": ("truth",)}, columns=columns, encoding=encoding, gaps=gaps)


def read_labels(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """Readable names, from rows of (id, name)."""
    table = read_table(path, {"id": ("entity",), "name": ("label", "text")}, encoding=encoding)
    labels: dict[str, str] = {}
    for row, (id_, name) in enumerate(zip(table.columns["id"], table.columns["name"], strict=True)):
        if labels.setdefault(id_, name) != name:
            raise table.error(row, f"{id_!r} is already called {labels[id_]!r}. Keep one of its names.")
    return labels


def split_file(folder: Path, stems: Sequence[str], suffixes: Sequence[str] = ()) -> Path | None:
    """The folder's table that has one of these names."""
    names = {stem + suffix for stem in stems for suffix in (".txt", ".tsv", ".csv", *suffixes)}
    files = sorted(file for file in folder.iterdir() if file.name.lower() in names)
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} name the same split. Keep one of them.")
    return files[0] if files else None


def _read_split(folder: Path, stems: Sequence[str], options: FileOptions) -> list[Row]:
    rows: list[Row] = []
    for ending, read in (("", read_facts), ("_negatives", read_false_facts)):
        if file := split_file(folder, [stem + ending for stem in stems]):
            rows += read(file, options.columns, options.encoding)
    return rows


def _refuse_unnamed_labels(table: Table) -> None:
    """Stop before false facts become true because their column has a name that we do not know."""
    for title, cells in table.others.items():
        if {_TRUTH.get(cell.lower()) for cell in cells if cell} == {True, False}:
            raise UserError(
                f"{table.path}: does the column {title!r} say which facts are true? Pass --columns with the head, "
                f"relation and tail columns, then {title!r} if it does or 'none' if it does not."
            )


def _refuse_doubtful_columns(table: Table) -> None:
    """With no header that we know, stop before a header becomes a fact or entities become relations."""
    head, relation, tail = (table.columns[name] for name in FACT)
    heads, relations, tails = set(head[1:]), set(relation[1:]), set(tail[1:])
    repeats = len(head) - 1 > len(relations)  # otherwise a relation that occurs once means nothing
    title = relation[0].lower() in ("relation", *FACT["relation"]) or {head[0], tail[0]}.isdisjoint(heads | tails)
    if repeats and title and relation[0] not in relations:
        raise table.error(
            0, f"this relation occurs nowhere else, so the row looks like a header. {header_advice(FACT)}"
        )
    if repeats and len(relations) > len(tails) and len(relations & heads) > len(tails & heads):
        raise UserError(f"{table.path} looks like head, tail, relation. If it is, pass --columns 1,3,2; if not, 1,2,3.")
