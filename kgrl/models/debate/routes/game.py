"""Agents that choose among routes, and a judge that adds up their weights."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import fold, uniform
from kgrl.graph.routes import Routes, find_routes
from kgrl.graph.segments import ranks
from kgrl.graph.trees import JOINS, STAYS
from kgrl.models.checking import Judgement
from kgrl.models.debate.game import Game, Lesson, Stage, as_wide
from kgrl.models.debate.options import DebateOptions
from kgrl.models.debate.routes.networks import Agent, Judge, Opinion
from kgrl.models.debate.routes.offers import Offers
from kgrl.models.debate.routes.transcript import Argument, transcript

_BARRED = -1e4  # a logit


class Offered(NamedTuple):
    stage: Stage
    rows: Segments  # each query's routes. The first stays where it is, so that no row is empty.
    routes: Routes
    offers: Offers
    logits: Tensor  # [agent, route]


class Heard(NamedTuple):
    opinion: Opinion
    finding: Tensor  # [query], the weight of there being no path, or 0
    made: Tensor  # [argument], which routes the agents brought up
    weights: Tensor  # [argument]
    verdicts: Tensor  # [query]


class RouteGame(Game[Offered]):
    pro: Agent
    con: Agent
    judge: Judge
    decisions, cost = 1, 12

    def __init__(self, graph: Graph, options: DebateOptions, encoder: GraphEncoder | None) -> None:
        super().__init__()
        self.options, hops, width = options, options.most_hops, options.width
        self.pro, self.con = (Agent(graph, hops, (width + 1) // 2) for _ in range(2))
        self.judge = Judge(graph, hops, width, options.judge_layers, 2 * options.rounds)
        if encoder:
            self.judge.exits.data.copy_(as_wide(encoder.edge_vectors(), width).repeat(2, 1))

    def play(self, stage: Stage) -> Offered:
        routes = find_routes(stage.world, stage.facts, stage.hops, self.options.max_actions, self.options.budget)
        rows = Segments.of(routes.sizes)
        offers = Offers.of(stage, rows, routes)
        logits = offers.features.new_zeros(2, len(rows.row))
        if not stage.random:
            logits = torch.stack([self.pro(offers), self.con(offers)])
        barred = torch.stack([(offers.kind != JOINS) & (offers.kind != STAYS), torch.zeros_like(offers.kind).bool()])
        return Offered(stage, rows, routes, offers, logits.masked_fill(barred, _BARRED))

    def verdicts(self, debates: Offered) -> Tensor:
        return self._hear(debates).verdicts[:, None]

    def lesson(self, debates: Offered) -> Lesson:
        """In each rollout, each agent draws one route."""
        stage, rows, routes, offers, logits = debates
        queries, rollouts = len(stage.facts), self.options.rollouts
        query = torch.arange(queries, device=logits.device).repeat_interleave(rollouts)
        noise = uniform(fold(stage.keys, 1), rollouts, 2).flatten(0, 1)
        drawn = torch.stack([rows.sample(logits[side], query, noise[:, side]) for side in range(2)], 1)
        with torch.no_grad():
            distinct, drawn_as = drawn.view(queries, rollouts, 2).unique(return_inverse=True)
            weights = self.judge.weigh(some := offers.select(distinct)) * (some.kind != STAYS)
        log_prob = torch.stack([rows.log_softmax(each) for each in logits], 1)  # [route, agent]
        entropy = -rows.sum(log_prob.exp() * log_prob)[query]
        taken = (each.view(queries, rollouts, 2, 1) for each in (log_prob.gather(0, drawn), entropy))
        path = routes.entities[distinct][drawn_as]
        return Lesson(path[..., 0], routes.relations[distinct][drawn_as], path[..., 1:], weights[drawn_as], *taken)

    def unargued(self, stage: Stage) -> Tensor:
        return self.judge(stage).prior

    def explain(self, debates: Offered, data: Dataset) -> list[Judgement]:
        heard, routes, facts = self._hear(debates), debates.routes, debates.stage.facts.tolist()
        arguments: list[list[Argument]] = [[] for _ in facts]
        columns = (each[heard.made].tolist() for each in (routes.kind, routes.relations, routes.entities))
        made = map(Argument, heard.weights.tolist(), *columns)
        for query, argument in zip(debates.offers.query[heard.made].tolist(), made, strict=True):
            arguments[query].append(argument)
        evidence = map(partial(transcript, data), facts, arguments, heard.finding.tolist())
        return list(map(Judgement, heard.verdicts.tolist(), evidence, heard.opinion.prior.tolist()))

    def _hear(self, debates: Offered) -> Heard:
        """Each agent brings up its best `rounds` routes. One that both bring up counts once."""
        stage, rows, _, offers, logits = debates
        real = (logits > _BARRED) & (offers.kind != STAYS)
        if stage.training or stage.random:  # Gumbel noise makes the best few a draw without replacement
            place = rows.count_from(torch.zeros_like(stage.keys))
            logits = logits - uniform(fold(rows.spread(stage.keys), 0, place), 2).T.float().log().neg().log()
        place = torch.stack([ranks(each, rows.row) for each in logits.masked_fill(~real, _BARRED)])
        made = (real & (place < self.options.rounds)).any(0).nonzero()[:, 0]

        opinion, arguments = self.judge(stage), offers.select(made)
        weights = self.judge.discount(self.judge.weigh(arguments), arguments.query)
        finding = opinion.unsupported * (rows.sum(real[0].float()) == 0) * (self.options.max_actions > 1)
        return Heard(opinion, finding, made, weights, (opinion.prior + finding).index_add(0, arguments.query, weights))
