"""Numbers for words, for the text encoders that learn from nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from kgrl.data.dataset import Dataset

UNKNOWN = 0


def training_texts(data: Dataset) -> list[str]:
    asked = [question.text for question in data.questions.train] if data.questions else []
    return (
        asked + [text for each in data.choices.train for text in (each.text, *each.choices)] if data.choices else asked
    )


def number_words(words: Iterable[str], min_count: int = 1) -> dict[str, int]:
    """From 1, in sorted order."""
    kept = sorted(word for word, count in Counter(words).items() if count >= min_count)
    return {word: number for number, word in enumerate(kept, 1)}


def pad(rows: Sequence[Sequence[int]]) -> Tensor:
    """[rows, longest], with -1 at the end of the others. An empty row is one unknown word."""
    rows = [row or [UNKNOWN] for row in rows]
    lengths = np.fromiter(map(len, rows), int, len(rows))
    padded = np.full((len(rows), lengths.max(initial=1)), -1, np.int32)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = list(chain.from_iterable(rows))
    return torch.from_numpy(padded)
