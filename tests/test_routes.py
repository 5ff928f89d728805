import random
from collections import defaultdict
from math import log, prod, sqrt

import pytest
import torch

from kgrl.data.hiding import hidden_with
from kgrl.graph import Environment, Graph
from kgrl.graph.routes import choose_hops, find_routes
from kgrl.graph.trees import JOINS, OTHER_HEAD, OTHER_TAIL, STAYS

ENTITIES, RELATIONS = 14, 3


def random_facts(seed, count):
    rng = random.Random(seed)
    return torch.tensor(
        [(rng.randrange(ENTITIES), rng.randrange(RELATIONS), rng.randrange(ENTITIES)) for _ in range(count)]
    )


def without(graph, facts, hide="fact"):
    return Environment(graph, *hidden_with(graph, facts[:, None], hide))


class Literal:
    """Lists every path, one step at a time."""

    def __init__(self, facts, closed):
        self.fans, self.closed = defaultdict(set), closed
        for head, relation, tail in facts:
            self.fans[head, relation].add(tail)
            self.fans[tail, relation + RELATIONS].add(head)

    def paths(self, start, hops):
        found, level = [], [((), (start,))]
        for _ in range(hops):
            level = [
                ((*relations, relation), (*entities, there))
                for relations, entities in level
                if not relations or entities[-1] not in self.closed
                for relation in range(2 * RELATIONS)
                for there in self.fans[entities[-1], relation] - {*entities}
            ]
            found += level
        return found

    def chances(self, relations, entities):
        forward = prod(1 / len(self.fans[step]) for step in zip(entities, relations, strict=False))
        return forward, prod(1 / len(self.fans[e, inverse(r)]) for e, r in zip(entities[1:], relations, strict=True))

    def routes(self, head, asked, tail, hops):
        routes = defaultdict(list)
        for relations, entities in self.paths(head, hops):
            if entities[-1] == tail:
                routes[JOINS, relations].append(entities)
        joins = {relations for _, relations in routes}
        for kind, start, outward, other in (OTHER_TAIL, head, asked, tail), (OTHER_HEAD, tail, inverse(asked), head):
            for relations, entities in self.paths(start, 2):
                narrow = all(len(self.fans[step]) <= 4 for step in zip(entities, relations, strict=False))
                rival = self.fans[entities[-1], inverse(outward)] and entities[-1] not in self.closed
                if narrow and rival and other not in entities[1:]:
                    if kind == OTHER_HEAD:
                        relations, entities = tuple(map(inverse, relations[::-1])), entities[::-1]
                    if relations not in joins:
                        routes[kind, relations].append(entities)
        return routes


def inverse(relation):
    return (relation + RELATIONS) % (2 * RELATIONS)


@pytest.mark.parametrize("seed", range(6))
def test_routes_stand_for_exactly_the_paths_that_can_be_listed(seed):
    facts, hops, closed = random_facts(seed, 30), 2 + seed % 3, [3] * (seed % 2)
    asked = torch.cat([facts[:8], random_facts(seed + 100, 8)])
    found = find_routes(without(Graph(facts, ENTITIES, RELATIONS, closed), asked), asked, hops, 999, 4096)
    kinds = set()
    for fact, *columns in zip(asked.tolist(), *(each.split(found.sizes.tolist()) for each in found[1:]), strict=True):
        literal = Literal([each for each in facts.tolist() if each != fact], closed)
        assert max(len(literal.fans[fact[0], fact[1]]), len(literal.fans[fact[2], inverse(fact[1])])) <= 4
        expected = literal.routes(*fact, hops)
        (first, *_), *listed = zip(*(column.tolist() for column in columns), strict=True)
        assert first == STAYS
        for kind, padded, entities, measures, crowds in listed:
            relations = tuple(relation for relation in padded if relation < 2 * RELATIONS)
            paths, best = expected.pop((kind, relations)), tuple(entities[: len(relations) + 1])
            chances = [literal.chances(relations, path) for path in paths]
            sums = len(paths), *map(sum, zip(*chances, strict=True)), sum(sqrt(prod(each)) for each in chances)
            assert measures == pytest.approx([*sums, *chances[paths.index(best)]], rel=1e-4)
            assert prod(measures[-2:]) == pytest.approx(max(map(prod, chances)), rel=1e-4)
            degrees = [log(sum(len(literal.fans[e, r]) for r in range(2 * RELATIONS))) for e in best[1:-1]]
            assert crowds == pytest.approx([sum(degrees), max(degrees, default=0)], rel=1e-4)
            kinds.add(kind)
        assert not expected
    assert kinds == {JOINS, OTHER_TAIL, OTHER_HEAD}


@pytest.mark.parametrize("budget", [5, 40, 4096])
@pytest.mark.parametrize("hide", ["fact", "mirror", "pair"])
def test_they_are_the_same_with_and_without_the_asked_fact_in_the_graph(hide, budget):
    """Otherwise they would give the label away. A small budget samples the edges, and must sample the same ones."""
    facts = random_facts(0, 120).unique(dim=0)
    whole = Graph(facts, ENTITIES, RELATIONS)
    together = find_routes(without(whole, facts, hide), facts, 3, 20, budget)
    assert together.sizes.max() <= 20
    for fact, *columns in zip(facts, *(each.split(together.sizes.tolist()) for each in together[1:]), strict=True):
        rest = whole.with_facts(facts[(facts != fact).any(1)])
        alone = find_routes(without(rest, fact[None], hide), fact[None], 3, 20, budget)
        torch.testing.assert_close(list(alone[1:]), columns, atol=0, rtol=0)


def test_a_hub_is_sampled_and_each_sample_counts_for_many():
    spokes = torch.arange(2, 20_002)
    facts = torch.cat([torch.stack([spokes * 0 + end, spokes * 0 + end, spokes], 1) for end in (0, 1)])
    asked = torch.tensor([[0, 2, 1]])
    found = find_routes(without(Graph(facts, 20_002, 3), asked), asked, 2, 8, 1000)
    assert found.relations[found.kind == JOINS].tolist() == [[0, 4]]
    assert 10_000 <= float(found.measures[found.kind == JOINS, 0]) <= 20_000


@pytest.mark.parametrize("ring", [3, 5, 6])
def test_there_are_as_many_hops_as_it_takes_to_go_round(ring):
    facts = torch.tensor([(n, 0, n // ring * ring + (n + 1) % ring) for n in range(10 * ring)])
    assert choose_hops(without(Graph(facts, 10 * ring, 1), facts), facts, 6, 100) == ring - 1


def test_a_route_whose_chance_rounds_to_zero_still_has_its_path():
    layers = torch.arange(1300).view(13, 100)
    pairs = torch.cat([torch.cartesian_prod(*layers[n : n + 2]) for n in range(12)])
    graph, asked = (
        Graph(torch.stack([pairs[:, 0], 0 * pairs[:, 0], pairs[:, 1]], 1), 1300, 2),
        torch.tensor([[0, 1, 1299]]),
    )
    found = find_routes(without(graph, asked), asked, 12, 8, 4096)
    assert (found.entities[found.kind == JOINS] // 100).tolist() == [list(range(13))]
