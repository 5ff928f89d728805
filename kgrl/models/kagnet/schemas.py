"""The schema graphs of some questions, as flat tensors."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgrl.graph import Segments
from kgrl.graph.segments import ptr_of

MARKS = 4  # those of `kgrl.data.concepts.Concept`


class Schemas(NamedTuple):
    """A question owns a run of choices, a choice one of concept pairs and one of links, and a pair one of paths."""

    choice_ptr: Tensor  # [questions + 1]
    pair_ptr: Tensor  # [choices + 1]
    link_ptr: Tensor  # [choices + 1]
    path_ptr: Tensor  # [pairs + 1]
    pairs: Tensor  # [pairs, 2]: a concept of the question, and one of the choice
    marks: Tensor  # [pairs, 2, MARKS], how each was mentioned
    counts: Tensor  # [pairs, hops], of all the paths of each length, kept or not
    links: Tensor  # [links], edges that join two concepts of the question, or two of the choice
    edges: Tensor  # [paths, hops], numbered as in `Graph`, then -1

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = list(zip(*parts, strict=True))
        ptrs = (ptr_of(torch.cat([ptr.diff() for ptr in column])) for column in columns[:4])
        return cls(*ptrs, *map(torch.cat, columns[4:]))

    def select(self, questions: Tensor) -> "Schemas":
        by_question, choices = Segments.spanning(self.choice_ptr, questions)
        by_choice, pairs = Segments.spanning(self.pair_ptr, choices)
        linked, links = Segments.spanning(self.link_ptr, choices)
        by_pair, paths = Segments.spanning(self.path_ptr, pairs)
        ptrs = by_question.ptr, by_choice.ptr, linked.ptr, by_pair.ptr
        return Schemas(
            *ptrs, self.pairs[pairs], self.marks[pairs], self.counts[pairs], self.links[links], self.edges[paths]
        )

    def without(self, paths: Tensor) -> "Schemas":
        """As if these paths, given as a mask, had not been found."""
        pair, hops = self.by_pair.row[paths], (self.edges[paths] >= 0).sum(1)
        counts = self.counts.index_put((pair, hops - 1), self.counts.new_tensor(-1), accumulate=True)
        return self._replace(path_ptr=ptr_of(~paths)[self.path_ptr], counts=counts, edges=self.edges[~paths])

    def relations(self, of_edges: Tensor) -> Tensor:
        """Those of each path: [paths, hops], then -1."""
        return of_edges[self.edges].where(self.edges >= 0, -1)

    def to(self, device: torch.device) -> "Schemas":
        return Schemas(*(part.to(device) for part in self))

    @property
    def by_question(self) -> Segments:
        return Segments.of(self.choice_ptr.diff())

    @property
    def by_choice(self) -> Segments:
        return Segments.of(self.pair_ptr.diff())

    @property
    def by_pair(self) -> Segments:
        return Segments.of(self.path_ptr.diff())
