"""What a debate needs of the game in which it is played."""

from typing import Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.errors import UserError
from kgrl.graph import Environment
from kgrl.models.checking import Judgement

Debates = TypeVar("Debates")

SHOWN = 3  # arguments for each side


class Stage(NamedTuple):
    """The facts to debate, and the terms."""

    world: Environment
    facts: Tensor  # [query, 3]
    keys: Tensor  # [query]
    hops: int
    training: bool
    random: bool  # the agents choose blindly


class Lesson(NamedTuple):
    """What the agents did. Even turns argue for the fact, and odd ones against it."""

    start: Tensor  # [query, rollout, turn]
    relations: Tensor  # [query, rollout, turn, hop]
    entities: Tensor  # [query, rollout, turn, hop]
    scores: Tensor  # [query, rollout, turn], the judge's, of each argument alone
    log_prob: Tensor  # [query, rollout, agent, decision]
    entropy: Tensor  # [query, rollout, agent, decision]


class Game(nn.Module, Generic[Debates]):
    """Two agents and a judge."""

    pro: nn.Module
    con: nn.Module
    judge: nn.Module
    decisions: int
    """How many an agent makes in one rollout."""
    cost: int
    """The memory that judging one fact takes, in walkers."""

    def play(self, stage: Stage) -> Debates:
        raise NotImplementedError

    def verdicts(self, debates: Debates) -> Tensor:
        """The judge's log-odds: [query, rollout]."""
        raise NotImplementedError

    def lesson(self, debates: Debates) -> Lesson:
        """For debates that were played with gradients on."""
        raise NotImplementedError

    def unargued(self, stage: Stage) -> Tensor:
        """The judge's log-odds before any argument: [query]."""
        raise NotImplementedError

    def explain(self, debates: Debates, data: Dataset) -> list[Judgement]:
        raise NotImplementedError

    def renumber(self, known: Tensor) -> None:
        """Take other entities, given the number that each had in training, or -1."""


def as_wide(vectors: Tensor, width: int) -> Tensor:
    """An encoder's vectors, for a table to start from."""
    if (theirs := vectors.shape[1]) != width:
        raise UserError(f"The encoder is {theirs} wide, and the debate is not. Set model.width={theirs}.")
    return vectors.detach()
