"""Following sequences of relations, against listing every walk."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import torch

import literal_attnpath as literal
from kgrl.graph import Environment, Graph
from kgrl.graph.difficulty import Difficulty
from kgrl.graph.paths import Fans, Start, Trie, follow, new_reach
from kgrl.models.attnpath.matching import find_path
from kgrl.models.attnpath.rulebook import pairs_of

ENTITIES, RELATIONS = 9, 2
SEQUENCES = [sequence for length in (1, 2, 3) for sequence in product(range(2 * RELATIONS), repeat=length)]


def random_facts(seed):
    torch.manual_seed(seed)
    return torch.column_stack([torch.randint(size, (30,)) for size in (ENTITIES, RELATIONS, ENTITIES)]).unique(dim=0)


def trie_of(sequences):
    return Trie.of(torch.tensor([[*sequence, *[-1] * (3 - len(sequence))] for sequence in sequences]))


def search(graph, start, loops):
    """{(sequence, entity): (count, forward, backward)}."""
    fans, trie = Fans.of(graph), trie_of(SEQUENCES)
    reach = new_reach(fans, trie)
    follow(fans, trie, Start(1, -1, start.hidden & False), not loops, reach)  # what it leaves behind must not matter
    follow(fans, trie, start, loops, reach)
    return {
        (SEQUENCES[number], int(reach.entity[at])): (reach.paths[at], reach.forward[at], reach.backward[at])
        for node, number in enumerate(trie.sequence)
        if number >= 0
        for at in range(reach.ptr[node], reach.ptr[node + 1])
    }


def posed(seed, hide):
    """A graph, a search from one of its facts, and the edges that remain when that fact is hidden."""
    facts = random_facts(seed)
    graph, (head, relation, tail) = Graph(facts, ENTITIES, RELATIONS), facts[seed].tolist()
    hidden = {
        "fact": lambda fact: fact == [head, relation, tail],
        "mirror": lambda fact: fact[1] == relation and {fact[0], fact[2]} == {head, tail},
        "pair": lambda fact: {fact[0], fact[2]} == {head, tail},
    }[hide]
    start = Start(*(column[0] for column in pairs_of(graph, facts[seed][None], hide)))
    return graph, start, literal.edge_lists([fact for fact in facts.tolist() if not hidden(fact)], RELATIONS)


cases = pytest.mark.parametrize(("seed", "hide"), list(zip(range(12), ["fact", "mirror", "pair"] * 4, strict=True)))


@cases
def test_with_loops_it_sums_over_every_walk_of_the_graph_without_the_hidden_links(seed, hide):
    graph, start, edges = posed(seed, hide)
    expected = defaultdict(lambda: np.zeros(3))
    for sequence in SEQUENCES:
        for walk, *chances in literal.walks_along(edges, start.source, sequence, RELATIONS):
            expected[sequence, walk[-1]] += [1, *chances]
    found = search(graph, start, loops=True)
    assert found.keys() == expected.keys()
    assert np.allclose([found[key] for key in expected], list(expected.values()), rtol=1e-5)


@cases
def test_without_loops_it_reaches_what_simple_paths_reach_and_can_show_one(seed, hide):
    graph, start, edges = posed(seed, hide)
    simple = defaultdict(list)
    for sequence in SEQUENCES:
        for walk, *_ in literal.walks_along(edges, start.source, sequence, RELATIONS):
            if len(set(walk)) == len(walk):
                simple[sequence, walk[-1]].append(walk)
    assert search(graph, start, loops=False).keys() == simple.keys()
    for (sequence, end), walks in simple.items():
        if end == start.other:
            assert find_path(Fans.of(graph), trie_of([sequence]), start, False).tolist() in walks


@cases
def test_the_environment_offers_each_relation_as_if_the_hidden_links_were_gone(seed, hide):
    graph, start, edges = posed(seed, hide)
    hidden = torch.tensor([[start.source, relation, start.other] for relation in start.hidden.nonzero()[0]])
    world = Environment(graph, hidden, torch.zeros(len(hidden), dtype=torch.long))
    triples = torch.cartesian_prod(*(torch.arange(size) for size in (ENTITIES, 2 * RELATIONS + 1, ENTITIES)))
    allowed = torch.tensor([(relation, target) in edges[source] for source, relation, target in triples.tolist()])
    assert world.allows(0 * triples[:, 0], triples).equal(allowed)

    allowed, nodes = allowed.view(ENTITIES, -1, ENTITIES), torch.arange(ENTITIES)
    a, b = torch.cartesian_prod(nodes, nodes).unbind(1)
    assert world.adjacent(0 * a, a, b).equal(allowed.any(1).flatten())
    rows, exits = world.exits(0 * nodes, nodes)
    assert torch.stack([rows.row, exits], 1).equal(allowed[:, :-1].any(2).nonzero())
    for relation in range(2 * RELATIONS + 1):
        actions = world.actions(0 * nodes, nodes, torch.rand(ENTITIES), torch.full_like(nodes, relation))
        offered = torch.stack([actions.rows.row, actions.target], 1)[actions.relation != graph.stay]
        assert offered.equal(allowed[:, relation].nonzero())


@pytest.mark.parametrize("seed", range(3))
def test_difficulty_follows_its_definition(seed):
    facts = random_facts(seed)
    edges, found = literal.edge_lists(facts.tolist(), RELATIONS), Difficulty.of(Graph(facts, ENTITIES, RELATIONS))
    for relation in range(2 * RELATIONS):
        pairs = [(head, tail) for head, out in edges.items() for each, tail in out if each == relation]
        heads = len({head for head, _ in pairs})
        selection = sum(1 / len(edges[head]) for head, _ in pairs) / heads
        others = sum(([end for _, end in edges[head]].count(tail) - 1) / len(edges[head]) for head, tail in pairs)
        assert [float(rate[relation]) for rate in found] == pytest.approx([selection, others / heads])
