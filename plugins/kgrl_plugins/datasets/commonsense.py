"""ConceptNet, alone and under the questions of CommonsenseQA and OpenBookQA."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zipfile import ZipFile

from kgrl.data.download import find_local
from kgrl.data.text import read_text
from kgrl.extend import Plugin, hookimpl
from kgrl_plugins.datasets import conceptnet
from kgrl_plugins.datasets.benchmarks import pinned
from kgrl_plugins.datasets.conceptnet import ConceptNetOptions

if TYPE_CHECKING:
    from kgrl.data.choices import Choices, MultipleChoice
    from kgrl.data.dataset import Dataset

Splits = list[list["MultipleChoice"]]

_OPEN_BOOK = "OpenBookQA-V1-Sep2018"


@dataclass(frozen=True)
class OverConceptNet:
    read: Callable[[], Splits]

    def __call__(self, options: ConceptNetOptions) -> "Dataset":
        choices = self.choices(options)
        return replace(conceptnet.load(options, hold_out=False), choices=choices)

    def choices(self, options: ConceptNetOptions) -> "Choices":
        from kgrl.data.choices import build_choices

        return build_choices(*self.read(), seed=options.split_seed)


def _official() -> Splits:
    from kgrl.data.choice_files import read_choice_rows

    stems = "train_rand_split", "dev_rand_split", "test_rand_split_no_answers"
    return [read_choice_rows(pinned(f"CommonsenseQA/{stem}.jsonl")) for stem in stems]


def _in_house() -> Splits:
    pool, valid, _ = _official()
    trained = set(read_text(pinned("CommonsenseQA/inhouse_split_qids.txt")).split())
    return [[each for each in pool if each.id in trained], valid, [each for each in pool if each.id not in trained]]


def _open_book() -> Splits:
    from kgrl.data.choice_files import read_choice_rows

    members = [f"{_OPEN_BOOK}/Data/Main/{split}.jsonl" for split in ("train", "dev", "test")]
    if len(files := [file for member in members if (file := find_local(f"OpenBookQA/{member}"))]) == len(members):
        return list(map(read_choice_rows, files))
    with ZipFile(pinned(f"OpenBookQA/{_OPEN_BOOK}.zip")) as archive, TemporaryDirectory() as folder:
        return [read_choice_rows(Path(archive.extract(member, folder))) for member in members]


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    questions = {
        "commonsenseqa": ("Five choices (Talmor et al. 2019), in KagNet's in-house split.", _in_house),
        "commonsenseqa-official": ("CommonsenseQA's official split, whose test has no answers.", _official),
        "openbookqa": ("Four choices, on school science (Mihaylov et al. 2018).", _open_book),
    }
    return [
        Plugin("conceptnet", "Common sense, in English (Speer et al. 2017).", conceptnet.load, ConceptNetOptions),
        *(Plugin(name, about, OverConceptNet(read), ConceptNetOptions) for name, (about, read) in questions.items()),
    ]
