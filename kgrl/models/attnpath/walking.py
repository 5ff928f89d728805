"""Algorithm 1, for a batch of episodes at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgrl.graph import Environment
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


def walk(policy: Policy, vectors: Vectors, world: Environment, walkers: Walkers, options: AttnPathOptions) -> Walks:
    """Walk until each episode reaches its target, has nowhere to go, or runs out of steps."""
    start, asked, target = walkers.triples.unbind(1)
    stay, steps = world.graph.stay, options.steps
    noise = uniform(walkers.keys, steps, 5).float()
    relations = start.new_full((len(start), steps, 2), stay)
    entities = start.new_full((len(start), steps + 1), -1).index_copy_(1, start.new_zeros(1), start[:, None])
    via, path, length = entities.clone(), torch.full_like(entities, -1), torch.zeros_like(start)
    log_probs, entropy = [], noise.new_zeros(len(start))

    alive, here, memory = torch.arange(len(start), device=start.device), start, policy.begin(start)
    for step in range(steps):
        valid = world.exits(walkers.query[alive], here)
        going = ((here != target[alive]) & valid.any(1)).nonzero()[:, 0]
        if len(going) < len(alive):
            alive, here, valid = alive[going], here[going], valid[going]
            memory = [(hidden.index_select(0, going), cell.index_select(0, going)) for hidden, cell in memory]
        if not len(alive):
            break
        query, goal, (first, second, hub, offer, pick) = walkers.query[alive], target[alive], noise[alive, step].T

        neighbours = world.actions(query, here, hub) if options.attention else None
        logits, memory = policy(
            vectors, Situation(asked[alive], here, goal, walkers.dropout[alive], neighbours), memory
        )
        choice = _choose(
            logits,
            valid,
            walkers.action_dropout[alive] if policy.training else None,
            first,
            second,
            options.forced_step,
        )
        chosen, move = choice.relations, choice.relations[:, 1]
        log_probs.append(noise.new_zeros(len(start), 2).index_copy(0, alive, choice.log_prob))
        entropy = entropy.index_add(0, alive, choice.entropy)

        offers = world.actions(query, here, offer, move)
        scores = torch.zeros_like(offers.target, dtype=pick.dtype)
        if options.next_entity == "towards_target":
            scores += 20 * world.graph.adjacent(offers.target, offers.rows.spread(goal))
            scores -= 40 * (via[alive][offers.rows.row] == offers.target[:, None]).any(1)
        scores.index_fill_(0, offers.rows.ptr[:-1], -1e4)  # stay only where there is nothing else
        there = offers.target[offers.rows.sample(scores, torch.arange(len(alive), device=alive.device), pick.double())]
        if options.next_entity == "towards_target":
            there = goal.where(world.allows(query, torch.stack([here, move, goal], 1)), there)

        here, relations[alive, step], entities[alive, step + 1] = there, chosen, there
        length[alive] = _extend(path, via, alive, length[alive], move, there)

    entities = entities.gather(1, (entities >= 0).cumsum(1) - 1)  # an episode that has ended stands still
    log_prob = torch.cat([*log_probs, noise.new_zeros(len(start), 2 * (steps - len(log_probs)))], 1)
    slots = torch.stack([entities[:, :-1], entities[:, 1:]], 2)
    return Walks(relations.flatten(1), slots.flatten(1), log_prob, entropy, path[:, 1:], via)


class Choice(NamedTuple):
    relations: Tensor  # [walker, 2], an invalid attempt and a move; `stay` where there was none
    log_prob: Tensor  # [walker, 2]
    entropy: Tensor  # [walker], among the valid relations


def _choose(
    logits: Tensor, valid: Tensor, dropout: Tensor | None, first: Tensor, second: Tensor, forced: bool
) -> Choice:
    """Draw from all relations. If the entity lacks that one, draw again from those that it has."""
    stay = logits.shape[1]
    masked = logits.where(valid, -1e30)
    log_all, log_valid, among_valid = logits.log_softmax(1), masked.log_softmax(1), masked.softmax(1)
    with torch.no_grad():
        kept = 1 if dropout is None else torch.rand_like(logits).ge_(dropout[:, None])
        attempt = _draw(logits.softmax(1).mul_(kept).add_(_FLOOR), first)
        allowed = valid.gather(1, attempt[:, None])[:, 0]
        instead = _draw((among_valid * kept).add_(valid, alpha=_FLOOR), second) if forced else stay
        relations = torch.stack([attempt.where(~allowed, stay), attempt.where(allowed, instead)], 1)
    # With the forced step, a move's chance is its share among the valid relations, whichever draw gave it.
    attempts, moves = (relations % stay).split(1, 1)
    log_prob = torch.cat([log_all.gather(1, attempts), (log_valid if forced else log_all).gather(1, moves)], 1)
    return Choice(relations, log_prob * (relations != stay), -(among_valid * log_valid).sum(1))


def _draw(weights: Tensor, noise: Tensor) -> Tensor:
    cumulative = weights.cumsum(1)
    # The point lies in (0, total], where the first sum that reaches it belongs to a weight above zero.
    return torch.searchsorted(cumulative, (1 - noise[:, None]).clamp(min=2**-24) * cumulative[:, -1:])[:, 0]


def _extend(path: Tensor, via: Tensor, rows: Tensor, length: Tensor, relation: Tensor, entity: Tensor) -> Tensor:
    """Add a step to some paths, or cut them back if it closes a loop. Gives their new lengths."""
    looped, place = (via[rows] == entity[:, None]).max(1)
    length = place.where(looped, length + 1)
    path[rows, length], via[rows, length] = path[rows, length].where(looped, relation), entity
    beyond = torch.arange(via.shape[1], device=via.device) > length[:, None]
    path[rows], via[rows] = path[rows].masked_fill_(beyond, -1), via[rows].masked_fill_(beyond, -1)
    return length
