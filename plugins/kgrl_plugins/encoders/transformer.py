"""Any Hugging Face model that encodes text."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.data.words import MASK
from kgrl.errors import UserError
from kgrl.extend.encoders import Encoded, TextEncoder, trim
from kgrl_plugins.encoders import TransformerOptions
from kgrl_plugins.encoders.vocabulary import pad

_RUNS = 4


class Transformer(TextEncoder):
    """The last layer's vectors, and their mean."""

    def __init__(self, data: Dataset, options: TransformerOptions) -> None:
        super().__init__()
        try:
            from transformers import AutoModel, AutoTokenizer
        except ImportError:
            raise UserError("This encoder needs more: pip install 'kgrl[transformers]'") from None
        self.kept_as = f"transformer-{hashlib.sha256(options.model.encode()).hexdigest()[:8]}"
        source = data.folder / self.kept_as if data.folder and (data.folder / self.kept_as).is_dir() else options.model
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            self.model = AutoModel.from_pretrained(source, trust_remote_code=False).float()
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
        return pad(self.tokenizer(texts, truncation=True, max_length=self.options.max_tokens)["input_ids"])

    def forward(self, tokens: Tensor) -> Encoded:
        tokens, mask = trim(tokens)
        order = mask.sum(1).argsort(stable=True)  # texts of like length go together, so that little is padding
        runs = (self._encode(*trim(tokens[rows]), mask.shape[1]) for rows in order.chunk(_RUNS))
        vectors = torch.cat(list(runs)).index_select(0, order.argsort())
        return Encoded(vectors, mask, vectors.sum(1) / mask.sum(1, keepdim=True))

    def _encode(self, tokens: Tensor, mask: Tensor, length: int) -> Tensor:
        ids = tokens.long().where(mask, self.tokenizer.pad_token_id or 0)
        vectors = self.model(input_ids=ids, attention_mask=mask).last_hidden_state * mask[..., None]
        return F.pad(vectors, (0, 0, 0, length - mask.shape[1]))

    def keep(self, folder: Path) -> None:
        if not (folder / self.kept_as).exists():  # a model may hold several copies
            self.tokenizer.save_pretrained(folder / self.kept_as)
            self.model.save_pretrained(folder / self.kept_as)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.learning_rate is not None)
