"""What models that answer questions share: finding names, validation, controls and replies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.cores import map_cores
from kgrl.data.dataset import Dataset
from kgrl.data.mentions import Mention, NameFinder
from kgrl.data.module import QuestionDataModule
from kgrl.data.questions import MAX_LENGTH, Question, take_brackets
from kgrl.data.text import tidy
from kgrl.data.words import MASK, words
from kgrl.errors import UserError
from kgrl.evidence import Answer, Evidence, Reply, Step, Topic, UnansweredQuestion
from kgrl.metrics.answers import score_answers
from kgrl.metrics.rows import Rows
from kgrl.models.base import Model
from kgrl.models.chunks import evaluating
from kgrl.options import Options

_MENTIONS = 32  # of one question, longest first
_COMMON, _COMMON_AMONG = 3, 5000  # questions that have a word
_BATCH = 256
_AMBIGUOUS = 0.67  # a confidence
_DOUBTFUL = 0.05  # a fit
_NOT_THERE = "The graph lacks the facts that this seems to ask for, or the question is of a kind not met in training."
_FIGURES = ("hits@1", "f1", "recognised", "control/prior/hits@1", "control/prior/f1", "control/longest_name/recognised")


class Readings(NamedTuple):
    """What a model makes of some questions. Answers are flat, and in any order."""

    topic: Tensor  # [questions], or -1 where no entity is recognised
    confidence: Tensor  # [questions], in the topic
    fit: Tensor  # [questions], the chance that the graph has what is asked about the topic
    row: Tensor  # [answers], the question of each
    entity: Tensor  # [answers]
    probability: Tensor  # [answers], given the topic
    path: Tensor  # [answers, hops, 2]: a relation and the entity that it leads to, then -1


class QuestionAnswerer(Model):
    """A model that answers with entities. A subclass trains itself, and gives `read`."""

    monitor = "val/f1"

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__(data, options)
        if data.questions is None:
            raise UserError("This model learns from questions, and the data has none. Pass --questions FILE.")
        self.questions, self.note = data.questions, data.questions.note
        self.graph = data.answer_graph  # it is questions that are held out, and not facts
        self.scored = Rows(2)

    def read(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], topics: Tensor) -> Readings:
        """Answer questions that each mention something. A topic that is not -1 is given by the user."""
        raise NotImplementedError

    @cached_property
    def finder(self) -> NameFinder:
        sample = self.questions.train[:_COMMON_AMONG]  # they are shuffled
        counts = Counter(word for question in sample for word in set(words(question.text)))
        return NameFinder(self.data.entities, {word for word, count in counts.items() if count >= _COMMON})

    def mentions(self, text: str, topic: int = -1, training: bool = False) -> list[Mention]:
        """With a given topic first. In training, the answers can tell whether part of a longer name is meant."""
        found = self.finder.find(text)
        if topic < 0:
            return (found if training else self.finder.whole(text, found))[:_MENTIONS]
        if all(mention.entity != topic for mention in found):  # a name with no letters, such as `+`
            start = max(text.find(name := self.data.entities.label(topic)), 0)
            found.append(Mention(start, start + len(name), topic, exact=True, typo=False))
        return sorted(found, key=lambda mention: mention.entity != topic)[:_MENTIONS]

    def data_module(self, batch_size: int = 64, seed: int = 0, valid_rows: int | None = None) -> QuestionDataModule:
        sizes = len(self.questions.train), len(self.questions.valid), len(self._tested)
        return QuestionDataModule(sizes, batch_size, seed, valid_rows)

    def ask(self, queries: Sequence[str]) -> list[Reply | UnansweredQuestion]:
        """Answer each question. A name in square brackets is taken for its topic entity."""
        batches = [queries[start : start + _BATCH] for start in range(0, len(queries), _BATCH)]
        with evaluating(self):
            replies = map_cores(self._reply, batches) if self.device.type == "cpu" else map(self._reply, batches)
            return [reply for batch in replies for reply in batch]

    def validation_step(self, rows: Tensor, batch_idx: int) -> None:
        self._score(self.questions.valid, rows)

    def test_step(self, rows: Tensor, batch_idx: int) -> None:
        self._score(self._tested, rows)

    def on_validation_epoch_end(self) -> None:
        self.report(self._summarise(self.questions.valid, len(self.questions.valid)))

    def on_test_epoch_end(self) -> None:
        self.report(self._summarise(self._tested, len(self.questions.test)))

    @cached_property
    def _tested(self) -> list[Question]:
        return [*self.questions.test, *self.questions.paraphrased]

    @cached_property
    def _commonest_answer(self) -> int:
        counts = Counter(answer for question in self.questions.train for answer in question.answers)
        return max(sorted(counts), key=counts.__getitem__)

    @torch.no_grad()
    def _read_all(self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], topics: Sequence[int]) -> Readings:
        """As `read`, for any questions, and on the CPU."""
        rows = [row for row, found in enumerate(mentions) if found]
        topic, (confidence, fit) = torch.full((len(texts),), -1), torch.zeros(2, len(texts))
        if not rows:
            return Readings(topic, confidence, fit, topic[:0], topic[:0], fit[:0], topic[:0].view(0, 1, 2))
        with torch.autocast(self.device.type, enabled=False):
            given = torch.tensor(topics, device=self.device)[rows]
            found = self.read([texts[row] for row in rows], [mentions[row] for row in rows], given)
        found = Readings(*(part.cpu() for part in found))
        topic[rows], confidence[rows], fit[rows] = found[:3]
        return Readings(topic, confidence, fit, torch.tensor(rows)[found.row], *found[4:])

    def _score(self, split: Sequence[Question], rows: Tensor) -> None:
        """The topic entities are only compared with: the model does not see them."""
        questions = [split[row] for row in rows.tolist()]
        mentions = [self.mentions(question.text) for question in questions]
        found = self._read_all([question.text for question in questions], mentions, [-1] * len(questions))
        topics, each = torch.tensor([question.topic for question in questions]), torch.arange(len(questions))
        figures = (
            score_answers(questions, found.row, found.entity, found.probability),
            found.topic == topics,
            score_answers(questions, each, torch.full_like(each, self._commonest_answer), torch.ones(len(each))),
            torch.tensor([listed[0].entity if listed else -1 for listed in mentions]) == topics,
        )
        self.scored.update(rows, torch.column_stack(figures).to(rows.device))

    def _summarise(self, split: Sequence[Question], originals: int) -> Mapping[str, Tensor]:
        """Means over the questions and each group of them. Those after the `originals` are paraphrases."""
        numbers, figures = self.scored.take(self.trainer.world_size)
        rows = numbers.tolist()
        groups: dict[str, list[int]] = {}
        for place, row in enumerate(rows):
            wording = "" if row < originals else "paraphrased/"
            for prefix in {wording, f"{wording}{split[row].group}/" if split[row].group else wording}:
                groups.setdefault(prefix, []).append(place)
        metrics = {}
        for prefix, places in sorted(groups.items()):
            labelled = [place for place in places if split[rows[place]].topic >= 0]
            for column, name in enumerate(_FIGURES):
                counted = labelled if name.endswith("recognised") else places
                control, slash, figure = name.rpartition("/")
                if counted:
                    metrics[f"{control}{slash}{prefix}{figure}"] = figures[counted, column].double().mean()
        return metrics

    def _reply(self, queries: Sequence[str]) -> list[Reply | UnansweredQuestion]:
        texts, topics = zip(*(take_brackets(_clean(query), self.data.entities) for query in queries), strict=True)
        found = self._read_all(texts, list(map(self.mentions, texts, topics)), topics)
        return list(map(self._word, queries, _answers(self.data, found), *(column.tolist() for column in found[:3])))

    def _word(
        self, query: str, answers: tuple[Answer, ...], topic: int, confidence: float, fit: float
    ) -> Reply | UnansweredQuestion:
        if topic < 0:
            return UnansweredQuestion(query, self._why_not(query))
        entities = self.data.entities
        if confidence < _AMBIGUOUS and len(ids := entities.called(label := entities.label(topic))) > 1:
            problem = f"More than one entity is called {label!r}. Put an id in [brackets]: {', '.join(ids)}."
            return UnansweredQuestion(query, problem)
        about = Topic(entities.ids[topic], entities.label(topic), confidence)
        return Reply(query, about, answers, _NOT_THERE if fit < _DOUBTFUL or not answers else None)

    def _why_not(self, query: str) -> str:
        if len(query) > MAX_LENGTH:
            return f"A question may have {MAX_LENGTH:,} characters at most."
        if not words(text := _clean(query)):
            return "The question is empty."
        nearest = ", ".join(repr(self.data.entities.label(entity)) for entity in self.finder.nearest(text))
        return f"no entity recognised. The nearest names are {nearest}. To insist on one, put it in [brackets]."


def _clean(query: str) -> str:
    return tidy(query).replace(MASK, " ") if len(query) <= MAX_LENGTH else ""


def _answers(data: Dataset, found: Readings) -> Iterator[tuple[Answer, ...]]:
    """Each question's answers, likeliest first, with their chains."""
    order = torch.arange(len(found.row))
    for key in (found.entity, -found.probability, found.row):
        order = order[key[order].argsort(stable=True)]
    # Chains share most of their steps, so each different one is named once.
    relation, there = found.path[order].unbind(2)
    here = torch.cat([found.topic[found.row[order], None], there[:, :-1]], 1)
    entities, edges = len(data.entities), 2 * len(data.relations)
    keys, chains = ((here * edges + relation) * entities + there).where(relation >= 0, -1).unique(return_inverse=True)
    steps = [
        () if key < 0 else Step.along(data, key // entities // edges, [(key // entities % edges, key % entities)])
        for key in keys.tolist()
    ]
    columns = found.entity[order], found.probability[order], found.probability[order].logit(1e-6), chains
    flat = zip(*(column.tolist() for column in columns), strict=True)
    for count in found.row.bincount(minlength=len(found.topic)).tolist():
        yield tuple(
            Answer.named(data, entity, probability, [Evidence("for", weight, sum(map(steps.__getitem__, chain), ()))])
            for entity, probability, weight, chain in islice(flat, count)
        )
