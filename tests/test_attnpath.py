from dataclasses import replace

import pytest
import torch

import kgrl
import literal_attnpath as literal
from kgrl import UserError
from kgrl.data.building import build_dataset
from kgrl.data.module import FactBatch
from kgrl.extend.choices import EncoderChoice
from kgrl.extend.encoders import build_graph_encoder
from kgrl.graph.difficulty import Difficulty
from kgrl.models.attnpath import finder
from kgrl.models.attnpath.module import AttnPath
from kgrl.models.attnpath.walking import walk

PAPER = {
    "steps": 6,
    "next_entity": "uniform",
    "max_neighbours": None,
    "hide": "relation",
    "agents": "per_relation",
    "memory_layers": 2,
    "memory_width": 12,
    "hidden": [16, 16],
    "rewards": {"reach": 0.1, "efficiency": 0.8, "invalid": 1, "embedding": 1, "novelty": 0},
    "entropy": 0,
    "l2": 0.005,
    "dropout": 0,
    "action_dropout": 0,
}
QUICK = {"model.encoder.epochs": 2, "model.episodes": 2000, "trainer.accelerator": "cpu"}


def untrained(data, **options):
    torch.manual_seed(0)
    model = AttnPath(data, options, build_graph_encoder(EncoderChoice(name="transd", width=8), data))
    for policy in model.finder.policies:
        torch.nn.init.normal_(policy.head[-1].weight, std=0.5)
    model.prepare_walks()
    return model


def batch_of(data, size=60):
    facts = data.train.true[:: len(data.train.true) // size]
    return FactBatch(facts, torch.ones(len(facts), dtype=torch.bool), torch.arange(len(facts)) * 2)  # even: forwards


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.finder.policies.parameters()), allow_unused=True)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"move_likelihood": "all"},
        {"forced_step": False},
        {"memory_layers": 0},
        {"attention": False},
        {"agents": "shared", "hide": "fact"},
    ],
    ids=str,
)
def test_a_batch_has_the_walks_and_the_gradient_of_algorithm_1(world, change):
    model, batch = untrained(world, **PAPER | change), batch_of(world)
    finder, options, losses, found = model.finder, model.options, [], {}
    for fact, key in zip(batch.facts.tolist(), batch.keys, strict=True):
        head, relation, tail = fact
        visible = [
            f for f in world.train.true.tolist() if (f[1] != relation if model.hide == "relation" else f != fact)
        ]
        policy = finder.policies[finder.agent[relation]]
        edges = literal.edge_lists(visible, len(world.relations))
        actions = literal.episode(policy, finder.encoder, edges, fact, key, options)
        end, length = actions[-1][1] if actions else head, sum(action[3] for action in actions)
        if end == tail:
            reward, path = 0.1 + 0.8 / length, (relation, *literal.without_loops(head, actions))
            found[path] = found.get(path, 0) + 1
        else:
            reward = max(-1, float(finder.encoder.probability(torch.tensor([head, relation, end])).log()))
        squares = sum(
            p.square().sum()
            for name, p in policy.named_parameters()
            if p.dim() == 2 and "weight" in name and "asked" not in name
        )
        l2 = 0.005 * finder.factor[relation] * squares / 2
        losses.append(l2 - sum((reward if valid else -1) * log_prob for _, _, log_prob, valid in actions))

    loss, expected = model.training_step(batch, 0), torch.stack(losses).mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradients(model, loss), gradients(model, expected), atol=1e-5, rtol=1e-3)
    paths, sums = model.found.tally()
    assert found
    assert {tuple(path[path >= 0].tolist()): int(count) for path, count in zip(paths, sums[:, 0], strict=True)} == found


@pytest.mark.parametrize("rate", ["l2", "dropout", "action_dropout"])
def test_difficulty_changes_the_gradient_through_each_rate(world, rate):
    def gradient(**options):
        model = untrained(world, **{"l2": 0, "dropout": 0, "action_dropout": 0} | options)
        return torch.cat([part.flatten() for part in gradients(model, model.training_step(batch_of(world), 0))])

    assert not gradient(difficulty=True, **{rate: 0.3}).allclose(gradient(difficulty=False, **{rate: 0.3}))
    assert gradient(difficulty=True).equal(gradient(difficulty=False))


def test_rates_stay_below_one_and_difficulty_counts_training_facts_only(world, monkeypatch):
    model, rates = untrained(world, dropout=0.89, action_dropout=0.5), []

    def spy(policy, vectors, environment, walkers, options):
        rates.extend([walkers.dropout, walkers.action_dropout])
        return walk(policy, vectors, environment, walkers, options)

    monkeypatch.setattr(finder, "walk", spy)
    model.training_step(batch := batch_of(world), 0)
    factor = Difficulty.of(world.graph).factor[batch.facts[:, 1]].float()
    assert 0.89 * factor.max() > 1
    torch.testing.assert_close(rates, [(0.89 * factor).clamp(max=0.9), (0.5 * factor).clamp(max=0.9)])


def test_an_isolated_entity_ends_its_episode():
    ring = [(f"e{i}", "next", f"e{(i + 1) % 40}") for i in range(40)]
    lonely = [(f"a{i}", "only", f"b{i}") for i in range(5)]
    data = build_dataset([*ring[2:], *lonely], ring[:1], ring[1:2])
    facts = data.train.true[data.train.true[:, 1] == data.relations.numbers["only"]]
    model = untrained(data)
    loss = model.training_step(FactBatch(facts, torch.ones(5, dtype=torch.bool), torch.arange(5)), 0)
    assert loss.isfinite()
    assert model.training_figures() | {"batches": 0} == {"batches": 0, "steps": 0, "success_rate": 0, "paths": 0}


def test_the_agent_reaches_more_targets_than_a_random_walker():
    agent, walker = (
        kgrl.fit(model="attnpath", settings=QUICK | {"model.learning_rate": rate, "trainer.batch_size": 128}).metrics
        for rate in (0.004, 0)
    )
    assert agent["train/steps"] <= walker["train/steps"]
    assert agent["train/success_rate"] > 1.3 * walker["train/success_rate"]


def test_held_out_facts_change_no_rule_and_no_weight(world):
    def rulebook(data):
        model = untrained(data, hide="mirror")
        model.training_step(batch_of(data, 1000), 0)
        model.finalise()
        return model.rulebook.state_dict()

    few = world.valid.select(torch.arange(5))
    torch.testing.assert_close(rulebook(world), rulebook(replace(world, valid=few, test=few)))


def test_walking_held_out_facts_is_refused_where_it_would_show_the_answers():
    with pytest.raises(UserError, match="would show the answers"):
        kgrl.fit(model="attnpath", settings={"model.walk_held_out": True})
