"""Facts that a person has judged."""

from collections.abc import Sequence
from pathlib import Path

import torch

from kgrl.data.dataset import Dataset, Split
from kgrl.data.files import FACT, TRUTH, read_fact_table
from kgrl.errors import UserError


def read_reviews(paths: Sequence[str | Path], data: Dataset, encoding: str = "auto") -> Split:
    """The rows that have a label, as in exports that a person has gone through. A later file overrules an earlier."""
    judged: dict[tuple[int, ...], bool] = {}
    for path in paths:
        table, own = read_fact_table(Path(path), None, encoding, gaps=True), dict[tuple[int, ...], bool]()
        if "label" not in table.columns:
            raise UserError(f"{path} needs a column called label, with true or false for each row that was reviewed.")
        for row, (*fact, label) in enumerate(table.rows(*FACT, "label")):
            if not label:
                continue
            if (truth := TRUTH.get(label.lower())) is None:
                raise table.error(row, f"the label {label!r} is not 1, 0, true or false.")
            try:
                numbers = data.number(*fact)
            except UserError as error:
                if truth:
                    raise table.error(row, str(error)) from None
                continue  # a misspelt name that has been mended since
            if own.setdefault(numbers, truth) != truth:
                raise table.error(row, "this fact has the other label above.")
        judged |= own
    return Split(torch.tensor([*judged]).long().view(-1, 3), torch.tensor([*judged.values()]).bool())
