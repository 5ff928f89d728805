"""Any Hugging Face model that encodes text."""

import hashlib
import sys
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.words import BREAK, MASK
from kgrl.errors import UserError
from kgrl.extend.encoders import Encoded, TextEncoder, trim
from kgrl_plugins.encoders import TransformerOptions
from kgrl_plugins.encoders.vocabulary import pad

_RUN_COST = 200  # one more call of the model takes about as long as this many tokens


class Transformer(TextEncoder):
    """The last layer's vectors. A text with a `BREAK` is a pair."""

    def __init__(self, data: Dataset, options: TransformerOptions) -> None:
        super().__init__()
        try:
            from transformers import AutoModel, AutoTokenizer
            from transformers.utils.logging import disable_progress_bar
        except ImportError:
            raise UserError("This encoder needs more: pip install 'kgrl[transformers]'") from None
        if not sys.stderr.isatty():
            disable_progress_bar()
        self.kept_as = f"transformer-{hashlib.sha256(options.model.encode()).hexdigest()[:8]}"
        source = data.folder / self.kept_as if data.folder and (data.folder / self.kept_as).is_dir() else options.model
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            # Texts are short, and on a CPU the fused attention's gradient takes ten times as long in 16 bits.
            self.model = AutoModel.from_pretrained(source, trust_remote_code=False, attn_implementation="eager").float()
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load {options.model!r}. Name a model on the Hugging Face hub, or a folder that its "
                f"save_pretrained wrote.\n{error}"
            ) from None
        self.options, self.width, self.learning_rate = options, self.model.config.hidden_size, options.learning_rate
        self.model.requires_grad_(options.learning_rate is not None)
        self.train()

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        texts = [text.replace(MASK, self.tokenizer.mask_token or "X") for text in texts]
        parts = [tuple(text.split(f" {BREAK} ", 1)) if f" {BREAK} " in text else text for text in texts]
        found = self.tokenizer(parts, truncation=True, max_length=self.options.max_tokens)
        return torch.stack([pad(found["input_ids"]), pad(found.get("token_type_ids", found["input_ids"]))], 2)

    def forward(self, tokens: Tensor) -> Encoded:
        tokens, mask = trim(tokens)
        lengths, order = mask.sum(1).sort(stable=True)
        ids, part = tokens[order].long().clamp(min=0).unbind(2)
        embedded = self.model.get_input_embeddings()(ids)  # once, since each look-up's gradient is a whole table
        runs = zip(*(each.split(_runs(lengths)) for each in (embedded, part, mask[order])), strict=True)
        vectors = torch.cat([self._encode(*run) for run in runs]).index_select(0, order.argsort())
        mean = self.options.pooling == "mean"
        return Encoded(vectors, mask, vectors.sum(1) / mask.sum(1, keepdim=True) if mean else vectors[:, 0])

    def _encode(self, embedded: Tensor, part: Tensor, mask: Tensor) -> Tensor:
        longest = int(mask[-1].sum())
        inputs = {"inputs_embeds": embedded[:, :longest], "attention_mask": mask[:, :longest]}
        if "token_type_ids" in self.tokenizer.model_input_names:
            inputs["token_type_ids"] = part[:, :longest]
        body = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        return F.pad(body(**inputs).last_hidden_state, (0, 0, 0, mask.shape[1] - longest)) * mask[..., None]

    def keep(self, folder: Path) -> None:
        if not (folder / self.kept_as).exists():  # a model may hold several copies
            self.tokenizer.save_pretrained(folder / self.kept_as)
            self.model.save_pretrained(folder / self.kept_as)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.options.dropout and self.learning_rate is not None)


def _runs(lengths: Tensor) -> list[int]:
    """The sizes of runs of sorted texts, each padded to its longest, that cost least in all."""
    distinct, counts = (each.tolist() for each in lengths.unique_consecutive(return_counts=True))
    ends = [0, *accumulate(counts)]
    best: list[tuple[int, list[int]]] = [(0, [])]  # for the texts up to each end
    for end, longest in zip(ends[1:], distinct, strict=True):
        ways = zip(ends, best, strict=False)
        best.append(min((cost + _RUN_COST + (end - at) * longest, [*sizes, end - at]) for at, (cost, sizes) in ways))
    return best[-1][1]
