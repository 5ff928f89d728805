"""Generate questions of one to three hops on any dataset, to see how VRN copes with its graph.

    python scripts/make_questions.py fb15k-237 > questions.jsonl
    kgrl fit --model vrn --data fb15k-237 --questions questions.jsonl

A question spells out a route that a random walk took, such as "what is the genre of the film of Tom Hanks".
"""

import json
import random
import sys

import torch

import kgrl
from kgrl.data.words import words

ROUTES, TOPICS, MOST_ANSWERS = 200, 40, 30  # routes of each length, and questions on each route


def main(name):
    data, chance = kgrl.load_data(name), random.Random(0)
    graph, links = data.answer_graph, {}
    for source, relation, target in graph.triples(torch.arange(graph.num_edges)).tolist():
        links.setdefault(source, {}).setdefault(relation, []).append(target)
    entities = sorted(links)

    def phrase(relation):
        backward, relation = divmod(relation, graph.num_relations)
        return " ".join(["inverse"] * backward + list(dict.fromkeys(words(data.relations.label(relation)))))

    def ask(topic, route):
        reached, text = {topic}, data.entities.label(topic)
        for relation in route:
            reached = {there for here in reached for there in links[here].get(relation, ())} - {topic}
            text = f"the {phrase(relation)} of {text}"
        answers = [data.entities.ids[entity] for entity in sorted(reached)]
        return {"question": f"what is {text}", "answers": answers} if 0 < len(answers) <= MOST_ANSWERS else None

    for hops in (1, 2, 3):
        routes = {}
        for _ in range(100 * ROUTES):
            topic = here = chance.choice(entities)
            route = ()
            for _ in range(hops):
                route += (chance.choice(list(links[here])),)
                here = chance.choice(links[here][route[-1]])
            if len(routes) < ROUTES and ask(topic, route):
                routes[route] = None
        for route in routes:
            topics = [entity for entity in entities if route[0] in links[entity]]
            for topic in chance.sample(topics, min(TOPICS, len(topics))):
                if question := ask(topic, route):
                    print(json.dumps(question))


if __name__ == "__main__":
    main(*sys.argv[1:])
