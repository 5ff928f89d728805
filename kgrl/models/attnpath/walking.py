"""Algorithm 1, for a batch of episodes at once."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kgrl.graph import Environment, Segments
from kgrl.graph.noise import uniform
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.policy import Policy, Situation, Vectors

_FLOOR = 1e-12  # the weight of a relation that was dropped, so that one can be drawn even if all were


class Walkers(NamedTuple):
    """Each field has one row for each episode."""

    query: Tensor  # whose hidden edges it may not use
    triples: Tensor  # the start, the asked relation and the target
    keys: Tensor
    dropout: Tensor
    action_dropout: Tensor

    def select(self, rows: Tensor) -> "Walkers":
        return Walkers(*(field[rows] for field in self))


class Walks(NamedTuple):
    """Step t fills two of the [episode, 2 * steps] slots: an invalid attempt, then a move. Either may be a stay."""

    relations: Tensor
    entities: Tensor
    log_prob: Tensor
    entropy: Tensor  # [episode], summed over the steps
    # The path with its loops cut out: [episode, steps] relations, padded with -1, and the entities on it.
    path: Tensor
    via: Tensor  # [episode, steps + 1]


class Choice(NamedTuple):
    relations: Tensor  # [walker, 2], an invalid attempt and a move; `stay` where there was none
    log_prob: Tensor  # [walker, 2]
    entropy: Tensor  # [walker], among the valid relations


def walk(policy: Policy, vectors: Vectors, world: Environment, walkers: Walkers, options: AttnPathOptions) -> Walks:
    """Walk until each episode reaches its target, has nowhere to go, or runs out of steps."""
    start, stay, steps = walkers.triples[:, 0], world.graph.stay, options.steps
    noise = uniform(walkers.keys, steps, 5)
    relations = start.new_full((len(start), steps, 2), stay)
    entities = F.pad(start[:, None], (0, steps), value=-1)
    via, path, length = entities.clone(), torch.full_like(entities, -1), torch.zeros_like(start)
    log_prob, entropy = [], torch.zeros(len(start), device=start.device)

    alive, here, memory = torch.arange(len(start), device=start.device), start, policy.begin(start)
    for step in range(steps):
        rows, valid = world.exits(walkers.query, here)
        going = ((here != walkers.triples[:, 2]) & (rows.ptr.diff() > 0)).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(alive):
            rows, theirs = Segments.spanning(rows.ptr, going)
            alive, walkers, here, valid = alive[going], walkers.select(going), here[going], valid[theirs]
            memory = [(hidden.index_select(0, going), cell.index_select(0, going)) for hidden, cell in memory]
        (_, asked, target), luck = walkers.triples.unbind(1), noise[alive, step]

        neighbours = world.actions(walkers.query, here, luck[:, 2]) if options.attention else None
        logits, memory = policy(vectors, Situation(asked, here, target, walkers.dropout, neighbours), memory)
        choice = _choose(logits, rows, valid, walkers.action_dropout * policy.training, luck[:, :2], options)
        here = _arrive(world, walkers, here, choice.relations[:, 1], via[alive], luck[:, 3:], options)

        log_prob.append(entropy.new_zeros(len(start), 2).index_copy(0, alive, choice.log_prob))
        entropy = entropy.index_add(0, alive, choice.entropy)
        relations[alive, step], entities[alive, step + 1] = choice.relations, here
        length[alive] = _extend(path, via, alive, length[alive], choice.relations[:, 1], here)

    entities = entities.gather(1, (entities >= 0).cumsum(1) - 1)  # an episode that has ended stands still
    slots = torch.stack([entities[:, :-1], entities[:, 1:]], 2)
    log_prob.append(entropy.new_zeros(len(start), 2 * (steps - len(log_prob))))
    return Walks(relations.flatten(1), slots.flatten(1), torch.cat(log_prob, 1), entropy, path[:, 1:], via)


def _choose(
    logits: Tensor, rows: Segments, valid: Tensor, dropout: Tensor, noise: Tensor, options: AttnPathOptions
) -> Choice:
    """Draw from all relations. If the entity lacks that one, draw again from its ragged row of `valid` ones."""
    stay, walker, log_all = logits.shape[1], torch.arange(len(logits), device=logits.device), logits.log_softmax(1)
    with torch.no_grad():
        # A number for each relation plus one for each walker, modulo 1, is uniform and independent along a row.
        kept = (torch.rand_like(logits[0]) + torch.rand_like(logits[:, :1])).frac_().ge_(dropout[:, None])
        attempt = _draw(logits.softmax(1).mul_(kept).add_(_FLOOR), noise[:, 0])
    cells = torch.cat([attempt.add(walker, alpha=stay), exits := valid.add(rows.row, alpha=stay)])
    log_attempt, log_exit = log_all.view(-1).index_select(0, cells).split([len(walker), len(exits)])  # one gradient
    log_valid = rows.log_softmax(log_exit)
    with torch.no_grad():
        forced = rows.sample((log_valid.exp() * kept.view(-1)[exits] + _FLOOR).log(), walker, 1 - noise[:, 1])
        place = torch.searchsorted(exits, cells[: len(walker)]).clamp(max=len(exits) - 1)
        allowed = exits[place] == cells[: len(walker)]
        move = place.where(allowed, forced)
        relations = torch.stack([attempt, valid[move]], 1)
        made = torch.stack([~allowed, allowed | options.forced_step], 1)
    log_move = (log_valid if options.forced_step and options.move_likelihood == "valid" else log_exit)[move]
    log_prob = torch.stack([log_attempt, log_move], 1)
    return Choice(relations.where(made, stay), log_prob * made, -rows.sum(log_valid.exp() * log_valid))


def _draw(weights: Tensor, noise: Tensor) -> Tensor:
    # The point lies in (0, total], where the first sum that reaches it belongs to a weight above zero.
    cumulative = weights.cumsum(1)
    point = (1 - noise[:, None].float()).clamp(min=2**-24) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, point)[:, 0].clamp(max=weights.shape[1] - 1)


def _arrive(
    world: Environment,
    walkers: Walkers,
    here: Tensor,
    relation: Tensor,
    visited: Tensor,
    noise: Tensor,
    options: AttnPathOptions,
) -> Tensor:
    """The entity that the chosen relation leads to."""
    target = walkers.triples[:, 2]
    rows, _, offered = world.actions(walkers.query, here, noise[:, 0], relation).avoiding(world.graph, here, target)
    liking = torch.zeros(len(offered), device=here.device)
    if guided := options.next_entity == "towards_target":
        liking += 20 * world.adjacent(rows.spread(walkers.query), offered, rows.spread(target))
        liking -= 40 * (rows.spread(visited) == offered[:, None]).any(1)
    liking.index_fill_(0, rows.ptr[:-1], -1e4)  # stay only where there is nothing else
    there = offered[rows.sample(liking, torch.arange(len(here), device=here.device), noise[:, 1].contiguous())]
    if guided:  # a hub's sample may lack the target
        return target.where(world.allows(walkers.query, torch.stack([here, relation, target], 1)), there)
    return there


def _extend(path: Tensor, via: Tensor, rows: Tensor, length: Tensor, relation: Tensor, entity: Tensor) -> Tensor:
    """Add a step to some paths, or cut them back if it closes a loop. Gives their new lengths."""
    looped, place = (via[rows] == entity[:, None]).max(1)
    length = place.where(looped, length + 1)
    path[rows, length], via[rows, length] = path[rows, length].where(looped, relation), entity
    beyond = torch.arange(via.shape[1], device=via.device) > length[:, None]
    path[rows], via[rows] = path[rows].masked_fill_(beyond, -1), via[rows].masked_fill_(beyond, -1)
    return length
