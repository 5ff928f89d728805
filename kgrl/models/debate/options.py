"""The debate's options. This module imports no torch."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kgrl.extend.choices import Pretrained, RewardWeights, Weighted
from kgrl.options import Options


class DebateOptions(Options):
    # The game
    rounds: PositiveInt = 2
    """How many arguments each agent makes."""
    hops: PositiveInt = 2
    """The steps in an argument. An agent may spend a step standing still."""
    max_actions: PositiveInt = 200
    """The most actions offered at a step, standing still included. A hub's edges are sampled."""
    rollouts: PositiveInt = 8
    """Debates on each training fact."""
    test_rollouts: PositiveInt = 32
    """Debates on each fact that is validated, tested or checked. Their log-odds are averaged."""
    hide: Literal["auto", "fact", "mirror", "pair"] = "auto"
    """What no walk may use: the `fact`, its `mirror` image too, or all links within the `pair` of entities.
    `auto` hides the links that training facts have and validation facts lack."""
    mark_tail: bool = True
    """Show the asked tail as one shared token wherever a walk meets it, as the head always is."""

    # The networks
    width: PositiveInt = 32
    """The width of embeddings and of the judge. An agent's LSTM is twice as wide."""
    encoder: Pretrained | None = None
    """A graph encoder whose vectors the embeddings start from (R2D2+): a name, or a `name` beside `epochs`, `run`
    and its own options."""
    judge_layers: PositiveInt = 2
    """The dense layers that read an argument."""
    pooling: Literal["sum", "mean"] = "mean"
    """How the judge combines arguments."""

    # Training
    block: PositiveInt = 5
    """Batches for which one side trains while the other is frozen. In the first, walks are random."""
    switch: NonNegativeInt | None = None
    """The batch from which only the judge trains, on false facts with a swapped tail. Saved as `switch`."""
    swap: Literal["head", "tail"] = "tail"
    """The end that is swapped to make false facts before the switch. With `head`, priors are of no use."""
    rewards: RewardWeights = Field({"judge": Weighted()}, validate_default=True)
    """Reward shapers by name, each with a weight, or with `weight` and options of its own. The `judge`
    stays among them unless its weight is 0."""
    returns: Literal["debate", "argument"] = "argument"
    """A step is credited with the agent's later rewards in the whole `debate`, or in its `argument`."""
    baseline: Literal["other_rollouts", "running_mean", "standardise"] = "other_rollouts"
    """What is subtracted from returns."""
    entropy: NonNegativeFloat = 0.1
    """The weight of the agents' entropy bonus."""
    learning_rate: PositiveFloat = 5e-3
    """Adam's, for both sides."""
    max_grad_norm: PositiveFloat = 5.0
    """Where the gradient of each of the three networks is clipped."""

    @field_validator("rewards", mode="before")
    @classmethod
    def _keep_the_judge(cls, rewards: Any) -> Any:
        return {"judge": 1} | rewards if isinstance(rewards, dict) else rewards

    @field_validator("encoder", mode="before")
    @classmethod
    def _as_wide_as_the_debate(cls, encoder: Any, info: ValidationInfo) -> Any:
        return Pretrained.preferring(encoder, width=info.data.get("width"))

    @model_validator(mode="after")
    def _enough_rollouts(self) -> Self:
        if self.baseline == "other_rollouts" and self.rollouts < 2:
            raise ValueError("The baseline 'other_rollouts' needs at least 2 rollouts.")
        return self
