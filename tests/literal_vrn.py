"""VRN's equations, one entity and one walk at a time."""

import torch


def links_of(graph):
    links = {entity: [] for entity in range(graph.num_entities)}
    for source, relation, target in graph.triples(torch.arange(graph.num_edges)).tolist():
        links[source].append((relation, target))
    return links


def step(reasoner, vector, relation):
    """ReLU(V [g; onehot(r)])."""
    v = torch.cat([reasoner.carry.weight, reasoner.relations.T], 1)
    return (v @ torch.cat([vector, torch.eye(len(reasoner.relations))[relation]])).relu()


def mean_scores(reasoner, links, sentence, source):
    """The log weight of each entity in the scope of the source."""
    level, scores = {source: torch.zeros(reasoner.options.width)}, {}
    for _ in range(reasoner.options.hops):
        arriving = {}
        for parent, vector in level.items():
            for relation, child in links[parent]:
                arriving.setdefault(child, []).append((parent, step(reasoner, vector, relation)))
        level = {child: sum(g for _, g in each) / len({p for p, _ in each}) for child, each in arriving.items()}
        for entity, vector in level.items():
            scores.setdefault(entity, []).append(reasoner.ask(sentence) @ vector)
    return {entity: torch.stack(each).logsumexp(0) for entity, each in scores.items()}


def routes(links, topic, hops):
    """For each sequence of relations: what walks reach that never come back to the topic, and what all walks reach."""
    walks, reached = [((), topic, True)], {}
    for _ in range(hops):
        walks = [
            ((*route, r), there, clean and there != topic) for route, here, clean in walks for r, there in links[here]
        ]
        for route, there, clean in walks:
            sets = reached.setdefault(route, (set(), set()))
            sets[1].add(there)
            if clean:
                sets[0].add(there)
    return reached


def fit(reached, answers):
    right = len(reached & answers)
    return right and (right / len(answers)) ** 2 * right / len(reached)


def route_probability(reasoner, tokens, sentence, route):
    """That the question asks for this route, and that it lets a walk come back."""
    tokens, sentence = reasoner.read_token(tokens), reasoner.read_sentence(sentence).tanh()
    vector, probability = torch.zeros(reasoner.options.width), 1
    for depth, choice in enumerate((*route, -1)):
        due = (tokens @ reasoner.look(torch.cat([vector, sentence]))).softmax(0) @ tokens
        probability = (
            probability * reasoner.choose(torch.cat([due, vector]))[: None if depth else -1].softmax(0)[choice]
        )
        vector = step(reasoner, vector, choice)
    return probability, reasoner.may_return(sentence).sigmoid()[0]
