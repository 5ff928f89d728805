"""Does a verdict rest on its top argument? Deletes that argument's facts, and as many random ones nearby.

    python benchmarks/deletion.py RUN

Nearby facts touch the asked head or tail. The figures are the mean absolute change in log-odds, over test facts.
"""

import sys

import torch

import kgrl
from kgrl.graph import Segments
from kgrl.graph.noise import permutation

FACTS = 300


def main(path):
    run = kgrl.load(path)
    data, model, graph, moves = run.data, run.model, run.data.graph, []
    facts, every = data.test.facts[permutation(len(data.test.facts), 0, first=FACTS)], graph.facts
    for number, (fact, verdict) in enumerate(zip(facts, model.check(facts, graph), strict=True)):
        if not (paths := [each.path for each in verdict.evidence if each.path]):
            continue
        argued = torch.tensor([data.number(step.head, step.relation, step.tail) for step in paths[0]])
        near = graph.triples(Segments.spanning(graph.ptr, fact[::2])[1])
        near = near.where(near[:, 1:2] < graph.num_relations, graph.invert(near))
        random = near[permutation(len(near), number)[: len(argued)]]
        thinned = (graph.with_facts(every[~graph.with_facts(gone).contains(every)]) for gone in (argued, random))
        moves.append([abs(float(model.log_odds(fact[None], each)) - verdict.log_odds) for each in thinned])
    top, nearby = torch.tensor(moves).mean(0).tolist()
    print(f"on {len(moves)} facts: {top:.2f} for the top argument, {nearby:.2f} nearby, {top / nearby:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
