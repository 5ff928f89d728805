"""Rule weights: the hand-written gradient, and the sample of wrong answers."""

import numpy as np
import pytest
import torch

from kgrl.graph.paths import Trie, fans_of
from kgrl.models.attnpath.examples import Lessons, make_examples
from kgrl.models.attnpath.matching import Rules, score_pairs
from kgrl.models.attnpath.rulebook import pairs_of
from kgrl.models.attnpath.weighing import add_gradient

BORDERS, CONTINENT, LANGUAGE, BACK = 0, 3, 5, 6
PATHS = torch.tensor([[BORDERS, BORDERS], [CONTINENT, CONTINENT + BACK], [LANGUAGE, LANGUAGE + BACK]])


@pytest.fixture
def posed(world):
    """Rules for `borders` with random weights, some of its facts, and their examples."""
    graph, true = world.graph, world.train.true[world.train.true[:, 1] == BORDERS]
    weights = (0.3 * torch.randn(len(PATHS) + graph.stay + 1, 5)).numpy()
    weights[: len(PATHS), 4] += 3
    rules, facts, none = Rules(fans_of(graph), Trie.of(PATHS), False, weights), true[::8], np.zeros(len(true), int)
    lessons = Lessons(BORDERS, pairs_of(graph, facts, "mirror"), True, none, none, true[:, 2].contiguous().numpy())
    return rules, facts, list(make_examples(rules, lessons)[0])


def literal_scores(example, weights):
    rows, features, x = (torch.from_numpy(column) for column in (example.rows, example.features, example.values))
    own, zeros = weights[features.long()], torch.zeros(len(example.candidates))
    pools = zeros.index_add(0, rows, own[:, 4].exp() * x[:, 2] * x[:, 3] * (features < len(PATHS)))
    return zeros.index_add(0, rows, (own[:, :4] * x).sum(1)) + weights[-1, 4] * pools.log1p()


@pytest.mark.parametrize("softmax", [True, False])
def test_the_gradient_is_that_of_the_cross_entropy(posed, softmax):
    rules, _, examples = posed
    for example in examples[:10]:
        weights, gradient = torch.tensor(rules.weights, requires_grad=True), np.zeros_like(rules.weights)
        scores = literal_scores(example, weights)
        total = (scores + torch.from_numpy(example.stands_for).log()).logsumexp(0)
        ((total if softmax else torch.nn.functional.softplus(scores).sum()) - scores[0]).backward()
        add_gradient(example, rules.weights, softmax, gradient)
        torch.testing.assert_close(torch.from_numpy(gradient), weights.grad, atol=1e-4, rtol=1e-3)


def test_training_scores_a_fact_as_answering_does(posed, world):
    rules, facts, examples = posed
    prior, terms, _ = score_pairs(rules, pairs_of(world.graph, facts, "mirror"))
    trained = [float(literal_scores(example, torch.from_numpy(rules.weights))[0]) for example in examples]
    assert prior + terms.sum(1) == pytest.approx(trained, abs=1e-4)


def test_the_wrong_answers_are_false_and_stand_for_all_that_are(posed, world):
    _, facts, examples = posed
    ratios = []
    for fact, example in zip(facts, examples, strict=True):
        wrong = torch.from_numpy(example.candidates[1:])
        assert len(wrong.unique()) == len(wrong)
        assert not world.graph.contains(torch.column_stack([fact[:2].expand(len(wrong), 2), wrong])).any()
        ratios.append(example.stands_for[1:].sum() / (len(world.entities) - int(world.graph.span(*fact[:2])[1])))
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)
