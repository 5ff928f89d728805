"""The debate's options. This module imports no torch."""

from typing import Annotated, Any, Literal, Self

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

Share = Annotated[float, Field(ge=0, le=1)]


class Mixture(Options):
    heads: Share = 0.15
    """The share of false facts whose head is swapped, and not their tail."""
    popular: Share = 0.25
    """The share whose new entity is drawn by how often it has that role, and not evenly."""
    strays: Share = 0.1
    """The share whose new entity is any at all, so that the judge learns what is of the wrong kind."""
    contradicted: Share = 0.2
    """The share that are judged with the true fact, from which they were made, left in the graph."""


class DebateOptions(Options):
    # The game
    game: Literal["routes", "walks"] = "routes"
    """An argument is one of the `routes` that reach the tail or a rival for it, or one of the paper's free `walks`."""
    agents: Literal["trained", "random"] = "trained"
    """`random` agents are a control."""
    rounds: PositiveInt = 6
    """How many arguments each agent makes."""
    hops: PositiveInt | None = None
    """The most steps in an argument. By default 3 for walks, and for routes from 2 to 6, as far as it takes to join
    the ends of training facts."""
    max_actions: PositiveInt = 128
    """The most routes or edges offered at a time, standing still included. A hub's edges are sampled."""
    budget: PositiveInt = 4096
    """The most edges that the search for routes follows at each hop."""
    rollouts: PositiveInt = 8
    """Debates on each training fact. Of routes, only the agents need more than one."""
    test_rollouts: PositiveInt = 32
    """Debates of walks on each fact that is validated, tested or checked. Their log-odds are averaged."""
    hide: Literal["auto", "fact", "mirror", "pair"] = "auto"
    """What no argument may use: the `fact`, its `mirror` image too, or all links within the `pair` of entities.
    `auto` hides the links that training facts have and validation facts lack."""
    threshold: Literal["calibrated", "by_relation", "accuracy"] = "calibrated"
    """Where true begins: at even odds on validation, over all relations or for each, or at its best `accuracy`."""

    # The networks
    width: PositiveInt = 64
    """The width of embeddings and of the judge. An agent is half as wide for routes, and twice for walks."""
    encoder: Pretrained | None = None
    """A graph encoder whose vectors the embeddings start from (R2D2+): a name, or a `name` beside `epochs`, `run`
    and its own options."""
    judge_layers: PositiveInt = 2
    """The dense layers that read an argument."""
    pooling: Literal["sum", "mean"] = "mean"
    """How the judge combines walks."""

    # Training
    block: PositiveInt = 1
    """Batches for which one side trains while the other is frozen. In the first, arguments are random."""
    judge_blocks: PositiveInt = 3
    """The judge's blocks for each of the agents'."""
    switch: NonNegativeInt | None = None
    """The batch from which only the judge trains, on false facts with a swapped tail. Saved as `switch`."""
    swap: Literal["mixed", "head", "tail"] = "mixed"
    """How false facts are made before the switch. With `head`, priors are of no use."""
    mixture: Mixture = Mixture()
    """What `mixed` false facts are made of."""
    rewards: RewardWeights = Field({"judge": Weighted()}, validate_default=True)
    """Reward shapers by name, each with a weight, or with `weight` and options of its own. The `judge`
    stays among them unless its weight is 0."""
    returns: Literal["debate", "argument"] = "argument"
    """A step is credited with the agent's later rewards in the whole `debate`, or in its `argument`."""
    baseline: Literal["other_rollouts", "running_mean", "standardise"] = "other_rollouts"
    """What is subtracted from returns."""
    entropy: NonNegativeFloat = 0.1
    """The weight of the agents' entropy bonus."""
    learning_rate: PositiveFloat = 8e-3
    """Adam's, for both sides."""
    halving: PositiveInt | None = 400
    """The batch by which the learning rate has halved. It falls as 1 / (1 + batch / halving)."""
    max_grad_norm: PositiveFloat = 1.0
    """Where the gradient of each of the three networks is clipped."""

    @property
    def most_hops(self) -> int:
        return self.hops or {"routes": 6, "walks": 3}[self.game]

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
