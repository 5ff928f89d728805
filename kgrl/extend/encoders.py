"""The two kinds of encoder. Both register through `kgrl_encoders`."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.extend.choices import EncoderChoice
from kgrl.options import Options

Kind = TypeVar("Kind")


class GraphEncoder(nn.Module):
    """Vectors for entities and relations, and a score for facts. A subclass must give the first three methods.

    A *query* is a row of (source, relation) that asks for a target. As in `Graph`, relation `r + R` asks for
    the head of `r`.
    """

    bounded: ClassVar[bool] = False
    """Scores cannot grow far apart, so a softmax over them needs a temperature."""
    translates: ClassVar[bool] = False
    """A relation's vector points from the vectors of its heads towards those of its tails."""

    def __init__(self, data: Dataset, options: Options) -> None:
        super().__init__()
        self.options = options
        self.num_entities, self.num_relations = len(data.entities), len(data.relations)
        self.calibration = nn.Buffer(torch.tensor([1.0, 0.0]))  # from scores to log-odds: a slope and a bias

    def entity_vectors(self) -> Tensor:
        """[entities, width]."""
        raise NotImplementedError

    def relation_vectors(self) -> Tensor:
        """[relations, width]."""
        raise NotImplementedError

    def score(self, facts: Tensor) -> Tensor:
        """[..., 3] -> [...]. A likelier fact scores higher."""
        raise NotImplementedError

    def inverse_vectors(self) -> Tensor:
        """[relations, width], for each relation walked backwards."""
        return -self.relation_vectors()

    def projection(self) -> tuple[Tensor, Tensor]:
        """Relation `r` sees entity `e` as `vector[e] + lengths[e] * directions[r]`. Gives lengths and directions."""
        relations = self.relation_vectors()
        return relations.new_zeros(self.num_entities), torch.zeros_like(relations)

    def penalty(self, facts: Tensor) -> Tensor | float:
        """What to add to the loss of a batch of `[rows, 3]` facts."""
        return 0.0

    def constrain(self) -> None:
        """Called after each step of training, with no gradient: to put vectors back on a sphere, say."""

    def ask(self, queries: Tensor) -> Tensor:
        """[..., 2] -> [..., any]: all that `match` needs to know of a query. Override both to be faster."""
        return queries

    def match(self, asked: Tensor, targets: Tensor) -> Tensor:
        """Score each of `[group, query, any]` against its group's `[group, target]`: [group, query, target]."""
        source, relation, target = torch.broadcast_tensors(asked[..., :1], asked[..., 1:], targets[:, None])
        forward = relation < self.num_relations
        ends = source.where(forward, target), target.where(forward, source)
        return self.score(torch.stack([ends[0], relation % self.num_relations, ends[1]], -1))

    def log_odds(self, facts: Tensor) -> Tensor:
        """[..., 3] -> [...], where a fact is as likely to be true as to have a plausible wrong tail."""
        return self.calibration[0] * self.score(facts) + self.calibration[1]

    def probability(self, facts: Tensor) -> Tensor:
        return self.log_odds(facts).sigmoid()

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder keeps its dropout off and its statistics fixed, whatever the model around it does."""
        return super().train(mode and any(parameter.requires_grad for parameter in self.parameters()))

    def edge_vectors(self) -> Tensor:
        """[2 * relations, width], numbered as in `Graph`."""
        return torch.cat([self.relation_vectors(), self.inverse_vectors()])


class Encoded(NamedTuple):
    """What a text encoder gives."""

    tokens: Tensor  # [texts, tokens, width]
    mask: Tensor  # [texts, tokens], false on padding
    sentence: Tensor  # [texts, width]

    def select(self, texts: Tensor) -> "Encoded":
        return Encoded(*(part.index_select(0, texts) for part in self))


class TextEncoder(nn.Module):
    """Vectors for texts and their tokens. A subclass must set `width`, and give `tokenise` and `forward`.

    A model tokenises a text once, and encodes it on many steps. No vector may depend on the rest of the batch.
    """

    width: int
    learning_rate: float | None = None
    """For a pretrained encoder, which the model's own rate would wreck."""

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """[texts, tokens, ...] integers, with -1 as padding at the end. `kgrl.data.words.MASK` is a hidden name."""
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Encoded:
        raise NotImplementedError

    def sentence_vectors(self, tokens: Tensor) -> Tensor:
        """[texts, width]. Override it if that is quicker than encoding each token."""
        return self(tokens).sentence

    def keep(self, folder: Path) -> None:
        """Copy into a new run any files that it was built from. When the run is opened, this is `data.folder`."""


def trim(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Some texts' tokens without the padding that they all share, and a [texts, tokens] mask of the rest."""
    mask = tokens.reshape(*tokens.shape[:2], -1)[..., 0] >= 0
    longest = int(mask.any(0).sum())
    return tokens[:, :longest], mask[:, :longest]


def build_graph_encoder(choice: EncoderChoice, data: Dataset) -> GraphEncoder:
    """A new encoder, with random weights."""
    return _build(choice, data, GraphEncoder, "graph")


def build_text_encoder(choice: EncoderChoice, data: Dataset) -> TextEncoder:
    return _build(choice, data, TextEncoder, "text")


def _build(choice: EncoderChoice, data: Dataset, kind: type[Kind], called: str) -> Kind:
    plugin = registry.find("encoder", choice.name)
    encoder = plugin.load()(data, plugin.options.parse(choice.options))
    if not isinstance(encoder, kind):
        raise UserError(f"{choice.name!r} is not a {called} encoder. See `kgrl list encoders`.")
    return encoder
