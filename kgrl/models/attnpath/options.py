"""AttnPath's options. This module imports no torch."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from kgrl.extend.choices import Pretrained, RewardWeights
from kgrl.options import Options

_REWARDS = {"reach": 0.1, "novelty": 3, "invalid": 0.01}


class AttnPathOptions(Options):
    # The walk
    steps: PositiveInt = 3
    """The most steps in an episode."""
    forced_step: bool = True
    """After a relation that the entity does not have, take one that it has. Otherwise the step is lost."""
    next_entity: Literal["uniform", "towards_target"] = "towards_target"
    """Where a relation with several targets leads: to any, or first to the asked one and then to its neighbours."""
    max_neighbours: PositiveInt | None = 64
    """The most edges that are attended to, or chosen among. A hub's are sampled."""
    hide: Literal["auto", "fact", "mirror", "pair", "relation"] = "auto"
    """What no walk may use: the `fact`, its `mirror` image too, all links within the `pair` of entities, or the
    whole `relation`. `auto` hides the relation in a dataset of tasks, and otherwise the links that training
    facts have and validation facts lack."""
    walk_held_out: bool = False
    """Walk the validation and test facts of other relations, as DeepPath's protocol does. This flatters scores."""

    # The policy
    agents: Literal["shared", "per_relation"] = "shared"
    """One policy that is told the relation and walks from either end, or one for each that walks from the head."""
    encoder: Pretrained = Field({}, validate_default=True)
    """The frozen encoder that describes entities: a name, or a `name` beside `epochs`, `run` and its own options."""
    memory_layers: NonNegativeInt = 1
    """The layers of the LSTM. With 0 there is no memory."""
    memory_width: PositiveInt = 64
    """The width of each."""
    attention: bool = True
    """Attend to the neighbours of the current entity."""
    hidden: tuple[PositiveInt, ...] = Field((256, 128), min_length=1)
    """The widths of the dense layers before the softmax."""

    # Training
    episodes: PositiveInt | None = None
    """Training facts walked for each relation in an epoch. By default, more for a relation with more facts, and
    fewer where there are thousands of relations."""
    min_facts: PositiveInt = 3
    """A relation with fewer training facts is skipped."""
    rewards: RewardWeights = Field(_REWARDS, validate_default=True)
    """Reward shapers by name, each with a weight, or with `weight` and options of its own. The default ones
    stay among them unless their weight is 0."""
    reward_encoder: Pretrained | None = None
    """The encoder that judges a failed walk for the `embedding` reward, if it is not `encoder`."""
    move_likelihood: Literal["valid", "all"] = "valid"
    """A move is reinforced by its probability among the `valid` relations, which is its true chance when the step
    is forced, or among `all`."""
    entropy: NonNegativeFloat = 0.03
    """The weight of a bonus for the entropy among the relations that an entity has."""
    l2: NonNegativeFloat = 1e-6
    """The weight of half the squared weights of the policy."""
    dropout: float = Field(0.05, ge=0, lt=1)
    """On the state."""
    action_dropout: float = Field(0.1, ge=0, lt=1)
    """On the relations, when one is drawn."""
    difficulty: bool = True
    """Multiply those three by exp(mean selection rate + mean replacement rate) of each relation."""
    learning_rate: NonNegativeFloat = 4e-3
    """Adam's. With 0 the agent stays a random walker."""

    # Rules
    max_rules: PositiveInt = 1000
    """The most that are kept for each relation."""
    max_rule_length: int = Field(10, ge=1, le=20)
    """Longer paths make no rule."""
    weights: Literal["ranking", "deeppath"] = "ranking"
    """A ranking loss on how strongly each rule matches; or DeepPath's logistic regression on whether it does."""
    rule_facts: PositiveInt | None = None
    """The most training facts of each relation that the weights are learnt from. By default 2,000, or as many as
    come to 200,000 in all."""

    @field_validator("rewards", mode="before")
    @classmethod
    def _keep_the_defaults(cls, rewards: Any) -> Any:
        return _REWARDS | rewards if isinstance(rewards, dict) else rewards

    @field_validator("encoder", mode="before")
    @classmethod
    def _narrow_by_default(cls, encoder: Any) -> Any:
        return Pretrained.preferring(encoder, width=64)

    @model_validator(mode="after")
    def _no_answers_in_the_graph(self) -> Self:
        if self.walk_held_out and self.hide != "relation":
            raise ValueError("walk_held_out would show the answers without `hide: relation`.")
        return self
