import weakref
from collections import Counter

import pytest
import torch

from kgrl import UserError
from kgrl.graph import Environment, Graph, Names, Segments
from kgrl.graph.noise import fold, permutation, uniform


def random_facts(count, entities=12, relations=3):
    return torch.stack([torch.randint(n, (count,)) for n in (entities, relations, entities)], 1).unique(dim=0)


def offered(environment, queries, nodes, noise):
    actions = environment.actions(queries, nodes, noise)
    pairs = list(zip(actions.relation.tolist(), actions.target.tolist(), strict=True))
    ptr = actions.rows.ptr.tolist()
    return [pairs[ptr[row] : ptr[row + 1]] for row in range(len(nodes))]


def nothing_hidden(graph, max_actions=None):
    return Environment(graph, torch.empty(0, 3).long(), torch.empty(0).long(), max_actions)


def test_a_graph_without_some_facts_is_one_that_never_had_them():
    facts = random_facts(60)
    less, never = Graph(facts[5:], 12, 3).without(facts[:20]), Graph(facts[20:], 12, 3)
    torch.testing.assert_close(less.index, never.index)


def test_a_dropped_graph_is_freed_at_once():
    """An audit makes one for each suspect, and cannot wait for the garbage collector."""
    watched = weakref.ref(Graph(random_facts(60), 12, 3).to(torch.device("cpu")))
    assert watched() is None


def test_actions_are_staying_and_every_edge_in_both_directions():
    facts = random_facts(40)
    graph, nodes = Graph(facts, 13, 3), torch.arange(13)  # entity 12 has no edge
    for node, actions in enumerate(offered(nothing_hidden(graph), nodes, nodes, torch.rand(13).double())):
        edges = [(r, t) for h, r, t in facts.tolist() if h == node]
        edges += [(r + 3, h) for h, r, t in facts.tolist() if t == node]
        assert actions == [(graph.stay, node), *sorted(edges)]


@pytest.mark.parametrize("max_actions", [None, 1, 2, 5, 9])
@pytest.mark.parametrize("seed", range(4))
def test_hiding_facts_is_the_same_as_removing_them(max_actions, seed):
    torch.manual_seed(seed)
    facts = random_facts(70)
    hidden = torch.rand(5, len(facts)) < torch.tensor([0, 0.05, 0.3, 0.9, 1])[:, None]
    query, row = hidden.nonzero().unbind(1)
    absent = torch.tensor([[12, 0, 3]])
    environment = Environment(
        Graph(facts, 13, 3), torch.cat([facts[row], absent]), torch.cat([query, query[:1]]), max_actions
    )
    queries, nodes, noise = torch.randint(5, (200,)), torch.randint(13, (200,)), torch.rand(200).double()
    seen = offered(environment, queries, nodes, noise)
    for query in range(5):
        expected = offered(nothing_hidden(Graph(facts[~hidden[query]], 13, 3), max_actions), queries, nodes, noise)
        assert all(seen[row] == expected[row] for row in range(200) if queries[row] == query)


def test_every_edge_of_a_hub_is_as_likely_as_any_other():
    spokes = torch.arange(1, 1001)
    graph = Graph(torch.stack([spokes * 0, spokes % 2, spokes], 1), 1001, 2)
    hub = torch.zeros(2000).long()
    draws = offered(nothing_hidden(graph, 31), hub, hub, (torch.arange(2000).double() + 0.5) / 2000)
    assert all(len(set(actions)) == 31 for actions in draws)
    times = Counter(target for actions in draws for _, target in actions[1:])
    assert set(times) == set(spokes.tolist())
    assert all(abs(count - 2000 * 30 / 1000) <= 1 for count in times.values())


def test_lookups_agree_with_a_set_of_facts():
    facts = random_facts(50)
    graph, known = Graph(facts[torch.randperm(len(facts))], 12, 3), set(map(tuple, facts.tolist()))
    everything = torch.cartesian_prod(torch.arange(12), torch.arange(3), torch.arange(12))
    assert graph.contains(everything).tolist() == [tuple(fact) in known for fact in everything.tolist()]
    assert graph.contains(graph.invert(facts)).all()

    pairs = torch.cartesian_prod(torch.arange(12), torch.arange(12))
    rows, links = graph.between(*pairs.unbind(1))
    links = links.where(links[:, 1:2] < 3, graph.invert(links))
    for row, pair in enumerate(pairs.tolist()):
        assert set(map(tuple, links[rows == row].tolist())) == {f for f in known if {f[0], f[2]} == set(pair)}


def test_segment_softmax_matches_a_loop_in_value_and_gradient():
    sizes = [3, 1, 7, 2]
    scores, weights = (torch.randn(13) * 100).requires_grad_(), torch.randn(13)
    fast = Segments.of(torch.tensor(sizes)).log_softmax(scores)
    slow = torch.cat([row.log_softmax(0) for row in scores.split(sizes)])
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(result @ weights, scores) for result in (fast, slow)))


def test_segment_sampling_follows_the_softmax():
    scores = torch.tensor([500.0, 501.0, -1e9, -500.0, 0.0, 1.0, 2.0, -1e9])
    rows, draws = Segments.of(torch.tensor([3, 1, 4])), 3000
    noise = (torch.arange(draws).double() / draws).repeat(3)
    chosen = rows.sample(scores, torch.arange(3).repeat_interleave(draws), noise)
    assert (rows.row[chosen] == torch.arange(3).repeat_interleave(draws)).all()
    torch.testing.assert_close(chosen.bincount(minlength=8) / draws, rows.log_softmax(scores).exp(), atol=1e-3, rtol=0)
    assert not torch.isin(chosen, torch.tensor([2, 7])).any()


@pytest.mark.parametrize("table_rows", [3, 500], ids=["dense", "sampled"])
def test_segment_dot_matches_gathering(table_rows):
    rows = Segments.of(torch.tensor([5, 1, 0, 20]))
    index = torch.randint(min(table_rows, 8), (26,)) * (table_rows // 8 or 1)  # unsorted, with repeats
    queries, table = torch.randn(4, 6, requires_grad=True), torch.randn(table_rows, 6, requires_grad=True)
    fast, slow, weights = rows.dot(queries, table, index), (queries[rows.row] * table[index]).sum(1), torch.randn(26)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(result @ weights, (queries, table)) for result in (fast, slow)))


def test_noise_is_splitmix64():
    first = fold(torch.tensor(1234567), torch.arange(2)).tolist()
    assert [number % 2**64 for number in first] == [6457827717110365317, 3203168211198807973]


def test_noise_is_uniform_and_depends_on_the_key_alone():
    noise = uniform(fold(torch.tensor(0), torch.arange(100)), 1000)
    assert (noise.flatten().histc(10, 0, 1) - 10_000).abs().max() < 400
    assert (noise.corrcoef() - torch.eye(100)).abs().max() < 0.15
    assert torch.equal(noise[7], uniform(fold(torch.tensor(0), 7), 1000))
    assert sorted(permutation(50, 1).tolist()) == list(range(50)) != permutation(50, 1).tolist()


def test_names_are_found_by_id_then_by_label():
    names = Names("entity", ["3", "1", "2", "dog"], {"1": "bank", "2": "bank", "3": "cat", "dog": "3"})
    assert [names.ids[names.find(name)] for name in ("3", "cat", "dog")] == ["3", "3", "dog"]
    with pytest.raises(UserError, match="Use an id: 1, 2"):
        names.find("bank")
    with pytest.raises(UserError, match="Did you mean 'cat'"):
        names.find("Cat")
