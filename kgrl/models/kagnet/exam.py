"""Some questions, with what is worked out once for them: tokens, schema graphs, and a frozen encoder's vectors."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from kgrl.data.choices import MultipleChoice
from kgrl.extend.encoders import TextEncoder, trim
from kgrl.graph import Segments
from kgrl.graph.segments import ptr_of
from kgrl.models.chunks import evaluating, progress
from kgrl.models.kagnet.schemas import Schemas
from kgrl.ranks import share_out

_TEXTS = 128  # encoded at a time


class Exam:
    def __init__(
        self,
        questions: Sequence[MultipleChoice],
        texts: Callable[[MultipleChoice], Sequence[str]],
        encoder: TextEncoder,
        ground: Callable[[Sequence[MultipleChoice]], Schemas],
        device: torch.device,
    ) -> None:
        self.questions, self.encoder, self.ground, self.device = questions, encoder, ground, device
        listed = list(map(texts, questions))
        numbers: dict[str, int] = {}  # a text that repeats is tokenised and encoded once
        self.text = torch.tensor([numbers.setdefault(t, len(numbers)) for each in listed for t in each], device=device)
        self.text_ptr = ptr_of(torch.tensor(list(map(len, listed)), device=device))
        self.tokens = encoder.tokenise(list(numbers)).to(device)
        self.right = torch.tensor([right for each in questions for right in each.right], device=device)
        self.vectors: Tensor | None = None
        """Of every text, once the encoder is frozen."""

    @cached_property
    def schemas(self) -> Schemas:
        return self.ground(self.questions).to(self.device)

    def encode(self, rows: Tensor, frozen: bool, together: bool = False) -> tuple[Tensor, Segments]:
        """The vectors of these questions' texts, and whose each is. `together` says that all ranks make this call."""
        texts, places = Segments.spanning(self.text_ptr, rows)
        if not frozen:
            distinct, which = self.text[places].unique(return_inverse=True)
            return self.encoder.sentence_vectors(self.tokens[distinct]).float().index_select(0, which), texts
        if self.vectors is None:
            self.vectors = self._encode_all(together)
        return self.vectors.index_select(0, self.text[places]), texts

    @torch.no_grad()
    def _encode_all(self, together: bool) -> Tensor:
        order = trim(self.tokens)[1].sum(1).argsort(stable=True)

        def encode(chunks: list[Tensor]) -> list[Tensor]:
            return [self.encoder.sentence_vectors(self.tokens[c]).float().cpu() for c in progress("Encoding", chunks)]

        with evaluating(self.encoder):
            vectors = share_out(encode, [*order.split(_TEXTS)]) if together else encode([*order.split(_TEXTS)])
        return torch.cat(vectors).to(self.device)[order.argsort()]
