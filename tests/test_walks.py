"""The paper's game and its false facts."""

import pytest
import torch

from debating import PAPER, opinionated, train, training_batch
from kgrl.data.building import build_dataset
from kgrl.data.module import FactBatch
from kgrl.graph.noise import fold, uniform
from kgrl.models.debate.game import Stage
from kgrl.models.debate.module import Debate
from literal_debate import LiteralDebate


@pytest.mark.parametrize(
    "options",
    [PAPER, PAPER | {"pooling": "mean", "returns": "argument", "rounds": 2, "hops": 2}],
    ids=["paper", "released"],
)
def test_walks_losses_and_gradients_match_the_equations(world, options):
    model = opinionated(world, options | {"width": 6, "rollouts": 6})
    rules, rollouts = model.options, 6
    baseline = model.baseline.mean.normal_().clone()
    facts = torch.cat([training_batch(world, 4).facts, world.valid.facts[-2:]])
    labels, keys = torch.arange(6) < 4, torch.arange(6)

    played = model.game.play(
        Stage(model.environment(model.graph, facts[:, None]), facts, keys, rules.hops, True, False)
    )
    arguments, game = played.arguments, model.game
    fast = model.judge_losses(game.verdicts(played), labels), model.agent_losses(facts, game.lesson(played))

    literal, noise = LiteralDebate(model), uniform(fold(keys, 0), rollouts, 2 * rules.rounds, rules.hops)
    debates = [
        literal.losses(fact, label, {tuple(fact)}, noise[query, rollout], baseline)
        for query, (fact, label) in enumerate(zip(facts.tolist(), labels, strict=True))
        for rollout in range(rollouts)
    ]
    walks, *slow = zip(*debates, strict=True)
    assert torch.stack(arguments, -1).flatten(0, 1).tolist() == list(walks)
    sides = list(game.judge.parameters()), [*game.pro.parameters(), *game.con.parameters()]
    for ours, theirs, parameters in zip(fast, slow, sides, strict=True):
        theirs = torch.stack(theirs).view(6, rollouts).mean(1)
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(loss.sum(), parameters) for loss in (ours, theirs)]
        assert all(gradient.any() and not gradient.is_sparse for gradient in gradients[0])
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_false_facts_swap_the_head_until_the_switch_and_the_tail_after_it(world):
    model, kept = Debate(world, {"block": 1, "switch": 2, "swap": "head"}), []
    add_negatives = model.add_negatives

    def watch(batch, swap):
        result = add_negatives(batch, swap)
        true, false = result.facts.chunk(2)
        kept.append((true == false).all(0).tolist())
        return result

    model.add_negatives = watch
    train(model, 3)
    assert kept == [[False, True, True]] * 2 + [[True, True, False]]


@pytest.mark.parametrize("hide", ["fact", "mirror", "pair"])
def test_no_training_walk_uses_the_asked_fact_in_either_direction(world, hide):
    model = opinionated(world, PAPER | {"hide": hide, "rollouts": 30})
    batch = model.add_negatives(training_batch(world, 300), "tail")
    stage = Stage(model.environment(model.graph, batch.hidden), batch.facts, batch.keys, 3, True, True)
    arguments = model.game.play(stage).arguments

    asked = batch.facts[:, None, None, None]
    sources = torch.cat([asked[..., 0].expand_as(arguments.entities)[..., :1], arguments.entities[..., :-1]], -1)
    steps, moving = torch.stack([sources, *arguments], -1), arguments.relations != model.graph.stay
    assert model.graph.contains(steps[moving]).all()
    stated = steps.where(steps[..., 1:2] < len(world.relations), model.graph.invert(steps))

    def used(facts, columns=slice(None)):
        return bool(((stated == facts)[..., columns].all(-1) & moving & (asked[..., 0] != asked[..., 2])).any())

    ends = slice(None, None, 2)
    assert not used(asked)
    assert used(asked.flip(-1)) == (hide == "fact")
    assert (used(asked, ends) or used(asked.flip(-1), ends)) == (hide != "pair")


def test_the_head_of_a_false_fact_also_misses_one_true_answer(world):
    """Otherwise the number of its edges would give the label away."""
    model = opinionated(world, PAPER)
    for swap in ("head", "tail"):
        batch = model.add_negatives(training_batch(world, 200), swap)
        weights, environment = batch.weights, model.environment(model.graph, batch.hidden)
        head = batch.facts[:, 0]
        actions = environment.actions(torch.arange(400), head, torch.zeros(400))
        assert weights.all()
        assert torch.equal(actions.rows.ptr.diff() - 1, model.graph.degrees[head] - 1)


def test_a_fact_with_no_false_counterpart_teaches_no_prior_while_heads_are_swapped():
    rows = [(f"a{n}", "is", "thing") for n in range(30)] + [(f"a{n}", "likes", f"a{n % 7}") for n in range(30)]
    data = build_dataset(rows)
    model, batch = opinionated(data, {}), FactBatch(*data.train, torch.arange(len(data.train.facts)))
    paired = (batch.facts[:, 1] == data.relations.find("likes")).tolist()
    assert model.add_negatives(batch, "head").weights.tolist() == paired * 2
    assert model.add_negatives(batch, "tail").weights.tolist() == [True] * len(paired) + paired
