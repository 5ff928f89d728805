"""A graph with its names and splits, and its form on disk."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgrl.data.tables import canonical
from kgrl.errors import UserError
from kgrl.graph import Graph, Names


class Split(NamedTuple):
    facts: Tensor  # [rows, 3]
    labels: Tensor  # [rows], whether each fact is true

    @property
    def true(self) -> Tensor:
        return self.facts[self.labels]

    def select(self, rows: Tensor) -> "Split":
        return Split(self.facts[rows], self.labels[rows])


@dataclass(frozen=True, eq=False)
class Dataset:
    entities: Names
    relations: Names
    train: Split
    valid: Split
    test: Split
    given: tuple[str, ...]
    """Which of `valid` and `test` came with the data. The others were held out from its training facts."""

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @cached_property
    def graph(self) -> Graph:
        """What fitting and testing may walk: the true training facts."""
        return Graph(self.train.true, len(self.entities), len(self.relations))

    @cached_property
    def answer_graph(self) -> Graph:
        """What answering may walk: every true fact but those that came as validation or test facts."""
        walked = [split.true for name, split in self.splits.items() if name not in self.given]
        return self.graph if len(walked) == 1 else Graph(torch.cat(walked), len(self.entities), len(self.relations))

    def number(self, *fact: str) -> tuple[int, ...]:
        """A head, a relation and a tail, given by ids or labels, as numbers."""
        if len(fact) != 3 or not all(isinstance(name, str) for name in fact):
            raise UserError(f"A fact is three strings: a head, a relation and a tail. This is not: {fact}.")
        if "" in fact:
            raise UserError(f"The {('head', 'relation', 'tail')[fact.index('')]} is missing.")
        return tuple(
            names.find(name if name in names.numbers else canonical(name).strip())
            for name, names in zip(fact, (self.entities, self.relations, self.entities), strict=True)
        )

    def save(self, folder: Path) -> None:
        folder.mkdir()
        names = {n.kind: {"ids": n.ids, "labels": n.labels} for n in (self.entities, self.relations)}
        (folder / "names.json").write_text(json.dumps(names, ensure_ascii=False), encoding="utf-8")
        # Each split is an array of (head, relation, tail, truth) rows.
        rows = {name: torch.column_stack(split).int().numpy() for name, split in self.splits.items()}
        np.savez(folder / "splits.npz", allow_pickle=False, given=np.array(self.given, dtype=str), **rows)

    @classmethod
    def load(cls, folder: Path) -> Self:
        names = json.loads((folder / "names.json").read_text(encoding="utf-8"))
        entities, relations = (Names(kind, **names[kind]) for kind in ("entity", "relation"))
        with np.load(folder / "splits.npz", allow_pickle=False) as arrays:
            rows = (torch.from_numpy(arrays[name]) for name in ("train", "valid", "test"))
            train, valid, test = (Split(r[:, :3].long(), r[:, 3].bool()) for r in rows)
            return cls(entities, relations, train, valid, test, tuple(arrays["given"].tolist()))
