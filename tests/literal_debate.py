"""The debate of walks as its equations state it: one fact, one rollout and one step at a time."""

import torch


def dense_layers(network, x):
    layers = [layer for layer in network if isinstance(layer, torch.nn.Linear)]
    for layer in layers[:-1]:
        x = (layer.weight @ x + layer.bias).relu()
    return layers[-1].weight @ x + layers[-1].bias


class LiteralDebate:
    def __init__(self, model):
        self.model, self.rules = model, model.options
        self.entities, self.relations = len(model.data.entities), len(model.data.relations)
        self.stay, self.start = 2 * self.relations, 2 * self.relations + 1
        self.facts = set(map(tuple, model.data.train.true.tolist()))

    def actions(self, node, hidden):
        facts = self.facts - hidden
        edges = [(r, t) for h, r, t in facts if h == node] + [(r + self.relations, h) for h, r, t in facts if t == node]
        return [(self.stay, node), *sorted(edges)]

    def token(self, entity, s):
        return self.entities if entity == s else entity

    def debate(self, fact, hidden, noise):
        """The walk of each turn, and the log-probability and entropy of each of its steps."""
        s, p, o = fact
        state = [(torch.zeros(2 * self.rules.width),) * 2] * 2
        last, walks, log_probs, entropies = self.start, [], [], []
        for turn in range(2 * self.rules.rounds):
            agent, node, walk = (self.model.game.pro, self.model.game.con)[turn % 2], s, []
            E, R = agent.entities, agent.relations
            for hop in range(self.rules.hops):
                h, c = state[turn % 2]
                x = torch.cat([R[last], E[self.token(node, s)], h, E[s], R[p], E[o]])
                i, g, f, out = (agent.gates.weight @ x + agent.gates.bias).chunk(4)
                c = (f + agent.peepholes[1] * c).sigmoid() * c + (i + agent.peepholes[0] * c).sigmoid() * g.tanh()
                h = (out + agent.peepholes[2] * c).sigmoid() * c.tanh()
                state[turn % 2] = h, c

                actions = self.actions(node, hidden)
                A = torch.stack([torch.cat([R[r], E[self.token(e, s)]]) for r, e in actions])
                pi = (A @ dense_layers(agent.head, h)).softmax(0)
                choice = int((pi.cumsum(0) <= noise[turn, hop]).sum())
                last, node = actions[choice]
                walk.append([last, node])
                log_probs.append(pi[choice].log())
                entropies.append(-(pi * pi.log()).sum())
            walks.append(walk)
        return walks, torch.stack(log_probs).view(len(walks), -1), torch.stack(entropies).view(len(walks), -1)

    def judge(self, fact, walks):
        """The verdict's log-odds, and each argument's own."""
        (s, p, o), judge = fact, self.model.game.judge
        E, R = judge.entities, judge.relations
        y = []
        for walk in walks:
            argument = [vector for r, e in walk for vector in (R[r], E[self.token(e, s)])]
            y.append(dense_layers(judge.reader, torch.cat([*argument, R[p], E[o]])))
        pooled = sum(y) / (len(y) if self.rules.pooling == "mean" else 1)
        return dense_layers(judge.head, pooled)[0], [dense_layers(judge.head, y_n)[0] for y_n in y]

    def losses(self, fact, label, hidden, noise, baseline):
        """The walks, the judge's loss and the agents' loss of one debate. `baseline` is [agent, step]."""
        walks, log_probs, entropies = self.debate(fact, hidden, noise)
        verdict, scores = self.judge(fact, walks)
        t = verdict.sigmoid()
        judge_loss = -(t.log() if label else (1 - t).log())

        agents_loss, hops = 0, self.rules.hops
        for turn in range(len(walks)):
            credited = scores[turn::2] if self.rules.returns == "debate" else [scores[turn]]
            G = (-1) ** turn * sum(credited).detach()
            for hop in range(hops):
                advantage = G - baseline[turn % 2, turn // 2 * hops + hop]
                agents_loss -= advantage * log_probs[turn, hop] + self.rules.entropy * entropies[turn, hop]
        return walks, judge_loss, agents_loss / (self.rules.rounds * hops)
