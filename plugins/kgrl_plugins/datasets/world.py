"""`world`, the built-in graph.

`world.tsv` is derived by `scripts/make_world.py` from GeoNames (geonames.org), under CC BY 4.0.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kgrl.data.options import LabelledOptions
from kgrl.extend import Plugin, hookimpl

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

FILE = Path(__file__).with_name("world.tsv")


def load(options: LabelledOptions) -> "Dataset":
    from kgrl.data.building import build_dataset
    from kgrl.data.choices import build_choices
    from kgrl.data.files import read_facts
    from kgrl.data.questions import build_questions
    from kgrl_plugins.datasets import world_choices
    from kgrl_plugins.datasets.world_questions import NOTE, generate

    facts = read_facts(FILE)
    data = build_dataset(facts, seed=options.split_seed)
    rows = list(generate(facts))
    questions = build_questions(data.entities, rows, labelled=options.labelled, note=NOTE, seed=options.split_seed)
    choices = build_choices(world_choices.generate(rows), note=NOTE, seed=options.split_seed)
    return replace(data, questions=questions, choices=choices)


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    summary = "Countries, borders, cities, currencies and languages (GeoNames, CC BY 4.0), with generated questions."
    return [Plugin("world", summary, load, LabelledOptions)]
