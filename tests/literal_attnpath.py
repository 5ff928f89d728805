"""AttnPath as the paper states it: one episode, one step and one neighbour at a time."""

from collections import defaultdict

import torch
import torch.nn.functional as F

from kgrl.graph.noise import uniform


def edge_lists(facts, num_relations):
    """For each entity, its sorted (relation, target) edges."""
    edges = defaultdict(set)
    for head, relation, tail in facts:
        edges[head].add((relation, tail))
        edges[tail].add((relation + num_relations, head))
    return defaultdict(list, {entity: sorted(out) for entity, out in edges.items()})


def draw(probabilities, noise):
    return int((probabilities.cumsum(0) < (1 - noise) * probabilities.sum()).sum())


def episode(policy, transd, edges, triple, key, options):
    """Algorithm 1. Gives (relation, entity reached, log-probability, valid) for each recorded action."""
    here, asked, target = triple
    width = transd.options.width
    r_p = transd.relations[asked % transd.num_relations, width:]

    def projected(entity):
        e, e_p = transd.entities[entity].split(width)
        return e + e_p.dot(e) * r_p

    zeros = torch.zeros(options.memory_width)
    memory, actions = [(zeros, zeros)] * options.memory_layers, []
    for first, second, _, _, pick in uniform(key, options.steps, 5).float():
        if here == target or not edges[here]:
            break
        m = torch.cat([projected(here), projected(target) - projected(here)])
        state = [x := m if policy.asked is None else torch.cat([m, policy.asked.weight[asked]])]
        for layer, cell in enumerate(policy.cells):
            weights = cell.weight.split([len(x), options.memory_width], 1)
            h, c = torch.lstm_cell(x[None], [s[None] for s in memory[layer]], *weights, cell.bias, 0 * cell.bias)
            memory[layer] = (x := h[0]), c[0]
        state += [x] * bool(memory)
        if options.attention:
            w, a = policy.attention.transform.weight, policy.attention.scorer.flatten()
            others = [w @ projected(other) for _, other in edges[here]]
            scores = torch.stack([F.leaky_relu(a.dot(torch.cat([w @ projected(here), j])), 0.2) for j in others])
            state.append(scores.softmax(0) @ torch.stack(others))
        pi = policy.head(torch.cat(state)[None])[0].softmax(0)

        valid = torch.zeros_like(pi).index_fill(0, torch.tensor([relation for relation, _ in edges[here]]), 1)
        among_valid = pi * valid / pi.dot(valid)
        relation = draw(pi, first)
        if not valid[relation]:
            actions.append((relation, here, pi[relation].log(), False))
            if not options.forced_step:
                continue
            relation = draw(among_valid, second)
        targets = [other for each, other in edges[here] if each == relation]
        here = targets[int(pick * len(targets))]
        actions.append(
            (
                relation,
                here,
                (among_valid if options.forced_step and options.move_likelihood == "valid" else pi)[relation].log(),
                True,
            )
        )
    return actions


def without_loops(start, actions):
    entities, relations = [start], []
    for relation, entity, _, _ in (action for action in actions if action[3]):
        if entity in entities:
            del relations[entities.index(entity) :], entities[entities.index(entity) + 1 :]
        else:
            entities.append(entity)
            relations.append(relation)
    return relations


def walks_along(edges, source, sequence, num_relations):
    """Every walk along a sequence of relations, with its chances forwards and backwards."""
    walks = [([source], 1.0, 1.0)]
    for relation in sequence:
        inverse = (relation + num_relations) % (2 * num_relations)

        def fan(entity, wanted):
            return [other for each, other in edges[entity] if each == wanted]

        walks = [
            ([*walk, there], forward / len(fan(walk[-1], relation)), backward / len(fan(there, inverse)))
            for walk, forward, backward in walks
            for there in fan(walk[-1], relation)
        ]
    return walks
