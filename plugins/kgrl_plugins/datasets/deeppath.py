"""DeepPath's tasks: for a few relations of a benchmark, lists of true and false pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kgrl.data.options import DatasetOptions
from kgrl.data.text import read_text
from kgrl.errors import UserError
from kgrl.extend import Plugin, hookimpl
from kgrl_plugins.datasets import benchmarks

if TYPE_CHECKING:
    from pathlib import Path

    from kgrl.data.building import Row
    from kgrl.data.dataset import Dataset


@dataclass(frozen=True)
class Tasks:
    """DeepPath's `raw.kb` is the three splits of `folder` together, so it is read from them."""

    folder: str
    relation: Callable[[str], str]
    """From the name of a task's folder."""
    entity: Callable[[str], str] = str
    """From the spelling in a list of pairs."""
    entity_labels: benchmarks.Labels = dict

    def __call__(self, options: DatasetOptions) -> "Dataset":
        from kgrl.data.files import read_facts
        from kgrl.data.tasks import build_tasks

        splits = (benchmarks.pinned(f"{self.folder}/{split}.txt") for split in ("train", "valid", "test"))
        facts = [fact for split in splits for fact in read_facts(split)]
        pairs: dict[str, list[Row]] = {"train.pairs": [], "test.pairs": []}
        for name in benchmarks.sources():
            if name.startswith(f"deeppath/{self.folder}/"):
                *_, task, file = name.split("/")
                pairs[file] += read_pairs(benchmarks.pinned(name), self.relation(task), self.entity)
        labels = benchmarks.if_available(self.entity_labels)
        return build_tasks(facts, *pairs.values(), entity_labels=labels, seed=options.split_seed)


def read_pairs(path: "Path", relation: str, entity: Callable[[str], str]) -> list["Row"]:
    rows: list[Row] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        pair, _, sign = line.strip().removeprefix("thing$").rpartition(": ")
        head, _, tail = pair.partition(",thing$")
        if tail and sign in ("+", "-"):
            rows.append((entity(head), relation, entity(tail), sign == "+"))
        elif line.strip():
            raise UserError(f"{path}, line {number}: this is not `thing$HEAD,thing$TAIL: +` or `: -`.")
    if not rows:
        raise UserError(f"{path} is empty.")
    return rows


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    nell = Tasks("NELL-995", lambda task: task.replace("_", ":", 1))
    freebase = Tasks(
        "FB15k-237",
        lambda task: "/" + task.replace("@", "/"),
        lambda name: "/" + name.replace("_", "/", 1),
        benchmarks.freebase_names,
    )
    return [
        Plugin("deeppath-nell-995", "DeepPath's 12 tasks on NELL-995 (Xiong et al. 2017).", nell, DatasetOptions),
        Plugin("deeppath-fb15k-237", "Ten of DeepPath's 20 tasks on FB15k-237.", freebase, DatasetOptions),
    ]
