"""The debate as a LightningModule."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from kgrl.data.dataset import Dataset, Split
from kgrl.data.hiding import Hide, choose_hiding, hidden_with
from kgrl.data.module import FactBatch, FactDataModule
from kgrl.data.negatives import Negatives
from kgrl.extend.encoders import GraphEncoder
from kgrl.extend.rewards import Episodes, Rewards
from kgrl.graph import Environment, Graph
from kgrl.graph.noise import key_of, permutation
from kgrl.graph.routes import choose_hops
from kgrl.models.checking import FactChecker, Judgement
from kgrl.models.chunks import map_chunks
from kgrl.models.debate.game import Game, Lesson, Stage
from kgrl.models.debate.options import DebateOptions
from kgrl.models.debate.pairing import Pairs, mixed, swapped
from kgrl.models.debate.routes.game import RouteGame
from kgrl.models.debate.walks.game import WalkGame
from kgrl.models.reinforce import OtherRollouts, RunningMean, Standardise

Phase = Literal["warm-up", "agents", "judge", "switched"]

Result = TypeVar("Result")

_GAMES: Mapping[str, Callable[..., Game[Any]]] = {"routes": RouteGame, "walks": WalkGame}
_SAMPLE = 1000  # training facts by which `hops` is chosen


class Debate(FactChecker):
    """Two agents argue for and against a fact with paths through the graph, and a judge decides."""

    controls = (*FactChecker.controls, "no_arguments")
    checkpointed = ("batches", "hide", "hops")  # what `auto` chose must hold for as long as the weights do

    def __init__(
        self,
        data: Dataset,
        options: DebateOptions | Mapping[str, Any] | None = None,
        encoder: GraphEncoder | None = None,
    ) -> None:
        """With an `encoder`, tables start from its vectors (R2D2+)."""
        options = DebateOptions.parse(options or {})
        super().__init__(data, options, options.threshold)
        self.automatic_optimization = False
        self.options = options
        self.encoder = self.frozen("encoder", encoder)
        self.game: Game[Any] = _GAMES[options.game](self.graph, options, self.encoder)
        self.rewards = Rewards(options.rewards, ("target", "judge_score"), self.graph, self.encoder)
        self.baseline = {
            "other_rollouts": OtherRollouts(),
            "running_mean": RunningMean(2, self.game.decisions),
            "standardise": Standardise(),
        }[options.baseline]

    @cached_property
    def hide(self) -> Hide:
        return choose_hiding(self.data) if self.options.hide == "auto" else self.options.hide

    @cached_property
    def hops(self) -> int:
        if self.options.hops or self.options.game == "walks":
            return self.options.most_hops
        facts = self._examples.true
        facts = facts[permutation(len(facts), 0, first=_SAMPLE)]
        world = self.environment(self.data.graph, facts[:, None])
        return choose_hops(world, facts, self.options.most_hops, self.options.budget)

    # Training

    @property
    def phase(self) -> Phase:
        index, options = self.batches - 1, self.options
        if options.switch is not None and index >= options.switch:
            return "switched"
        block = index // options.block
        if block == 0 or options.agents == "random":
            return "warm-up"
        return "agents" if block % (1 + options.judge_blocks) == 1 else "judge"

    def training_step(self, batch: FactBatch, batch_idx: int) -> None:
        phase = self.phase
        pairs = self.add_negatives(batch, "tail" if phase == "switched" else self.options.swap)
        world, random = self.environment(self.graph, pairs.hidden), phase == "warm-up" or self._random
        with torch.set_grad_enabled(phase == "agents"):
            debates = self.game.play(Stage(world, pairs.facts, pairs.keys, self.hops, True, random))

        judge_optimizer, agents_optimizer = cast(list[Optimizer], self.optimizers())
        if phase == "agents":
            optimizer, losses = agents_optimizer, self.agent_losses(pairs.facts, self.game.lesson(debates))
        else:
            optimizer, losses = judge_optimizer, self.judge_losses(self.game.verdicts(debates), pairs.labels)
        self.manual_backward((pairs.weights * losses).mean())
        optimizer.step()
        self.zero_grad()

    def add_negatives(self, batch: FactBatch, swap: Literal["head", "tail", "mixed"]) -> Pairs:
        if swap == "mixed":
            return mixed(self.negatives, batch, self.options.mixture)
        return swapped(self.negatives, batch, swap)

    def judge_losses(self, verdicts: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of the `[query, rollout]` verdicts on each fact."""
        target = labels[:, None].expand_as(verdicts).float()
        losses = F.binary_cross_entropy_with_logits(verdicts.float(), target, reduction="none").mean(1)
        self.track(judge_loss=losses.mean(), accuracy=((verdicts > 0) == target).float().mean())
        return losses

    def agent_losses(self, facts: Tensor, lesson: Lesson) -> Tensor:
        """REINFORCE with a baseline and an entropy bonus on each fact, summed over the two agents."""
        with torch.no_grad():
            episodes = self._episodes(facts, lesson)
            rewards = self.rewards(episodes).view_as(lesson.entities)
            if self.options.returns == "argument":
                returns = _by_agent(_sum_to_end(rewards))
            else:
                returns = _sum_to_end(_by_agent(rewards))
            advantages = self.baseline(returns[..., : self.game.decisions])  # a route is decided on its first step
        earned = _by_agent(rewards).sum(3).mean((0, 1))
        self.track(pro_reward=earned[0], con_reward=earned[1], entropy=lesson.entropy.mean())
        gain = (advantages * lesson.log_prob + self.options.entropy * lesson.entropy).mean((1, 3)).sum(1)
        return self.rewards.loss(episodes) - gain

    def data_module(self, batch_size: int = 128, seed: int = 0, valid_rows: int | None = None) -> FactDataModule:
        return FactDataModule(self.data, batch_size, seed, valid_rows, self._examples)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.negatives = Negatives(self.graph)

    def configure_optimizers(self) -> list[Optimizer]:
        agents = [*self.game.pro.parameters(), *self.game.con.parameters(), *self.rewards.parameters()]
        return [Adam(side, self.options.learning_rate, fused=True) for side in (self.game.judge.parameters(), agents)]

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        for network in (self.game.pro, self.game.con) if self.phase == "agents" else (self.game.judge,):
            nn.utils.clip_grad_norm_(network.parameters(), self.options.max_grad_norm)
        if self.options.halving:
            optimizer.param_groups[0]["lr"] = self.options.learning_rate / (1 + self.batches / self.options.halving)

    def milestones(self) -> dict[str, int]:
        return {"switch": self.options.switch} if self.options.switch else {}

    def earliest_stop(self) -> int:
        return self.options.switch or 2 * self.options.block

    # Judging

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        return torch.cat(self._each(facts, graph, lambda stage: self.game.verdicts(self.game.play(stage)).mean(1)))

    def score_controls(self, facts: Tensor) -> list[Tensor]:
        return [*super().score_controls(facts), torch.cat(self._each(facts, self.graph, self.game.unargued))]

    def explain(self, facts: Tensor, graph: Graph) -> list[Judgement]:
        return [*chain(*self._each(facts, graph, lambda stage: self.game.explain(self.game.play(stage), self.data)))]

    def adopt(self, data: Dataset, known: Tensor) -> None:
        super().adopt(data, known)
        self.game.renumber(known)

    def stage(self, facts: Tensor, graph: Graph) -> Stage:
        """For judging facts, each without itself. A fact always gets the same noise."""
        return Stage(self.environment(graph, facts[:, None]), facts, key_of(facts), self.hops, False, self._random)

    def environment(self, graph: Graph, hidden: Tensor) -> Environment:
        """The graph as each query may see it, given the `[query, n, 3]` facts to hide from it."""
        return Environment(graph, *hidden_with(graph, hidden, self.hide), self.options.max_actions)

    def _each(self, facts: Tensor, graph: Graph, conclude: Callable[[Stage], Result]) -> list[Result]:
        return map_chunks(lambda some: conclude(self.stage(some, graph)), facts, self.game.cost)

    @property
    def _random(self) -> bool:
        return self.options.agents == "random"

    @property
    def _examples(self) -> Split:
        learnt = self.learnt(self.data.train.facts[:, 1])
        return self.data.train if learnt.all() else self.data.train.select(learnt)

    def _episodes(self, facts: Tensor, lesson: Lesson) -> Episodes:
        scores = lesson.scores.float().flatten()
        _, asked, tail = facts.repeat_interleave(len(scores) // len(facts), 0).unbind(1)
        stance = scores.new_tensor([1, -1]).repeat(len(scores) // 2)
        relations, entities = lesson.relations.flatten(0, 2), lesson.entities.flatten(0, 2)
        walks = relations, entities, relations != self.graph.stay
        return Episodes(lesson.start.flatten(), asked, *walks, stance, tail, scores, encoder=self.encoder)


def _by_agent(values: Tensor) -> Tensor:
    """[query, rollout, turn, hop] -> [query, rollout, agent, step]."""
    return torch.stack([values[:, :, 0::2].flatten(2), values[:, :, 1::2].flatten(2)], 2)


def _sum_to_end(rewards: Tensor) -> Tensor:
    return rewards.flip(-1).cumsum(-1).flip(-1)
