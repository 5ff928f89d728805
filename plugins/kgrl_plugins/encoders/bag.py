"""A bag of words, as VRN's authors built it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.data.words import WORD
from kgrl.extend.encoders import Encoded, TextEncoder, trim
from kgrl.graph.segments import ptr_of
from kgrl_plugins.encoders import BagOptions
from kgrl_plugins.encoders.vocabulary import UNKNOWN, number_words, pad, training_texts


class Bag(TextEncoder):
    """Letter case is kept, order plays no part, and an unknown word adds nothing."""

    def __init__(self, data: Dataset, options: BagOptions) -> None:
        super().__init__()
        self.width = options.width
        names = map(data.entities.label, range(len(data.entities))) if options.names else ()
        self.numbers = number_words(WORD.findall(" ".join([*training_texts(data), *names])))
        self.vectors = nn.Parameter(F.pad(0.01 * torch.randn(len(self.numbers), self.width), (0, 0, 1, 0)))

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return pad([[self.numbers.get(word, UNKNOWN) for word in WORD.findall(text)] for text in texts])

    def forward(self, tokens: Tensor) -> Encoded:
        tokens, mask = trim(tokens)
        vectors = F.embedding(tokens.clamp(min=UNKNOWN), self.vectors, padding_idx=UNKNOWN)
        return Encoded(vectors, mask, vectors.sum(1))

    def sentence_vectors(self, tokens: Tensor) -> Tensor:
        known = tokens > UNKNOWN
        offsets = ptr_of(known.sum(1))
        return F.embedding_bag(tokens[known].long(), self.vectors, offsets, mode="sum", include_last_offset=True)
