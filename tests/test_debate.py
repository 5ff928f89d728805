import random
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from lightning.pytorch import Callback, Trainer

from kgrl.data.building import build_dataset
from kgrl.data.dataset import Split
from kgrl.data.module import FactBatch, FactDataModule
from kgrl.graph import Graph
from kgrl.graph.noise import fold, uniform
from kgrl.models.debate.agents import RandomWalker
from kgrl.models.debate.game import play
from kgrl.models.debate.module import Debate
from kgrl.runs.request import configure
from literal_debate import LiteralDebate

PAPER = configure("debate-r2d2-wn18rr-paper").model.options


def train(model, batches, *callbacks):
    trainer = Trainer(
        accelerator="cpu",
        max_steps=batches,
        limit_val_batches=0,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, FactDataModule(model.data))


def opinionated(data, options):
    """An untrained model whose policies are far from uniform, so that a mistake in them shows."""
    model = Debate(data, options)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, std=0.7 if name.endswith(("entities", "relations")) else 0.25)
    model.on_fit_start()
    return model


def training_batch(data, size):
    return FactBatch(*data.train.select(torch.randperm(len(data.train.facts))[:size]), torch.arange(size))


@pytest.mark.parametrize(
    "options",
    [PAPER | {"pooling": "sum", "returns": "debate", "rewards": {"judge": 1}}, {"pooling": "mean", "hide": "fact"}],
    ids=["paper", "default"],
)
def test_walks_losses_and_gradients_match_the_equations(world, options):
    model = opinionated(world, options | {"width": 6, "baseline": "running_mean"})
    rules, rollouts = model.options, 6
    baseline = model.baseline.mean.normal_().clone()
    facts = torch.cat([training_batch(world, 4).facts, world.valid.facts[-2:]])
    labels, keys = torch.arange(6) < 4, torch.arange(6)

    environment = model.environment(model.graph, facts[:, None])
    arguments, decisions = play([model.pro, model.con], environment, facts, keys, rollouts, rules)
    fast = model.judge_losses(facts, labels, arguments), model.agent_losses(facts, arguments, decisions)

    literal, noise = LiteralDebate(model), uniform(fold(keys, 0), rollouts, 2 * rules.rounds, rules.hops)
    debates = [
        literal.losses(fact, label, {tuple(fact)}, noise[query, rollout], baseline)
        for query, (fact, label) in enumerate(zip(facts.tolist(), labels, strict=True))
        for rollout in range(rollouts)
    ]
    walks, *slow = zip(*debates, strict=True)
    assert torch.stack(arguments, -1).flatten(0, 1).tolist() == list(walks)
    sides = list(model.judge.parameters()), [*model.pro.parameters(), *model.con.parameters()]
    for ours, theirs, parameters in zip(fast, slow, sides, strict=True):
        theirs = torch.stack(theirs).view(6, rollouts).mean(1)
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(loss.sum(), parameters) for loss in (ours, theirs)]
        assert all(gradient.any() and not gradient.is_sparse for gradient in gradients[0])
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_sides_take_turns_and_the_frozen_one_does_not_move(world):
    moved = []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, *_):
            self.before = deepcopy(dict(model.named_parameters()))

        def on_train_batch_end(self, trainer, model, *_):
            changed = (name for name, now in model.named_parameters() if not torch.equal(now, self.before[name]))
            moved.append((model.phase, {name.split(".")[0] for name in changed}))

    train(Debate(world, {"block": 2, "switch": 7}), 12, Watch())
    judge, agents = {"judge"}, {"pro", "con"}
    expected = [("warm-up", judge)] * 2 + [("agents", agents)] * 2 + [("judge", judge)] * 2 + [("agents", agents)]
    assert moved == expected + [("switched", judge)] * 5


def test_false_facts_swap_the_head_until_the_switch_and_the_tail_after_it(world):
    model, kept = Debate(world, {"block": 1, "switch": 2, "swap": "head"}), []
    add_negatives = model.add_negatives

    def watch(batch, swap):
        result = add_negatives(batch, swap)
        true, false = result[0].facts.chunk(2)
        kept.append((true == false).all(0).tolist())
        return result

    model.add_negatives = watch
    train(model, 3)
    assert kept == [[False, True, True]] * 2 + [[True, True, False]]


@pytest.mark.parametrize("hide", ["fact", "mirror", "pair"])
def test_no_training_walk_uses_the_asked_fact_in_either_direction(world, hide):
    model = opinionated(world, {"hide": hide, "hops": 3})
    batch, _, environment = model.add_negatives(training_batch(world, 300), "tail")
    arguments, _ = play([RandomWalker()] * 2, environment, batch.facts, batch.keys, 50, model.options)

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
    model = opinionated(world, {"hide": "fact"})
    for swap in ("head", "tail"):
        batch, weights, environment = model.add_negatives(training_batch(world, 200), swap)
        head = batch.facts[:, 0]
        actions = environment.actions(torch.arange(400), head, torch.zeros(400))
        assert weights.all()
        assert torch.equal(actions.rows.ptr.diff() - 1, model.graph.degrees[head] - 1)


def test_a_fact_with_no_false_counterpart_teaches_no_prior_while_heads_are_swapped():
    rows = [(f"a{n}", "is", "thing") for n in range(30)] + [(f"a{n}", "likes", f"a{n % 7}") for n in range(30)]
    data = build_dataset(rows)
    model, batch = opinionated(data, {}), FactBatch(*data.train, torch.arange(len(data.train.facts)))
    paired = (batch.facts[:, 1] == data.relations.find("likes")).tolist()
    assert model.add_negatives(batch, "head")[1].tolist() == paired * 2
    assert model.add_negatives(batch, "tail")[1].tolist() == [True] * len(paired) + paired


def test_a_fact_gets_the_same_score_with_or_without_itself_and_in_any_batch(world):
    model = opinionated(world, {"hide": "fact", "max_actions": 5})
    facts = world.train.facts[::100]
    with torch.no_grad():
        together = model.score(facts, world.graph)
        for fact, score in zip(facts, together, strict=True):
            rest = world.train.facts[(world.train.facts != fact).any(1)]
            alone = model.score(fact[None], Graph(rest, len(world.entities), len(world.relations)))
            assert float(alone) == pytest.approx(float(score), abs=1e-4)


def test_training_sees_no_validation_or_test_fact(world):
    weights = []
    for data in (world, replace(world, valid=world.test, test=Split(*(field[:2] for field in world.valid)))):
        torch.manual_seed(0)
        model = Debate(data, {"block": 2})
        train(model, 6)
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize(
    "options",
    [{}, PAPER | {"width": 16, "hops": 2, "rounds": 2, "rollouts": 8, "block": 20, "learning_rate": 0.005}],
    ids=["default", "paper"],
)
def test_a_planted_rule_is_learnt_and_argued(options):
    """A person speaks the language of the town where they live. Nothing else tells which language that is."""
    rng = random.Random(0)
    rows = [(f"town{n}", "official", f"language{n % 5}") for n in range(20)]
    speaks = []
    for n in range(600):
        town = rng.randrange(20)
        rows += [(f"person{n}", "lives_in", f"town{town}"), (f"person{n}", "visited", f"town{rng.randrange(20)}")]
        speaks.append((f"person{n}", "speaks", f"language{town % 5}"))
    data = build_dataset(rows + speaks[150:], speaks[:50], speaks[50:150])
    model = Debate(data, options)
    train(model, 400)

    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.validate(model, FactDataModule(data), verbose=False)
    metrics = trainer.test(model, FactDataModule(data), verbose=False)[0]
    assert metrics["test/accuracy"] > 0.9
    assert max(metrics["control/prior/roc_auc"], metrics["control/no_arguments/roc_auc"]) < 0.65
    argued = [
        any(evidence.path[0].relation == "lives_in" for evidence in verdict.evidence)
        for verdict in model.check(data.test.true, data.graph)
    ]
    assert sum(argued) > 90


def test_bf16_trains(world):
    model = Debate(world, {"block": 1})
    trainer = Trainer(accelerator="cpu", precision="bf16-mixed", max_steps=3, logger=False, enable_checkpointing=False)
    before = model.pro.entities.clone()
    trainer.fit(model, FactDataModule(world))
    assert model.pro.entities.isfinite().all()
    assert not torch.equal(before, model.pro.entities)
