"""ConceptNet (Speer et al. 2017), in English, with the 17 relations of KagNet."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kgrl.data.download import find_local
from kgrl.data.options import DatasetOptions
from kgrl.data.text import error_at
from kgrl.errors import UserError
from kgrl_plugins.datasets.benchmarks import pinned

if TYPE_CHECKING:
    from kgrl.data.dataset import Dataset

_SUBSET, _DUMP = "ConceptNet/conceptnet_en.tsv.gz", "ConceptNet/conceptnet-assertions-5.6.0.csv.gz"
_MERGED = {  # `~` swaps the head and the tail
    "antonym": "distinctfrom",
    "atlocation": "locatednear",
    "causes": "causesdesire ~motivatedbygoal",
    "hassubevent": "hasfirstsubevent haslastsubevent hasprerequisite entails mannerof",
    "isa": "instanceof definedas",
    "partof": "~hasa",
    "relatedto": "similarto synonym",
    **dict.fromkeys(("capableof", "createdby", "desires", "hascontext", "hasproperty", "madeof"), ""),
    **dict.fromkeys(("notcapableof", "notdesires", "receivesaction", "usedfor"), ""),
}
RELATIONS = {
    name.lstrip("~"): (merged, name.startswith("~"))
    for merged, others in _MERGED.items()
    for name in (merged, *others.split())
}
_LETTERS = re.compile(r"[_-]*[^\W\d_](?:[^\W\d]|-)*")
_LONGEST_LINE = 2**20


class ConceptNetOptions(DatasetOptions):
    conceptnet: str | None = None
    """ConceptNet's assertions, or rows of relation, head, tail and weight, perhaps as .gz. With none, a copy under
    `$KGRL_DATA` or else version 5.6, which is a download of 500 MB."""


def load(options: ConceptNetOptions, hold_out: bool | None = None) -> "Dataset":
    from kgrl.data.building import build_dataset

    path = Path(options.conceptnet).expanduser() if options.conceptnet else find_local(_SUBSET) or pinned(_DUMP)
    try:
        facts = list(set(read_assertions(path)))
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as UTF-8 text: {error}.") from None
    if not facts:
        raise UserError(f"{path} has no English fact of ConceptNet. Its rows need a relation first, such as IsA.")
    hold_out = not options.questions if hold_out is None else hold_out
    return build_dataset(facts, seed=options.split_seed, hold_out=hold_out)


def read_assertions(path: Path) -> Iterator[tuple[str, str, str]]:
    """Streams the facts between two English concepts that are spelt in letters, with no part of speech."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        for line, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if (dumped := text.startswith("/a/")) and text.count("\t/c/en/") < 2 and text.count("\t") > 2:
                continue  # nine lines in ten
            cells = text.split("\t", 4)[dumped:]
            if len(cells) < 3:
                if text.strip():
                    raise error_at(path, line, "this is not a relation, a head and a tail, with tabs between them.")
                continue
            relation, swapped = RELATIONS.get(cells[0].strip().removeprefix("/r/").lower(), (None, False))
            head, tail = ((cell.split("/")[3] if dumped else cell).strip().lower() for cell in cells[1:3])
            if relation and head != tail and _LETTERS.fullmatch(head) and _LETTERS.fullmatch(tail):
                yield (tail, relation, head) if swapped else (head, relation, tail)
