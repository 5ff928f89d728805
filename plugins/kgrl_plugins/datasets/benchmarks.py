"""Public benchmarks. `sources.tsv` pins each of their files to a commit and, where known, a checksum."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from kgrl.data.download import locate
from kgrl.data.options import DatasetOptions
from kgrl.data.tables import read_table
from kgrl.data.text import read_text
from kgrl.errors import UserError
from kgrl.extend import Plugin, hookimpl

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

Labels = Callable[[], dict[str, str]]


@dataclass(frozen=True)
class Benchmark:
    folder: str
    valid: str = "valid"
    negatives: bool = False
    entity_labels: Labels = dict
    relation_labels: Labels = dict

    def __call__(self, options: DatasetOptions) -> "Dataset":
        from kgrl.data.building import build_dataset
        from kgrl.data.files import read_facts, read_false_facts

        splits = []
        for split in ("train", self.valid, "test"):
            rows = read_facts(pinned(f"{self.folder}/{split}.txt"))
            if self.negatives and split != "train":
                rows += read_false_facts(pinned(f"{self.folder}/{split}_negatives.txt"))
            splits.append(rows)
        entities, relations = if_available(self.entity_labels), if_available(self.relation_labels)
        return build_dataset(*splits, entity_labels=entities, relation_labels=relations, seed=options.split_seed)


@cache
def sources() -> dict[str, tuple[str, str | None]]:
    """The address and the checksum of each file."""
    table = read_table(Path(__file__).with_name("sources.tsv"), {"file": (), "url": (), "sha256": ()}).columns
    rows = zip(table["file"], table["url"], table["sha256"], strict=True)
    return {file: (url, None if sha256 == "unknown" else sha256) for file, url, sha256 in rows}


def pinned(name: str) -> Path:
    return locate(name, *sources()[name])


def if_available(labels: Labels) -> dict[str, str]:
    """Readable names change no result, so a run can do without them."""
    try:
        return labels()
    except UserError as error:
        logging.getLogger("kgrl").warning("Ids will be shown in place of names. %s", error)
        return {}


def _names(file: str) -> dict[str, str]:
    from kgrl.data.files import read_labels

    return read_labels(pinned(file))


def _wordnet() -> dict[str, str]:
    return {id_: text.partition(", ")[0] for id_, text in _names("WN18RR/entity2text.txt").items()}  # word, gloss


def _wikidata(file: str) -> dict[str, str]:
    return {
        id_: entry["label"]
        for id_, entry in json.loads(read_text(pinned(file), long_lines=True)).items()
        if entry["label"]
    }


def _codex(size: str, entity_labels: Labels) -> Benchmark:
    relations = partial(_wikidata, "codex-s/relations.json")
    return Benchmark(f"codex-{size}", negatives=True, entity_labels=entity_labels, relation_labels=relations)


freebase_names = partial(_names, "FB15k-237/entity2text.txt")

BENCHMARKS = {
    "fb15k-237": ("Freebase (Toutanova and Chen 2015).", Benchmark("FB15k-237", entity_labels=freebase_names)),
    "wn18rr": ("WordNet (Dettmers et al. 2018).", Benchmark("WN18RR", entity_labels=_wordnet)),
    "nell-995": ("Facts that NELL read from the web (Xiong et al. 2017).", Benchmark("NELL-995")),
    "umls": ("Types of biomedical concept (Kok and Domingos 2007).", Benchmark("umls")),
    "kinship": ("Kinship terms of the Alyawarra (Kemp et al. 2006).", Benchmark("kinship")),
    **{
        f"countries-s{n}": (
            f"Countries and regions, task S{n} (Nickel et al. 2016).",
            Benchmark(f"countries_S{n}"),
        )
        for n in (1, 2, 3)
    },
    "codex-s": (
        "Wikidata, with hard false facts (Safavi and Koutra 2020).",
        _codex("s", partial(_names, "codex-s/entity2name.txt")),
    ),
    "codex-m": ("The medium size of CoDEx.", _codex("m", partial(_wikidata, "codex-m/entities.json"))),
    "r2d2-fb15k-237": (
        "FB15k-237 with R2D2's false facts (Hildebrandt et al. 2020).",
        Benchmark("r2d2/FB15k-237_fact_prediction", valid="dev", entity_labels=freebase_names),
    ),
    "r2d2-wn18rr": (
        "WN18RR with R2D2's false facts (Hildebrandt et al. 2020).",
        Benchmark("r2d2/WN18RR", valid="dev", entity_labels=_wordnet),
    ),
}


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    return [Plugin(name, summary, benchmark, DatasetOptions) for name, (summary, benchmark) in BENCHMARKS.items()]
