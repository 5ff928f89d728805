"""The search for paths between pairs, against networkx."""

from itertools import product
from math import prod

import networkx as nx
import pytest
import torch

from kgrl.graph import Graph
from kgrl.graph.joining import Links


@pytest.mark.parametrize("keep", [1, 5, 1000])
@pytest.mark.parametrize("hops", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_it_counts_all_simple_paths_and_keeps_the_best(seed, hops, keep):
    """With parallel edges, loops, a lone entity, ties, and edges that are left out."""
    torch.manual_seed(seed)
    facts = torch.stack([torch.randint(size, (60,)) for size in (9, 4, 9)], 1).unique(dim=0)
    graph, used = Graph(facts, 10, 4), facts[facts[:, 1] > 0]
    edges, order = graph.find(torch.cat([used, graph.invert(used)])).sort()
    scores = (torch.randint(1, 5, (len(used),)) / 4).repeat(2)[order]
    peer = nx.MultiDiGraph()
    peer.add_nodes_from(range(10))
    peer.add_edges_from((*graph.triples(edge)[::2].tolist(), int(edge), {}) for edge in edges)
    score = dict(zip(edges.tolist(), scores.tolist(), strict=True))

    pairs = [*product(range(10), repeat=2), (0, 1), (5, 1), (0, 2)]
    found = Links.of(graph, edges, scores).join(torch.tensor(pairs), hops, keep)
    for row, (source, target) in enumerate(pairs):
        paths = [[edge for *_, edge in path] for path in nx.all_simple_edge_paths(peer, source, target, hops) if path]
        assert found.counts[row].tolist() == [sum(len(path) == n + 1 for path in paths) for n in range(hops)]
        best = sorted((-prod(map(score.get, path)), path) for path in paths)[:keep]
        ours = zip(found.score[found.pair == row].tolist(), found.edges[found.pair == row].tolist(), strict=True)
        assert [(-value, [edge for edge in path if edge >= 0]) for value, path in ours] == best


def test_many_parallel_edges_into_a_hub():
    facts = [(0, relation, 1) for relation in range(40)] + [(1, 0, n) for n in range(2, 60)] + [(59, 0, 60)]
    graph = Graph(torch.tensor(facts), 61, 40)
    links = Links.of(graph, torch.arange(graph.num_edges), torch.ones(graph.num_edges))
    assert links.join(torch.tensor([[0, 60], [0, 7]]), 3, 2).counts.tolist() == [[0, 0, 40], [0, 40, 0]]
