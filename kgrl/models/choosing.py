"""What models that answer multiple-choice questions share: validation, controls and replies."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from kgrl.data.choices import MultipleChoice, has_answers, wording
from kgrl.data.dataset import Dataset
from kgrl.data.module import QuestionDataModule
from kgrl.errors import UserError
from kgrl.evidence import Decision, RatedChoice, Reasons, UnansweredQuestion
from kgrl.graph import Segments
from kgrl.graph.segments import log_sums
from kgrl.metrics.answers import score_choices
from kgrl.metrics.rows import Rows
from kgrl.models.base import Model
from kgrl.models.chunks import evaluating
from kgrl.options import Options

_BATCH = 256

log = logging.getLogger(__name__)


class Chooser(Model):
    """A model that picks among given choices. A subclass trains itself, and gives `score` and `explain`."""

    monitor = "val/accuracy"
    controls: Sequence[str] = ()
    """The columns of `score` after the first."""

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__(data, options)
        if data.choices is None:
            raise UserError(
                "This model learns from multiple-choice questions, and the data has none. Pass --questions FILE.jsonl, "
                'with a "question", its "choices" and the "answer" on each line.'
            )
        self.choices, self.note = data.choices, data.choices.note
        self.tested = data.choices.test
        """The questions that a test scores."""
        self.graph = data.answer_graph  # it is questions that are held out, and not facts
        self.scored = Rows(1)

    def score(self, questions: Sequence[MultipleChoice], rows: Tensor) -> Tensor:
        """[choices, 1 + controls] log-odds, for some rows of a split."""
        raise NotImplementedError

    def explain(self, questions: Sequence[MultipleChoice]) -> tuple[Tensor, list[Reasons]]:
        """The log-odds of each choice of each question, and the reasons."""
        raise NotImplementedError

    def data_module(self, batch_size: int = 64, seed: int = 0, valid_rows: int | None = None) -> QuestionDataModule:
        sizes = len(self.choices.train), len(self.choices.valid), len(self.tested) * has_answers(self.tested)
        return QuestionDataModule(sizes, batch_size, seed, valid_rows)

    @contextmanager
    def testing_on(self, questions: Sequence[MultipleChoice]) -> Iterator[None]:
        trained = set(map(wording, self.choices.train))
        if seen := sum(wording(question) in trained for question in questions):
            log.warning("%d of these %d questions were trained on, which inflates the scores.", seen, len(questions))
        try:
            self.tested = questions
            yield
        finally:
            self.tested = self.choices.test

    @torch.no_grad()
    def choose(self, questions: Sequence[MultipleChoice]) -> list[Decision | UnansweredQuestion]:
        """Rate the choices of each question. One with a `problem` does not stop the others."""
        sound = [question for question in questions if not question.problem()]
        with evaluating(self):
            made = iter([each for n in range(0, len(sound), _BATCH) for each in self._decide(sound[n : n + _BATCH])])
        return [
            UnansweredQuestion(each.text, problem.capitalize()) if (problem := each.problem()) else next(made)
            for each in questions
        ]

    def validation_step(self, rows: Tensor, batch_idx: int) -> None:
        self._evaluate(self.choices.valid, rows)

    def test_step(self, rows: Tensor, batch_idx: int) -> None:
        self._evaluate(self.tested, rows)

    def on_validation_epoch_end(self) -> None:
        self.report(self._summarise())

    def on_test_epoch_end(self) -> None:
        self.report(self._summarise())

    def _evaluate(self, split: Sequence[MultipleChoice], rows: Tensor) -> None:
        hits = torch.empty(0, 1 + len(self.controls), device=self.device)
        if len(rows):
            # A large text encoder is several times quicker in half precision, which is enough to steer training.
            halved = self.trainer.state.fn == "fit" and torch.is_autocast_enabled(self.device.type)
            with torch.autocast(self.device.type, torch.get_autocast_dtype(self.device.type), enabled=halved):
                scores = self.score(split, rows).float()
            hits = score_choices([split[row] for row in rows.tolist()], scores).where(
                scores.isfinite().all(), torch.nan
            )
        self.scored.update(hits)

    def _summarise(self) -> Mapping[str, Tensor]:
        (hits,) = self.scored.take(self.trainer.world_size)
        self.refuse_unless_finite(hits)
        names = ["accuracy", *(f"control/{name}/accuracy" for name in self.controls)]
        return dict(zip(names, hits.double().mean(0), strict=True)) if len(hits) else {}

    def _decide(self, questions: Sequence[MultipleChoice]) -> list[Decision]:
        with torch.autocast(self.device.type, enabled=False):
            scores, reasons = self.explain(questions)
        self.refuse_unless_finite(scores)
        rows = Segments.of(torch.tensor([len(question.choices) for question in questions]))
        flat, decisions = zip(rows.log_softmax(scores.cpu()).exp().tolist(), reasons, strict=True), []
        for question in questions:
            rated = [RatedChoice.of(text, place, *next(flat)) for place, text in enumerate(question.choices)]
            decisions.append(Decision(question.text, tuple(sorted(rated, key=lambda c: -c.probability)), question.id))
        return decisions


def choice_loss(scores: Tensor, questions: Segments, right: Tensor) -> Tensor:
    """The mean cross-entropy over each question's choices."""
    chances = questions.log_softmax(scores.float()).where(right, -1e4)
    return -log_sums(chances, questions.row, len(questions.ptr) - 1).mean()
