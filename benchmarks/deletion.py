"""Does a verdict rest on its top argument? Deletes that argument's facts, and as many random ones nearby.

    python benchmarks/deletion.py RUN

The figures are the mean absolute change in log-odds, over test facts. One control draws from the facts that touch the
asked head or tail, which may be the argument's own. The other draws from the rest of those within two steps.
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
    edges = graph.find(every)
    for number, (fact, verdict) in enumerate(zip(facts, model.check(facts, graph), strict=True)):
        if not (paths := [each.path for each in verdict.evidence if each.path]):
            continue
        argued = torch.tensor([data.number(step.head, step.relation, step.tail) for step in paths[0]])
        touching = around(graph, fact[::2])
        others = around(graph, touching[:, ::2].unique())
        others = others[~graph.with_facts(argued).contains(others)]
        gone = argued, *(near[permutation(len(near), number, first=len(argued))] for near in (touching, others))
        thinned = (graph.with_facts(every[~torch.isin(edges, graph.find(some))]) for some in gone)
        moves.append([abs(float(model.log_odds(fact[None], each)) - verdict.log_odds) for each in thinned])
    top, *controls = torch.tensor(moves).mean(0).tolist()
    print(f"on {len(moves)} facts, the top argument moves the log-odds by {top:.2f}")
    for name, moved in zip(("facts at either end", "other facts within two steps"), controls, strict=True):
        print(f"{name}: {moved:.2f}, so {top / moved:.1f}x")


def around(graph, entities):
    near = graph.triples(Segments.spanning(graph.ptr, entities)[1])
    return near.where(near[:, 1:2] < graph.num_relations, graph.invert(near))


if __name__ == "__main__":
    main(*sys.argv[1:])
