"""Plays a batch of debates."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.graph import Actions
from kgrl.graph.noise import fold, uniform
from kgrl.models.debate.game import Stage
from kgrl.models.debate.walks.agents import Policy, Rows
from kgrl.models.layers import pad_rows


class Arguments(NamedTuple):
    """Both fields are [query, rollout, turn, hop]. Even turns argue for the fact, and odd ones against it."""

    relations: Tensor
    entities: Tensor


class Decision(NamedTuple):
    """One step of one agent, kept so that it can be learnt from."""

    intent: Tensor  # [row, width]
    facts: Tensor  # [row, 3]
    actions: Actions
    row: Tensor  # [walker]
    chosen: Tensor  # [walker], an index into `actions`


def play(agents: Sequence[Policy], stage: Stage, rollouts: int, rounds: int) -> tuple[Arguments, list[list[Decision]]]:
    """Debate each fact `rollouts` times. The agents take turns, and every argument starts from the head.

    A *walker* is one rollout of one query. Walkers whose agent has had the same inputs so far share one
    row, so the network runs and the edges are scored once for all of them. Each agent's decisions are
    kept only while gradients are on.
    """
    world, facts, keys, hops, *_ = stage
    turns, num_entities, num_relations = 2 * rounds, world.graph.num_entities, world.graph.stay + 2
    choice_noise = uniform(fold(keys, 0), rollouts, turns, hops).flatten(0, 1)  # [walker, turn, hop]
    hub_noise = uniform(fold(keys, 1), turns, hops)  # [query, turn, hop]

    queries = torch.arange(len(facts), device=facts.device)
    start = facts[:, 0].repeat_interleave(rollouts)
    relation = torch.full_like(start, num_relations - 1)  # the start token
    memory = [agent.begin(facts) for agent in agents]
    row = [queries.repeat_interleave(rollouts)] * 2  # for each agent, the row of each walker
    query = [queries] * 2  # for each agent, the query of each row

    moves = []
    decisions: list[list[Decision]] = [[], []]
    for turn in range(turns):
        side, entity = turn % 2, start
        for hop in range(hops):
            situation = (row[side] * num_relations + relation) * num_entities + entity
            distinct, row[side] = situation.unique(return_inverse=True)
            distinct = pad_rows(distinct)  # no walker uses the added rows
            parent = distinct // (num_relations * num_entities)
            query[side] = query[side][parent]
            last = distinct // num_entities % num_relations
            rows = Rows(parent, query[side], facts[query[side]], last, distinct % num_entities)

            intent, memory[side] = agents[side].step(memory[side], rows)
            with torch.no_grad():
                actions = world.actions(rows.query, rows.entity, hub_noise[rows.query, turn, hop])
                actions = actions.avoiding(world.graph, rows.entity, rows.facts[:, 2])
                scores = agents[side].score(intent, rows.facts, actions)
                chosen = actions.rows.sample(scores, row[side], choice_noise[:, turn, hop])
            relation, entity = actions.relation[chosen], actions.target[chosen]
            moves.append((relation, entity))
            if intent.requires_grad:
                decisions[side].append(Decision(intent, rows.facts, actions, row[side], chosen))

    shape = len(facts), rollouts, turns, hops
    return Arguments(*(torch.stack(field, -1).view(shape) for field in zip(*moves, strict=True))), decisions


def likelihood(agent: Policy, decisions: Sequence[Decision]) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy of an agent's decisions, each [walker, step].

    All steps are scored again in one go, so that the entity table gets one gradient and not one a step.
    """
    intents, facts, actions, rows, chosen = zip(*decisions, strict=True)
    joined = Actions.join(actions)
    log_prob = joined.rows.log_softmax(agent.score(torch.cat(intents), torch.cat(facts), joined))
    entropy = -joined.rows.sum(log_prob.exp() * log_prob)
    first_row = torch.tensor([0, *map(len, intents[:-1])], device=log_prob.device).cumsum(0)
    return log_prob[torch.stack(chosen, 1) + joined.rows.ptr[first_row]], entropy[torch.stack(rows, 1) + first_row]


def silence(stage: Stage, rounds: int) -> Arguments:
    """One debate for each fact, in which nobody leaves the head."""
    entities = stage.facts[:, 0, None, None, None].expand(-1, 1, 2 * rounds, stage.hops)
    return Arguments(torch.full_like(entities, stage.world.graph.stay), entities)
