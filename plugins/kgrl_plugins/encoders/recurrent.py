"""A small recurrent encoder, which learns from the training questions alone."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.data.words import MASK, words
from kgrl.extend.encoders import Encoded, TextEncoder, trim
from kgrl.models.layers import pad_rows
from kgrl_plugins.encoders import LSTMOptions
from kgrl_plugins.encoders.vocabulary import UNKNOWN, number_words, pad, training_texts

_STEM = 4  # letters
_DRIFT = 3  # the spread of a word's place, for each unit of noise


class LSTM(TextEncoder):
    """A word is its own vector plus its stem's, so that `directing` means something to a reader of `directed`."""

    def __init__(self, data: Dataset, options: LSTMOptions) -> None:
        super().__init__()
        self.options, self.width = options, options.width
        seen = [
            MASK,
            MASK,
            *words(" ".join([*training_texts(data), *map(data.relations.label, range(len(data.relations)))])),
        ]
        self.words, self.stems = number_words(seen, 2), number_words((word[:_STEM] for word in seen), 2)
        half = self.width // 2
        self.word_vectors = nn.Parameter(0.1 * torch.randn(len(self.words) + 1, half))
        self.stem_vectors = nn.Parameter(0.1 * torch.randn(len(self.stems) + 1, half))
        self.ahead, self.back = (nn.LSTM(half, half, batch_first=True) for _ in range(2))

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """[texts, tokens, 2]: each word, and its stem."""
        spelt = list(map(words, texts))
        whole = pad([[self.words.get(word, UNKNOWN) for word in text] for text in spelt])
        return torch.stack(
            [whole, pad([[self.stems.get(word[:_STEM], UNKNOWN) for word in text] for text in spelt])], 2
        )

    def forward(self, tokens: Tensor) -> Encoded:
        tokens, mask = trim(tokens)
        word, stem = (self._garble(tokens, mask) if self.training else tokens).clamp(min=UNKNOWN).unbind(2)
        x = F.embedding(word, self.word_vectors) + F.embedding(stem, self.stem_vectors)
        # Each text is reversed within its own length, so that padding comes last in both directions.
        places = torch.arange(mask.numel(), device=x.device).view_as(mask)
        flip = (places[:, :1] + (mask.sum(1, keepdim=True) - 1 - places[:1]) % mask.shape[1]).flatten()

        def reverse(y: Tensor) -> Tensor:
            return y.flatten(0, 1).index_select(0, flip).view_as(x)

        # Many CPUs have no LSTM in 16 bits, and oneDNN keeps a kernel for each number of rows that it meets.
        with torch.autocast(x.device.type, enabled=False):
            ahead, back = self.ahead(pad_rows(x))[0][: len(x)], reverse(self.back(pad_rows(reverse(x)))[0])
        vectors = torch.cat([ahead + x, back + x], 2) * mask[..., None]
        return Encoded(vectors, mask, vectors.masked_fill(~mask[..., None], -torch.inf).amax(1))

    def _garble(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Users word things in their own way, so no single word or order may be relied on."""
        device, name = tokens.device, tokens[..., :1] == self.words[MASK]
        rate = 2 * self.options.noise * torch.rand(len(mask), 1, 1, device=device)  # some texts stay clean
        hide, swap, stem_only = (torch.rand(3, *name.shape, device=device) < rate) & ~name
        others = tokens[mask]
        others = others[torch.randint(len(others), mask.shape, device=device)]
        tokens = others.where(swap & (others[..., :1] != self.words[MASK]), tokens)
        tokens = tokens.masked_fill(torch.cat([hide | stem_only, hide], 2), UNKNOWN)
        places = torch.arange(mask.shape[1], device=device) + _DRIFT * rate[..., 0] * torch.randn(
            mask.shape, device=device
        )
        return tokens.gather(1, places.masked_fill(~mask, torch.inf).argsort(1)[..., None].expand_as(tokens))
