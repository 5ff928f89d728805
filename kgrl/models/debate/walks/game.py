"""Agents that walk, and a judge that pools what it reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgrl.data.dataset import Dataset
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Graph
from kgrl.models.checking import Judgement
from kgrl.models.debate.game import Game, Lesson, Stage
from kgrl.models.debate.options import DebateOptions
from kgrl.models.debate.walks.agents import Agent, Policy, RandomWalker
from kgrl.models.debate.walks.judge import Judge
from kgrl.models.debate.walks.play import Arguments, Decision, likelihood, play, silence
from kgrl.models.debate.walks.tokens import Tokens
from kgrl.models.debate.walks.transcript import transcripts


class Walked(NamedTuple):
    stage: Stage
    arguments: Arguments
    decisions: list[list[Decision]]


class WalkGame(Game[Walked]):
    pro: Agent
    con: Agent
    judge: Judge

    def __init__(self, graph: Graph, options: DebateOptions, encoder: GraphEncoder | None) -> None:
        super().__init__()
        self.options, tokens = options, Tokens.of(graph)
        self.decisions, self.cost = options.rounds * options.most_hops, options.test_rollouts
        self.pro, self.con = Agent(tokens, options.width), Agent(tokens, options.width)
        self.judge = Judge(tokens, options.width, options.most_hops, options.judge_layers, options.pooling)
        if encoder:
            for network in (self.pro, self.con, self.judge):
                tokens.fill(network.entities, network.relations, encoder)

    def play(self, stage: Stage) -> Walked:
        agents: Sequence[Policy] = [RandomWalker()] * 2 if stage.random else [self.pro, self.con]
        rollouts = self.options.rollouts if stage.training else self.options.test_rollouts
        return Walked(stage, *play(agents, stage, rollouts, self.options.rounds))

    def verdicts(self, debates: Walked) -> Tensor:
        return self.judge(debates.stage.facts, debates.arguments)

    def lesson(self, debates: Walked) -> Lesson:
        stage, arguments, decisions = debates
        with torch.no_grad():
            scores = self.judge.scores(self.judge.read(stage.facts, arguments))
        sides = likelihood(self.pro, decisions[0]), likelihood(self.con, decisions[1])
        log_prob, entropy = (torch.stack(pair, 1).unflatten(0, scores.shape[:2]) for pair in zip(*sides, strict=True))
        return Lesson(stage.facts[:, :1, None].expand_as(scores), *arguments, scores, log_prob, entropy)

    def unargued(self, stage: Stage) -> Tensor:
        return self.judge(stage.facts, silence(stage, self.options.rounds))[:, 0]

    def explain(self, debates: Walked, data: Dataset) -> list[Judgement]:
        # An argument's weight is what it adds to the judge's opinion of the fact with no argument.
        stage, arguments, _ = debates
        read = self.judge.read(stage.facts, arguments)
        unargued = self.judge.read(stage.facts, silence(stage, self.options.rounds))
        evidence = transcripts(data, stage.facts, arguments, self.judge.scores(read) - self.judge.scores(unargued))
        scores, priors = (self.judge.verdicts(each).mean(1).tolist() for each in (read, unargued))
        return list(map(Judgement, scores, evidence, priors))

    def renumber(self, known: Tensor) -> None:
        """A new entity has a vector of zeros."""
        rows = torch.cat([known, known.new_tensor([self.judge.tokens.num_entities])])  # then the head's token
        for network in (self.pro, self.con, self.judge):
            network.entities = nn.Parameter(network.entities[rows] * (rows >= 0)[:, None])
            network.tokens = replace(network.tokens, num_entities=len(known))
