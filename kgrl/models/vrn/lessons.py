"""The training questions as tensors, made once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.data.questions import Question, report
from kgrl.errors import UserError
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import fold, uniform
from kgrl.models.vrn.recognisers import Candidates
from kgrl.models.vrn.routes import Routes, find_routes


class Lesson(NamedTuple):
    """A batch."""

    candidates: Candidates
    routes: Routes
    answer: Tensor  # [questions], one of each question's, at random
    topic: Tensor  # [questions], or -1


class Lessons:
    def __init__(self, questions: Sequence[Question], candidates: Candidates, graph: Graph, hops: int) -> None:
        self.candidates = candidates
        self.answers = Segments.of(torch.tensor([len(question.answers) for question in questions]))
        self.entities = torch.tensor([answer for question in questions for answer in question.answers]).long()
        self.topics = torch.tensor([question.topic for question in questions])
        answerable, texts = self.answers.ptr.diff() > 0, candidates.questions
        if candidates.everyone:  # every answer is within reach of some entity
            none = torch.zeros(len(texts.ptr), dtype=torch.long)
            self.routes, usable = Routes(none, none[:0], none[:0]), answerable
        else:
            given = texts.spread(self.topics)
            topics = candidates.first.where((given < 0) | (given == candidates.first), -1)
            self.routes = find_routes(graph, texts, topics, self.answers, self.entities, hops)
            usable = self.routes.ptr[texts.ptr].diff() > 0

        named = texts.ptr.diff() > 0
        for problem, rows in (
            ("name no entity of the graph", answerable & ~named),
            (
                f"have no answer within {hops} hops (model.hops) of an entity that they name",
                answerable & named & ~usable,
            ),
        ):
            report(
                [questions[row] for row in rows.nonzero()[:, 0].tolist()],
                f"are left out of training, as they {problem}",
            )
        if not usable.any():
            raise UserError(f"No training question names an entity that is within {hops} hops of one of its answers.")
        self.pools = {False: usable, True: usable & (self.topics >= 0)}

    def select(self, rows: Tensor, keys: Tensor, labelled: bool) -> Lesson:
        """A row that is of no use, or that should be `labelled` and is not, gives its place to a random one."""
        device, rows, keys = rows.device, rows.cpu(), keys.cpu()
        pool, (other, answer) = self.pools[labelled].nonzero()[:, 0], uniform(fold(keys, 1), 2).unbind(1)
        rows = rows.where(self.pools[labelled][rows], pool[(other * len(pool)).long()])
        candidates, texts = self.candidates.select(rows)
        first, end = self.answers.ptr[rows], self.answers.ptr[rows + 1]
        answer = self.entities[first + (answer * (end - first)).long()]
        routes = Routes(*(part.to(device) for part in self.routes.select(texts)))
        return Lesson(candidates.to(device), routes, answer.to(device), self.topics[rows].to(device))
