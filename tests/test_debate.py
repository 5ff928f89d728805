import json
import math
import random
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, Trainer

import kgrl
from debating import PAPER, opinionated, train, training_batch
from kgrl.data.building import build_dataset
from kgrl.data.dataset import Split
from kgrl.data.module import FactDataModule
from kgrl.graph import Graph
from kgrl.graph.trees import JOINS, STAYS
from kgrl.metrics.verdicts import calibration_error
from kgrl.models.calibration import Scale
from kgrl.models.debate.module import Debate

each_game = pytest.mark.parametrize("game", ["routes", "walks"])


@each_game
def test_the_sides_take_turns_and_the_frozen_one_does_not_move(world, game):
    moved = []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, *_):
            self.before = deepcopy(dict(model.named_parameters()))

        def on_train_batch_end(self, trainer, model, *_):
            changed = (name for name, now in model.named_parameters() if not torch.equal(now, self.before[name]))
            moved.append((model.phase, {name.split(".")[1] for name in changed}))

    train(Debate(world, {"game": game, "block": 2, "judge_blocks": 2, "switch": 9}), 12, Watch())
    judge, agents = {"judge"}, {"pro", "con"}
    expected = [("warm-up", judge)] * 2 + [("agents", agents)] * 2 + [("judge", judge)] * 4 + [("agents", agents)]
    assert moved == expected + [("switched", judge)] * 3


@each_game
def test_a_fact_gets_the_same_score_with_or_without_itself_and_in_any_batch(world, game):
    model = opinionated(world, {"game": game, "hide": "fact", "max_actions": 5})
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
        any(step.relation == "lives_in" for evidence in verdict.evidence for step in evidence.path[:1])
        for verdict in model.check(data.test.true, data.graph)
    ]
    assert sum(argued) > 90


@each_game
def test_bf16_trains(world, game):
    model = Debate(world, {"game": game})
    trainer = Trainer(accelerator="cpu", precision="bf16-mixed", max_steps=3, logger=False, enable_checkpointing=False)
    before = next(model.game.pro.parameters()).clone()
    trainer.fit(model, FactDataModule(world))
    assert next(model.game.pro.parameters()).isfinite().all()
    assert not torch.equal(before, next(model.game.pro.parameters()))


def test_a_verdict_is_the_prior_plus_the_best_routes_of_each_agent(world):
    model = opinionated(world, {"rounds": 2, "width": 6, "hops": 3, "hide": "pair"})
    game, facts, unsupported = model.game, world.valid.facts[::6], 0
    for fact, score in zip(facts, model.score(facts, world.graph), strict=True):
        stage = model.stage(fact[None], world.graph)
        offers, opinion = game.play(stage).offers, game.judge(stage)
        joins, real = ((kinds.nonzero()[:, 0].tolist()) for kinds in (offers.kind == JOINS, offers.kind != STAYS))
        pro, con, weights = (each(offers).tolist() for each in (game.pro, game.con, game.judge.weigh))
        made = {*sorted(joins, key=lambda n: -pro[n])[:2], *sorted(real, key=lambda n: -con[n])[:2]}
        expected = opinion.prior.item() + (0 if joins else opinion.unsupported.item())
        for sign, discounts in zip((1, -1), game.judge.discounts.exp().tolist(), strict=True):
            side = sorted((weights[n] for n in made if sign * weights[n] > 0), key=abs, reverse=True)
            expected += sum(weight * discount for weight, discount in zip(side, discounts, strict=False))
        assert float(score) == pytest.approx(expected, abs=1e-4)
        unsupported += not joins
    assert 0 < unsupported < len(facts)


def test_each_agent_learns_to_choose_what_helps_its_side(trained, world):
    game, stage = trained.model.game, trained.model.stage(world.valid.facts, world.graph)
    with torch.no_grad():
        chosen, blind = (
            game.lesson(game.play(stage._replace(random=random))).scores.mean((0, 1)) for random in (False, True)
        )
    assert chosen[0] > blind[0] + 0.3
    assert chosen[1] < blind[1] - 0.3


def test_mixed_false_facts_are_false_and_of_each_kind(world):
    model, graph = opinionated(world, {}), world.graph
    pairs = model.add_negatives(training_batch(world, 1500), "mixed")
    (true, false), hidden = pairs.facts.chunk(2), pairs.hidden.chunk(2)[1][:, 1]
    assert pairs.weights.all()
    assert not graph.contains(false).any()
    heads, seen = (true[:, 0] != false[:, 0]), (hidden != true).any(1)
    strays = graph.span(false[:, 2], false[:, 1] + graph.num_relations)[1] == 0
    assert [float(each.float().mean()) for each in (heads, seen, strays)] == pytest.approx([0.15, 0.2, 0.07], abs=0.04)


def test_popular_tails_are_drawn_as_often_as_they_occur(world):
    facts = world.train.true[world.train.true[:, 1] == world.relations.find("currency")]
    drawn = opinionated(world, {}).negatives.popular_tail(facts.repeat(200, 1), torch.arange(200 * len(facts)))
    shares = (F.one_hot(each[:, 2], len(world.entities)).float().mean(0) for each in (facts, drawn))
    torch.testing.assert_close(*shares, atol=0.01, rtol=0)


def test_what_is_shown_is_distinct_and_real_and_adds_up(trained, world):
    verdicts = trained.model.check(world.test.facts, world.graph)
    for each in verdicts:
        total = each.prior + sum(one.weight for one in each.evidence) + each.remainder
        assert 1 / (1 + math.exp(-total)) == pytest.approx(each.probability)
        strengths = [abs(one.weight) for one in each.evidence]
        assert strengths == sorted(strengths, reverse=True)
        told = {tuple((step.start, step.relation, step.end) for step in one.path) for one in each.evidence}
        assert len(told) == len(each.evidence)
        for one in each.evidence:
            assert (one.side == "for") == (one.weight > 0)
            joins = bool(one.path) and (one.path[0].start[0], one.path[-1].end[0]) == (each.head, each.tail)
            assert joins == (one.note is None)
            assert all(world.graph.contains(torch.tensor(world.number(s.head, s.relation, s.tail))) for s in one.path)
    shown = sum(abs(one.weight) for each in verdicts for one in each.evidence)
    assert sum(abs(each.remainder) for each in verdicts) < shown / 4


def test_the_opponent_shows_the_other_value_and_that_nothing_was_found(trained, cli):
    fact = "Portugal", "capital", "Tokyo"
    out = cli("check", trained.path, *fact, "--html", "page.html").out
    assert "FALSE" in out
    for text in ("No supporting path was found", ", not Tokyo", "before any argument"):
        assert text in out
        assert text in Path("page.html").read_text().replace("<bdi>", "")
    assert "Portugal -capital-> Lisbon, not Tokyo" in cli("check", trained.path, *fact, "--csv").out


def test_the_false_share_moves_the_prior_alone(trained, cli):
    fact = "Switzerland", "borders", "Italy"
    even, rare = trained.check(*fact), json.loads(cli("check", trained.path, *fact, "--false-share", 0.1, "--json").out)
    assert (rare["prior"] - even.prior, rare["log_odds"] - even.log_odds) == pytest.approx([math.log(9)] * 2, abs=1e-4)
    assert (even.false_share, rare["false_share"]) == (0.5, 0.1)
    assert "if 10% of such facts are false" in cli("audit", trained.path, "--top", 1, "--false-share", 0.1).out
    assert "such as 0.05" in cli("check", trained.path, *fact, "--false-share", 5).err


@pytest.mark.parametrize("threshold", ["calibrated", "by_relation"])
def test_calibration_recovers_known_odds(threshold):
    relations, odds = torch.arange(20_000) % 2, 2 * torch.randn(20_000)
    labels, scores = torch.rand(20_000) < odds.sigmoid(), 3 * odds + 5 + 4 * relations * (threshold == "by_relation")
    scale = Scale(3, threshold)
    scale.fit(scores, labels, relations)
    assert (scale(scores, relations) - odds).abs().mean() < 0.1
    assert calibration_error(scale(scores, relations), labels) < 0.02 < 0.1 < calibration_error(scores, labels)


def test_random_agents_never_learn():
    run = kgrl.fit(max_batches=6, settings={"model.agents": "random"})
    before = run.check("Italy", "currency", "Euro")
    torch.nn.init.normal_(run.model.game.pro.head.weight)
    assert run.check("Italy", "currency", "Euro") == before
