"""MetaQA (Zhang et al. 2018): questions of one, two and three hops over a graph of films."""

import html
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kgrl.data.download import find_local
from kgrl.data.options import LabelledOptions
from kgrl.data.text import canonical, error_at, read_text
from kgrl.errors import UserError
from kgrl.extend import Plugin, hookimpl
from kgrl_plugins.datasets.benchmarks import pinned, sources

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset
    from kgrl.data.questions import QuestionRow
    from kgrl.graph import Names

_NO_TRAINING_FILES = "MetaQA's training files are absent: this trains on 90% of dev, and validates on the rest."


class MetaQAOptions(LabelledOptions):
    wording: Literal["vanilla", "ntm"] = "vanilla"
    """The questions to train and test on. With `vanilla`, any NTM test files are scored too, as `paraphrased`."""


@dataclass(frozen=True)
class MetaQA:
    hops: tuple[int, ...]

    def __call__(self, options: MetaQAOptions) -> "Dataset":
        from kgrl.data.building import build_dataset
        from kgrl.data.questions import build_questions

        data = build_dataset(_read_graph(pinned("MetaQA/kb.txt")), hold_out=False)
        train, dev, test = (self._read(options.wording, split, data.entities) for split in ("train", "dev", "test"))
        if not (dev and test):
            raise UserError(f"Put MetaQA's NTM files at $KGRL_DATA/{_name(self.hops[0], 'ntm', 'dev')}, and so on.")
        questions = build_questions(
            data.entities,
            *((train, dev, test) if train else (dev, [], test)),
            paraphrased=self._read("ntm", "test", data.entities) if options.wording == "vanilla" else (),
            labelled=options.labelled,
            note="" if train else _NO_TRAINING_FILES,
            seed=options.split_seed,
        )
        return replace(data, questions=questions)

    def _read(self, wording: str, split: str, entities: "Names") -> list["QuestionRow"]:
        """The rows of every hop count, or none if a file is missing."""
        from kgrl.data.question_files import read_question_rows

        rows = []
        for hops in self.hops:
            name, group = _name(hops, wording, split), f"{hops}hop" * (len(self.hops) > 1)
            if not (path := pinned(name) if name in sources() else find_local(name)):
                return []
            for row in read_question_rows(path, entities):
                rows.append(row._replace(text=html.unescape(row.text), file=name, group=group))
        return rows


def _name(hops: int, wording: str, split: str) -> str:
    return f"MetaQA/{hops}-hop/{wording}/qa_{split}.txt"


def _read_graph(path: Path) -> list[tuple[str, str, str]]:
    facts = []
    for line, text in enumerate(canonical(read_text(path)).split("\n"), 1):
        match [cell.strip() for cell in text.split("|")]:
            case [head, relation, tail]:
                facts.append((head, relation, tail))
            case cells if cells != [""]:
                raise error_at(path, line, "this is not HEAD|RELATION|TAIL.")
    return facts


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    together = Plugin("metaqa", "Questions on films (Zhang et al. 2018).", MetaQA((1, 2, 3)), MetaQAOptions)
    apart = (Plugin(f"metaqa-{n}hop", f"MetaQA's {n}-hop questions.", MetaQA((n,)), MetaQAOptions) for n in (1, 2, 3))
    return [together, *apart]
