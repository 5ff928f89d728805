"""PathQuestion and PathQuestion-Large (Zhou et al. 2018): questions along paths of Freebase."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kgrl.data.options import LabelledOptions
from kgrl.data.tables import read_table
from kgrl.extend import Plugin, hookimpl
from kgrl_plugins.datasets.benchmarks import pinned

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

_GRAPHS = {"PQ-2H": "2H-kb", "PQ-3H": "3H-kb", "PQL-2H": "PQL2-KB", "PQL-3H": "PQL3-KB"}


@dataclass(frozen=True)
class PathQuestion:
    """A row is `question, answer(a/b/), topic#relation#...#answer`. Of the path, only the two ends are used."""

    name: str

    def __call__(self, options: LabelledOptions) -> "Dataset":
        from kgrl.data.building import build_dataset
        from kgrl.data.files import read_facts
        from kgrl.data.questions import QuestionRow, build_questions

        data = build_dataset(read_facts(pinned(f"PathQuestion/{_GRAPHS[self.name]}.txt"), "123"), hold_out=False)
        file = f"PathQuestion/{self.name}.txt"
        table = read_table(pinned(file), {"question": (), "answers": (), "path": ()})
        rows = []
        for line, text, listed, path in zip(table.lines, *table.columns.values(), strict=True):
            topic, *_, answer = path.split("#")  # a name may hold round brackets, so the path says where one ends
            answers = listed.removeprefix(f"{answer}(").removesuffix("/)").split("/")
            rows.append(QuestionRow(f" {text} ".replace(f" {topic} ", f" [{topic}] ", 1).strip(), answers, file, line))
        questions = build_questions(data.entities, rows, labelled=options.labelled, seed=options.split_seed)
        return replace(data, questions=questions)


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    return [
        Plugin(name.lower(), f"PathQuestion's {name} (Zhou et al. 2018).", PathQuestion(name), LabelledOptions)
        for name in _GRAPHS
    ]
