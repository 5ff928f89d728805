"""A trained run, opened for testing and answering."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from kgrl.data.choice_files import read_asked_choices
from kgrl.data.choices import MultipleChoice
from kgrl.data.dataset import look_up
from kgrl.data.files import FACT, read_fact_table
from kgrl.data.narrowing import find_candidates
from kgrl.data.options import FileOptions
from kgrl.data.question_files import read_question_texts
from kgrl.data.reviews import read_reviews
from kgrl.data.tables import Origin
from kgrl.errors import UserError
from kgrl.evidence import Answers, Completion, Decision, Reply, Rule, Unanswered, UnansweredQuestion, Verdict
from kgrl.launch import layout, settle_node
from kgrl.models.answering import QuestionAnswerer
from kgrl.models.base import Model
from kgrl.models.checking import EVEN, FactChecker
from kgrl.models.choosing import Chooser
from kgrl.models.linking import LinkPredictor, RuleLearner
from kgrl.ranks import share_out
from kgrl.runs.auditing import audit
from kgrl.runs.config import Config, TrainerOptions
from kgrl.runs.folder import RunFolder
from kgrl.runs.sources import load_test_choices
from kgrl.runs.trainer import build_trainer, join_devices, quiet_lightning

Kind = TypeVar("Kind", bound=Model)
Row = TypeVar("Row")
Result = TypeVar("Result")
Replied = Reply | Decision | UnansweredQuestion


class Run:
    """A trained model, with its configuration, data and scores."""

    def __init__(self, folder: RunFolder, config: Config, model: Model, own_graph: bool = True) -> None:
        self.path = folder.path
        self.config = config
        self.model = model
        self.data = model.data
        self.metrics = folder.read_metrics()
        """What `fit` measured, as in `metrics.json`."""
        self._shared, self._own_graph = False, own_graph

    @property
    def note(self) -> str:
        """What a reader of `metrics` must know, if anything."""
        return self.model.note

    def to(self, accelerator: str = "auto", devices: int | None = None) -> Self:
        """Answer on a card, or share the rows of each call among several devices, whose ranks must all make it."""
        options = TrainerOptions.parse({"accelerator": accelerator} | layout(devices))
        settle_node(options.num_nodes)
        self.model.to(join_devices(options))
        self._shared = options.ranks > 1
        return self

    def test(
        self,
        data: str | Path | None = None,
        *,
        accelerator: str = "auto",
        devices: int | None = None,
        encoding: str = "auto",
    ) -> dict[str, float]:
        """Score the test split, and the controls that use no evidence. The folder is not changed.

        For multiple choice, `data` is another dataset or file, whose test questions are asked of this run's graph.
        Questions with no answers give no scores: see `predict`.
        """
        self._refuse_other_graph()
        options = TrainerOptions.parse(
            {"accelerator": accelerator, "progress": self.config.trainer.progress} | layout(devices)
        )
        settle_node(options.num_nodes)
        questions = nullcontext() if data is None else self._chooser.testing_on(load_test_choices(data, encoding))
        with quiet_lightning(), questions:
            trainer = build_trainer(options, logger=False)
            return dict(trainer.test(self.model, self.model.data_module(), verbose=False)[0])

    def predict(self, data: str | Path | None = None, *, encoding: str = "auto") -> list[Decision | UnansweredQuestion]:
        """Rate the choices of each test question, or of those of another dataset or file, in order."""
        return self._chooser.choose(self._chooser.tested if data is None else load_test_choices(data, encoding))

    def check(self, head: str, relation: str, tail: str, *, false_share: float = EVEN) -> Verdict:
        """Judge a fact, given by ids or labels. `false_share` is how many such facts you expect to be false."""
        return self._checker(false_share)([self._fact(head, relation, tail)])[0]

    def check_many(self, facts: Iterable[Sequence[str]], *, false_share: float = EVEN) -> Answers[Verdict | Unanswered]:
        """One answer for each (head, relation, tail), in order. An unknown name does not stop the others."""
        return self._each(partial(_answer_each, number=self._fact, answer=self._checker(false_share)), facts)

    def check_file(
        self,
        path: str | Path,
        *,
        false_share: float = EVEN,
        columns: Sequence[str] | None = None,
        encoding: str = "auto",
    ) -> Answers[Verdict | Unanswered]:
        """Judge each row of a file."""
        rows, origins = _read_rows(path, columns, encoding)
        return Answers(self.check_many(rows, false_share=false_share), origins)

    def complete(
        self, head: str, relation: str, tail: str, *, top: int = 5, among: Iterable[str] | None = None
    ) -> Completion:
        """The likeliest new entities for the end that is `?`, of all or `among` some."""
        return self._completer(top, among)([self._query(head, relation, tail)])[0]

    def complete_many(
        self, queries: Iterable[Sequence[str]], *, top: int = 5, among: Iterable[str] | None = None
    ) -> Answers[Completion | Unanswered]:
        """One completion for each (head, relation, tail), in order. An unknown name does not stop the others."""
        return self._each(partial(_answer_each, number=self._query, answer=self._completer(top, among)), queries)

    def complete_file(
        self,
        path: str | Path,
        *,
        top: int = 5,
        among: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
        encoding: str = "auto",
    ) -> Answers[Completion | Unanswered]:
        """Complete each row of a file. The missing end is `?` or an empty cell."""
        rows, origins = _read_rows(path, columns, encoding)
        return Answers(self.complete_many(rows, top=top, among=among), origins)

    def candidates(
        self, *, type: str | None = None, file: str | Path | None = None, encoding: str = "auto"
    ) -> list[str] | None:
        """The ids of the entities that have a type, or that a file lists, or both: for `among`."""
        return find_candidates(self.data, type, None if file is None else Path(file), encoding)

    def audit(
        self,
        *,
        missing: bool = False,
        relations: Sequence[str] = (),
        top: int = 20,
        false_share: float = EVEN,
        labels: Sequence[str | Path] | str | Path = (),
        encoding: str = "auto",
    ) -> Answers[Verdict]:
        """The graph's facts that are least likely, or the `missing` ones that are most, less those in `labels`."""
        _check_top(top)
        _check_share(false_share)
        reviews = read_reviews([labels] if isinstance(labels, str | Path) else labels, self.data, encoding)
        return audit(
            self._model(FactChecker, "audit a graph"), self.path, missing, relations, top, reviews, false_share
        )

    def report(self, path: str | Path | None = None) -> Path:
        """Write a page on how the run fared, by default into its folder."""
        from kgrl.runs.reporting import write_report

        self._refuse_other_graph()
        return write_report(self, self.path / "report.html" if path is None else Path(path))

    def rules(self, relation: str | None = None, *, top: int | None = None) -> list[Rule]:
        """The rules of one relation or of all, strongest first, and at most `top` for each."""
        _check_top(top)
        self._refuse_other_graph()
        number = None if relation is None else look_up(self.data.relations, relation)
        return self._model(RuleLearner, "learn rules").rules(number, top)

    def ask(self, question: str, choices: Sequence[str] | None = None) -> Reply | Decision:
        """Answer a question about an entity that it names, or rate the choices that are given."""
        (reply,) = self.ask_many([question if choices is None else (question, choices)])
        if isinstance(reply, UnansweredQuestion):
            raise UserError(reply.error)
        return reply

    def ask_many(self, questions: Iterable[str | tuple[str, Sequence[str]] | MultipleChoice]) -> Answers[Replied]:
        """One reply for each text, or each pair of a text and its choices, in order. One that cannot be answered
        does not stop the others."""
        if isinstance(questions, str):
            raise UserError("`ask` takes one question, and `ask_many` a list of them.")
        if isinstance(self.model, Chooser):
            return self._each(self.model.choose, map(MultipleChoice.typed, questions))
        model, listed = self._model(QuestionAnswerer, "answer questions"), list(questions)
        texts = [question for question in listed if isinstance(question, str)]
        if len(texts) < len(listed):
            raise UserError(f"The model {self.config.model.name!r} takes a question as one string, with no choices.")
        return self._each(model.ask, texts)

    def ask_file(self, path: str | Path, *, encoding: str = "auto") -> Answers[Replied]:
        """Answer each row of a file: lines of text, TSV, CSV or JSON Lines. Choices come as JSON Lines."""
        rows = (read_asked_choices if isinstance(self.model, Chooser) else read_question_texts)(Path(path), encoding)
        return Answers(self.ask_many(asked for _, asked in rows), (origin for origin, _ in rows))

    def _refuse_other_graph(self) -> None:
        if not self._own_graph:
            raise UserError("Scores and rules belong to the run's own graph. Open it without `graph`.")

    def _each(self, answer: Callable[[list[Row]], list[Any]], rows: Iterable[Row]) -> Answers[Any]:
        return Answers(share_out(answer, list(rows)) if self._shared else answer(list(rows)))

    @property
    def _chooser(self) -> Chooser:
        return self._model(Chooser, "take other test data, or make predictions")

    def _model(self, kind: type[Kind], verb: str) -> Kind:
        if not isinstance(self.model, kind):
            raise UserError(f"The model {self.config.model.name!r} does not {verb}. See `kgrl list models`.")
        return self.model

    def _fact(self, *fact: str) -> tuple[int, ...]:
        model, numbers = self._model(FactChecker, "check facts"), self.data.number(*fact)
        model.refuse_unless_learnt(numbers[1])
        return numbers

    def _query(self, *fact: str) -> tuple[int, ...]:
        model, numbers = self._model(LinkPredictor, "complete facts"), self.data.number_query(*fact)
        model.refuse_unless_learnt(numbers[1] % len(self.data.relations))
        return numbers

    def _checker(self, false_share: float) -> Callable[[list[tuple[int, ...]]], list[Verdict]]:
        model = self._model(FactChecker, "check facts")
        _check_share(false_share)
        return lambda facts: model.check(torch.tensor(facts), self.data.answer_graph, false_share)

    def _completer(self, top: int, among: Iterable[str] | None) -> Callable[[list[tuple[int, ...]]], list[Completion]]:
        _check_top(top)
        model, names, mask = self._model(LinkPredictor, "complete facts"), self.data.entities, None
        if among is not None:
            mask = torch.zeros(len(names), dtype=torch.bool)
            mask[[look_up(names, name) for name in among]] = True
        return lambda queries: model.complete(torch.tensor(queries), self.data.answer_graph, top, mask)


def _answer_each(
    rows: Iterable[Sequence[str]],
    number: Callable[..., tuple[int, ...]],
    answer: Callable[[list[tuple[int, ...]]], list[Result]],
) -> list[Result | Unanswered]:
    numbered: list[tuple[int, ...] | Unanswered] = []
    for row in rows:
        try:
            numbered.append(number(*row))
        except UserError as error:
            head, relation, tail, *_ = *map(str, row), "", "", ""
            numbered.append(Unanswered(head, relation, tail, str(error)))
    answerable = [row for row in numbered if not isinstance(row, Unanswered)]
    answers = iter(answer(answerable) if answerable else ())
    return [row if isinstance(row, Unanswered) else next(answers) for row in numbered]


def _read_rows(
    path: str | Path, columns: Sequence[str] | None, encoding: str
) -> tuple[Iterable[Sequence[str]], list[Origin]]:
    table = read_fact_table(Path(path), FileOptions.parse({"columns": columns}).columns, encoding, gaps=True)
    return table.rows(*FACT), table.origins()


def _check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise UserError(f"--top must be at least 1, not {top}.")


def _check_share(share: float) -> None:
    if not 0 < share < 1:
        raise UserError(f"--false-share must be above 0 and below 1, such as 0.05, and not {share}.")
