"""The debate as a LightningModule."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Literal, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from kgrl.data.dataset import Dataset
from kgrl.data.hiding import choose_hiding, hidden_with
from kgrl.data.module import FactBatch, FactDataModule
from kgrl.data.negatives import Negatives
from kgrl.evidence import Evidence
from kgrl.extend.encoders import GraphEncoder
from kgrl.extend.rewards import Episodes, Rewards
from kgrl.graph import Environment, Graph
from kgrl.graph.noise import fold, key_of
from kgrl.models.checking import FactChecker
from kgrl.models.chunks import map_chunks
from kgrl.models.debate.agents import Agent, Policy, RandomWalker
from kgrl.models.debate.game import Arguments, Decision, likelihood, play, silence
from kgrl.models.debate.judge import Judge
from kgrl.models.debate.options import DebateOptions
from kgrl.models.debate.tokens import Tokens
from kgrl.models.debate.transcript import transcripts
from kgrl.models.reinforce import OtherRollouts, RunningMean, Standardise

Phase = Literal["warm-up", "agents", "judge", "switched"]

Result = TypeVar("Result")


class Debate(FactChecker):
    """Two agents argue for and against a fact with paths through the graph, and a judge decides."""

    controls = (*FactChecker.controls, "no_arguments")
    checkpointed = ("batches", "hide")  # what `auto` chose must hold for as long as the weights do

    def __init__(
        self,
        data: Dataset,
        options: DebateOptions | Mapping[str, Any] | None = None,
        encoder: GraphEncoder | None = None,
    ) -> None:
        """With an `encoder`, the tables of both agents and of the judge start from its vectors (R2D2+)."""
        options = DebateOptions.parse(options or {})
        super().__init__(data, options)
        self.automatic_optimization = False
        self.options = options
        self.hide = choose_hiding(data) if options.hide == "auto" else options.hide

        tokens = Tokens.of(self.graph, options.mark_tail)
        self.pro, self.con = Agent(tokens, options.width), Agent(tokens, options.width)
        self.judge = Judge(tokens, options.width, options.hops, options.judge_layers, options.pooling)
        self.encoder = self.frozen("encoder", encoder)
        if self.encoder:
            for network in (self.pro, self.con, self.judge):
                tokens.fill(network.entities, network.relations, self.encoder)
        self.rewards = Rewards(options.rewards, ("target", "judge_score"), self.graph, self.encoder)
        self.baseline = {
            "other_rollouts": OtherRollouts(),
            "running_mean": RunningMean(2, options.rounds * options.hops),
            "standardise": Standardise(),
        }[options.baseline]

    # Training

    @property
    def phase(self) -> Phase:
        index = self.batches - 1
        if self.options.switch is not None and index >= self.options.switch:
            return "switched"
        block = index // self.options.block
        return "warm-up" if block == 0 else "agents" if block % 2 else "judge"

    def training_step(self, batch: FactBatch, batch_idx: int) -> None:
        phase = self.phase
        batch, weights, world = self.add_negatives(batch, "tail" if phase == "switched" else self.options.swap)
        agents: Sequence[Policy] = [RandomWalker()] * 2 if phase == "warm-up" else [self.pro, self.con]
        with torch.set_grad_enabled(phase == "agents"):
            arguments, decisions = play(agents, world, batch.facts, batch.keys, self.options.rollouts, self.options)

        judge_optimizer, agents_optimizer = cast(list[Optimizer], self.optimizers())
        if phase == "agents":
            optimizer, losses = agents_optimizer, self.agent_losses(batch.facts, arguments, decisions)
        else:
            optimizer, losses = judge_optimizer, self.judge_losses(batch.facts, batch.labels, arguments)
        self.manual_backward((weights * losses).mean())
        optimizer.step()
        self.zero_grad()

    def add_negatives(self, batch: FactBatch, swap: Literal["head", "tail"]) -> tuple[FactBatch, Tensor, Environment]:
        """Pair each true fact with a false one. Also gives each row's weight, and the graph as each may see it."""
        corrupt = self.negatives.swap_head if swap == "head" else self.negatives.swap_tail
        false, exists = corrupt(batch.facts, fold(batch.keys, 0))
        facts = torch.cat([batch.facts, false])
        labels = torch.cat([batch.labels, torch.zeros_like(batch.labels)])
        keys = torch.cat([fold(batch.keys, 1), fold(batch.keys, 2)])
        # A false fact that does not exist stays in the batch at no weight, so that all ranks do the same work.
        # When heads are swapped, so does its true fact: each (relation, tail) must be true as often as false.
        unpaired = batch.labels & ~exists if swap == "head" else torch.zeros_like(exists)
        weights = torch.cat([~unpaired, exists & batch.labels]).float()
        # A true fact's head is seen with one true answer missing. So is a false fact's, or the gap would
        # give the label away, and the opposing agent could just show the right answer.
        rivals = facts.where(labels[:, None], self.negatives.true_rival(facts, fold(keys, 2)))
        world = self.environment(self.graph, torch.stack([facts, rivals], 1))
        return FactBatch(facts, labels, keys), weights, world

    def judge_losses(self, facts: Tensor, labels: Tensor, arguments: Arguments) -> Tensor:
        """The cross-entropy of the verdicts on each fact."""
        verdicts = self.judge(facts, arguments).float()
        target = labels[:, None].expand_as(verdicts).float()
        losses = F.binary_cross_entropy_with_logits(verdicts, target, reduction="none").mean(1)
        self.track(judge_loss=losses.mean(), accuracy=((verdicts > 0) == target).float().mean())
        return losses

    def agent_losses(self, facts: Tensor, arguments: Arguments, decisions: list[list[Decision]]) -> Tensor:
        """REINFORCE with a baseline and an entropy bonus on each fact, summed over the two agents."""
        with torch.no_grad():
            episodes = self._episodes(facts, arguments)
            rewards = self.rewards(episodes).view_as(arguments.entities)
            if self.options.returns == "argument":
                returns = _by_agent(_sum_to_end(rewards))
            else:
                returns = _sum_to_end(_by_agent(rewards))
            advantages = self.baseline(returns)  # [query, rollout, agent, step]
        pro, con = likelihood(self.pro, decisions[0]), likelihood(self.con, decisions[1])
        log_prob, entropy = (torch.stack(pair, 1).view_as(advantages) for pair in zip(pro, con, strict=True))
        earned = _by_agent(rewards).sum(3).mean((0, 1))
        self.track(pro_reward=earned[0], con_reward=earned[1], entropy=entropy.mean())
        gain = (advantages * log_prob + self.options.entropy * entropy).mean((1, 3)).sum(1)
        return self.rewards.loss(episodes) - gain

    def data_module(self, batch_size: int = 64, seed: int = 0, valid_rows: int | None = None) -> FactDataModule:
        examples = self.data.train.select(self.learnt(self.data.train.facts[:, 1]))
        return FactDataModule(self.data, batch_size, seed, valid_rows, examples)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.negatives = Negatives(self.graph)

    def configure_optimizers(self) -> list[Optimizer]:
        sides = self.judge.parameters(), [*self.pro.parameters(), *self.con.parameters(), *self.rewards.parameters()]
        return [Adam(parameters, self.options.learning_rate, fused=True) for parameters in sides]

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        for network in (self.pro, self.con) if self.phase == "agents" else (self.judge,):
            nn.utils.clip_grad_norm_(network.parameters(), self.options.max_grad_norm)

    def milestones(self) -> dict[str, int]:
        return {"switch": self.options.switch} if self.options.switch else {}

    def earliest_stop(self) -> int:
        return self.options.switch or 2 * self.options.block

    # Judging

    def score(self, facts: Tensor, graph: Graph) -> Tensor:
        return torch.cat(self._debate(facts, graph, lambda some, arguments: self.judge(some, arguments).mean(1)))

    def score_controls(self, facts: Tensor) -> list[Tensor]:
        no_arguments = self.judge(facts, silence(facts, self.graph.stay, self.options))[:, 0]
        return [*super().score_controls(facts), no_arguments]

    def explain(self, facts: Tensor, graph: Graph) -> list[tuple[float, list[Evidence]]]:
        def report(some: Tensor, arguments: Arguments) -> list[tuple[float, list[Evidence]]]:
            # An argument's weight is what it adds to the judge's opinion of the fact with no argument.
            read, unargued = self.judge.read(some, arguments), silence(some, graph.stay, self.options)
            weights = self.judge.scores(read) - self.judge.scores(self.judge.read(some, unargued))
            scores = self.judge.verdicts(read).mean(1).tolist()
            return list(zip(scores, transcripts(self.data, some, arguments, weights), strict=True))

        return list(chain.from_iterable(self._debate(facts, graph, report)))

    def _debate(self, facts: Tensor, graph: Graph, conclude: Callable[[Tensor, Arguments], Result]) -> list[Result]:
        def debate(some: Tensor) -> Result:
            keys = key_of(some)  # a fact always gets the same noise
            world = self.environment(graph, some[:, None])
            arguments, _ = play([self.pro, self.con], world, some, keys, self.options.test_rollouts, self.options)
            return conclude(some, arguments)

        return map_chunks(debate, facts, cost=self.options.test_rollouts)

    def environment(self, graph: Graph, hidden: Tensor) -> Environment:
        """The graph as each query may see it, given the `[query, n, 3]` facts to hide from it."""
        return Environment(graph, *hidden_with(graph, hidden, self.hide), self.options.max_actions)

    def _episodes(self, facts: Tensor, arguments: Arguments) -> Episodes:
        scores = self.judge.scores(self.judge.read(facts, arguments)).float()
        head, asked, tail = facts.repeat_interleave(scores[0].numel(), 0).unbind(1)
        stance = scores.new_tensor([1, -1]).repeat(scores.numel() // 2)
        relations, entities = arguments.relations.flatten(0, 2), arguments.entities.flatten(0, 2)
        walks = relations, entities, relations != self.graph.stay
        return Episodes(head, asked, *walks, stance, tail, scores.flatten(), encoder=self.encoder)


def _by_agent(values: Tensor) -> Tensor:
    """[query, rollout, turn, hop] -> [query, rollout, agent, step]."""
    return torch.stack([values[:, :, 0::2].flatten(2), values[:, :, 1::2].flatten(2)], 2)


def _sum_to_end(rewards: Tensor) -> Tensor:
    return rewards.flip(-1).cumsum(-1).flip(-1)
