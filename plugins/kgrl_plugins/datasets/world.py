"""`world`, the built-in graph.

`world.tsv` is derived by `scripts/make_world.py` from GeoNames (geonames.org), under CC BY 4.0.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from kgrl.data.options import DatasetOptions
from kgrl.extend import Plugin, hookimpl

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

FILE = Path(__file__).with_name("world.tsv")


def load(options: DatasetOptions) -> "Dataset":
    from kgrl.data.building import build_dataset
    from kgrl.data.files import read_facts

    return build_dataset(read_facts(FILE), seed=options.split_seed)


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    summary = "Countries, borders, cities, currencies and languages (GeoNames, CC BY 4.0). Built in."
    return [Plugin("world", summary, load, DatasetOptions)]
