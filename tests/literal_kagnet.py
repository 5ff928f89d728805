"""KagNet's equations, for one choice at a time, with loops."""

import torch
import torch.nn.functional as F


def unpack(schemas, graph, choice):
    """The choice's pairs, each with its paths as (concepts, relations), and the links inside its two sets."""
    pairs = []
    for pair in range(*schemas.pair_ptr[choice : choice + 2]):
        first, last = schemas.pairs[pair].tolist()
        paths = [edges[edges >= 0] for edges in schemas.edges[slice(*schemas.path_ptr[pair : pair + 2])]]
        pairs.append((first, last, [([first, *graph.target[e].tolist()], graph.relation[e].tolist()) for e in paths]))
    return pairs, graph.triples(schemas.links[slice(*schemas.link_ptr[choice : choice + 2])]).tolist()


def score(network, pairs, links, concepts, s):
    neighbours, kinds = (
        {concept: set() for first, last, _ in pairs for concept in (first, last)},
        len(network.relations),
    )
    steps = [step for *_, paths in pairs for nodes, by in paths for step in zip(nodes, by, nodes[1:], strict=False)]
    for a, r, b in [*steps, *links]:
        neighbours.setdefault(a, set()).add((None if network.mix is None else r, b))
        neighbours.setdefault(b, set()).add((None if network.mix is None else (r + kinds // 2) % kinds, a))
    h = {concept: concepts[concept] / concepts[concept].norm() for concept in neighbours}
    for depth, layer in enumerate(network.gcn):
        w_self, *bases = layer.weight.chunk(1 + max(network.options.relation_bases, 1), 1)
        w = (
            {None: bases[0]}
            if network.mix is None
            else (network.mix[depth, ..., None, None] * torch.stack(bases)).sum(1)
        )
        h = {
            i: (w_self @ h[i] + sum(w[r] @ h[j] / len(near) for r, j in near) + layer.bias).relu()
            for i, near in neighbours.items()
        }
    h[None] = torch.zeros(network.from_pair.in_features // 2)

    def read(nodes, relations):
        inputs = [torch.cat([h[nodes[k]], network.relations[r], h[nodes[k + 1]]]) for k, r in enumerate(relations)]
        ahead, back = network.lstm(torch.stack(inputs))[0].chunk(2, 1)
        return torch.cat([ahead[-1], back[0]])

    def attend(query, matrix, keys, values):
        if matrix is None:
            return sum(values) / len(values)
        weights = torch.stack([query @ matrix.weight.T @ key / len(key) for key in keys]).softmax(0)
        return sum(weight * value for weight, value in zip(weights, values, strict=True))

    first_layer = torch.cat([network.from_statement.weight, network.from_pair.weight], 1)
    bias, ts, both = network.from_statement.bias + network.from_pair.bias, [], []
    for i, j, paths in pairs or [(None, None, [])]:
        t = F.linear(F.leaky_relu(first_layer @ torch.cat([s, h[i], h[j]]) + bias), *network.to_pair.parameters())
        p = [read(*path) for path in paths]
        ts.append(t)
        both.append(torch.cat([attend(t, network.w1, p, p) if p else network.no_path, t]))
    return network.score(attend(s, network.w2, ts, both)[None])[0, 0]
