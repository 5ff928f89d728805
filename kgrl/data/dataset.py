"""A graph with its names and splits, and its form on disk."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgrl.data.choices import Choices
from kgrl.data.questions import Questions
from kgrl.data.scope import Scope
from kgrl.data.tables import Table
from kgrl.data.text import canonical
from kgrl.errors import UserError
from kgrl.graph import Graph, Names
from kgrl.graph.adjacency import Index
from kgrl.graph.sorting import divide, ordered


class Split(NamedTuple):
    facts: Tensor  # [rows, 3]
    labels: Tensor  # [rows], whether each fact is true

    @property
    def true(self) -> Tensor:
        """This may be `facts` itself."""
        return self.facts if self.labels.all() else self.select(self.labels).facts

    @classmethod
    def join(cls, splits: Sequence["Split"]) -> "Split":
        """In sorted order, with each row once."""
        return cls(*map(torch.cat, zip(*splits, strict=True))).sorted(distinct=True)

    def sorted(self, distinct: bool = False) -> "Split":
        """By head, relation, tail and label."""
        entities, relations = (
            int(each.max()) + 1 if len(each) else 1 for each in (self.facts[:, ::2], self.facts[:, 1])
        )
        head, relation, tail = self.facts.unbind(1)
        keys = ordered((head * relations).add_(relation).mul_(entities).add_(tail).mul_(2).add_(self.labels), distinct)
        labels, facts = (keys & 1).bool(), keys.new_empty(len(keys), 3)
        keys >>= 1
        for column, size in (2, entities), (1, relations):
            keys, facts[:, column] = divide(keys, size)
        facts[:, 0] = keys
        return Split(facts, labels)

    def select(self, rows: Tensor) -> "Split":
        rows = rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows
        return Split(self.facts.index_select(0, rows), self.labels.index_select(0, rows))


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph's names and splits, and perhaps questions about it."""

    entities: Names
    relations: Names
    train: Split
    valid: Split
    test: Split
    given: tuple[str, ...]
    """Which of `valid` and `test` came with the data. The others were held out from its training facts."""
    tasks: tuple[int, ...] = ()
    """The relations that are asked about, if the data lists candidates for a few. Otherwise all are."""
    questions: Questions | None = None
    """Questions that the graph answers, with splits of their own."""
    choices: Choices | None = None
    """Multiple-choice questions, with splits of their own."""
    scope: Scope = field(default_factory=Scope)
    tables: Sequence[Table] = ()
    """The user's own files, as they were read. A run keeps them, and `saved_tables` reads them back."""
    folder: Path | None = None
    """The folder in a run that it was read from, where an encoder finds the files that it kept."""

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def held_out(self) -> list[str]:
        """The splits that kgrl made."""
        return [name for name in ("valid", "test") if name not in self.given and len(self.splits[name].facts)]

    @property
    def graph(self) -> Graph:
        """What fitting and testing may walk: the true training facts."""
        return self.graph_of("train")

    @property
    def answer_graph(self) -> Graph:
        """What answering may walk: every true fact but those that came as validation or test facts."""
        return self.graph_of(*(name for name in self.splits if name not in self.given))

    def graph_of(self, *splits: str) -> Graph:
        """The true facts of these splits."""
        if splits not in self._graphs:
            parts = [self.splits[name].true for name in splits]
            self._graphs[splits] = self._graph(torch.cat(parts) if len(parts) > 1 else parts[0])
        return self._graphs[splits]

    def indexed(self, index: Index) -> Self:
        """Take the index of the training graph as given."""
        self._graphs["train",] = self._graph(index)
        return self

    def _graph(self, facts: Tensor | Index) -> Graph:
        entities = len(self.entities)
        return Graph(facts, entities, len(self.relations), self.scope.closed, self.scope.kinds(entities))

    @cached_property
    def _graphs(self) -> dict[tuple[str, ...], Graph]:
        return {}

    def number(self, *fact: str) -> tuple[int, ...]:
        """A head, a relation and a tail, given by ids or labels, as numbers."""
        _check_row(fact)
        if "" in fact:
            raise UserError(f"The {('head', 'relation', 'tail')[fact.index('')]} is missing.")
        return tuple(map(look_up, (self.entities, self.relations, self.entities), fact))

    def number_query(self, *fact: str) -> tuple[int, ...]:
        """A fact with `?` or nothing at one end, as a source and a relation. `r + R` asks for the head of `r`."""
        _check_row(fact)
        no_head, no_tail = (name.strip() in ("", "?") for name in fact[::2])
        if no_head == no_tail:
            raise UserError("Put '?' in place of either the head or the tail. Quote it, or the shell may expand it.")
        source, relation, _ = self.number(end := fact[2 * no_head], fact[1], end)
        return source, relation + no_head * len(self.relations)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        names = {n.kind: {"ids": n.ids, "labels": n.labels} for n in (self.entities, self.relations)}
        (folder / "names.json").write_text(json.dumps(names, ensure_ascii=False), encoding="utf-8")
        # Each split is an array of (head, relation, tail, truth) rows.
        rows = {name: torch.column_stack(split).int().numpy() for name, split in self.splits.items()}
        about = {"given": np.array(self.given, dtype=str), "tasks": np.array(self.tasks, dtype=int)}
        np.savez(folder / "splits.npz", allow_pickle=False, **about, **rows)
        (folder / "scope.json").write_text(json.dumps(vars(self.scope)), encoding="utf-8")
        for number, table in enumerate(self.tables):
            table.save(folder / f"table-{number}.json")
        if self.questions:
            self.questions.save(folder / "questions.json")
        if self.choices:
            self.choices.save(folder / "choices.json")

    @classmethod
    def load(cls, folder: Path) -> Self:
        names = json.loads((folder / "names.json").read_text(encoding="utf-8"))
        entities, relations = (Names(kind, **names[kind]) for kind in ("entity", "relation"))
        with np.load(folder / "splits.npz", allow_pickle=False) as arrays:
            rows = (torch.from_numpy(arrays[name]) for name in ("train", "valid", "test"))
            train, valid, test = (Split(r[:, :3].long(), r[:, 3].bool()) for r in rows)
            given, tasks = (tuple(arrays[name].tolist()) for name in ("given", "tasks"))
        questions = Questions.load(file) if (file := folder / "questions.json").exists() else None
        scope = Scope(**json.loads((folder / "scope.json").read_bytes()))
        choices = Choices.load(file) if (file := folder / "choices.json").exists() else None
        return cls(entities, relations, train, valid, test, given, tasks, questions, choices, scope, (), folder)


def saved_tables(folder: Path) -> list[Table]:
    return [Table.load(path) for path in sorted(folder.glob("table-*.json"))]


def look_up(names: Names, name: str) -> int:
    """The number of a name as a user typed it, or as an export kept a spreadsheet from running it."""
    if name not in names.numbers and (name := canonical(name).strip())[:1] == "'" and names.get(name) is None:
        name = name[1:]
    return names.find(name)


def _check_row(fact: tuple[str, ...]) -> None:
    if len(fact) != 3 or not all(isinstance(name, str) for name in fact):
        raise UserError(f"A fact is three strings: a head, a relation and a tail. This is not: {fact}.")
