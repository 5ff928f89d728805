"""Datasets of tasks, and both kinds of DeepPath recipe, on lists made from `world`."""

import random
from dataclasses import replace

import pytest
import torch

import kgrl
from kgrl.data.files import read_facts
from kgrl.data.module import FactBatch
from kgrl.data.tasks import build_tasks
from kgrl.extend import Plugin
from kgrl.extend.choices import EncoderChoice
from kgrl.extend.encoders import build_graph_encoder
from kgrl.models.attnpath.module import AttnPath
from kgrl_plugins.datasets.world import FILE

TASKS = ("borders", "capital")
SMALL = {
    "attnpath-deeppath-nell-995": {"episodes": 2000, "encoder": {"epochs": 1}},
    "attnpath-deeppath-nell-995-paper": {
        "episodes": 200,
        "steps": 8,
        "memory_width": 8,
        "hidden": [16],
        "encoder": {"width": 8, "epochs": 1},
        "reward_encoder": {"width": 20, "epochs": 1},
    },
}


def tasks(_=None):
    facts, rng, lists = read_facts(FILE), random.Random(0), ([], [])
    for task in TASKS:
        tails = [tail for _, relation, tail, _ in facts if relation == task]
        for head, relation, tail, _ in (fact for fact in facts if fact[1] == task):
            wrong = [other for other in rng.sample(tails, 6) if (head, task, other, True) not in facts]
            lists[rng.random() < 0.3].extend([(head, relation, tail, True), *((head, task, x, False) for x in wrong)])
    lists[0].append(next(row for row in lists[1] if row[3]))  # a test answer that training must lose
    return build_tasks(facts, *lists)


def test_no_held_out_fact_is_trained_on_and_none_is_lost(world):
    data = tasks()
    assert [data.relations.ids[task] for task in data.tasks] == list(TASKS)
    assert not data.graph.contains(torch.cat([data.valid.facts, data.test.facts])).any()
    assert data.graph_of(*data.splits).keys.equal(world.graph_of(*world.splits).keys)


@pytest.mark.parametrize("recipe", SMALL)
def test_a_recipe_ranks_the_lists_with_rules_that_leave_out_their_relation(register, recipe):
    register("datasets", Plugin("lists", "", tasks))
    run = kgrl.fit(recipe, data="lists", settings={"model": SMALL[recipe]})
    for metric in ("link_map", "fact_map"):
        assert run.metrics[f"test/{metric}"] > run.metrics[f"control/prior/{metric}"] + 0.1
    assert run.model.graph.contains(run.data.test.true.to(run.model.graph.keys.device)).any() == ("paper" in recipe)

    opened = kgrl.load(run.path)
    assert {rule.relation for rule in opened.rules()} == set(TASKS)
    assert all(rule.relation not in rule.rule for rule in opened.rules())
    assert opened.complete("?", "capital", "Rome").answers
    with pytest.raises(kgrl.UserError, match="not trained on"):
        opened.check("Italy", "currency", "Euro")


def test_walking_other_tasks_held_out_facts_never_shows_a_tasks_own():
    def scores(data):
        torch.manual_seed(0)
        options = {"hide": "relation", "walk_held_out": True}
        model = AttnPath(data, options, build_graph_encoder(EncoderChoice(name="transd"), data))
        model.prepare_walks()
        model.training_step(FactBatch(asked, torch.ones(len(asked), dtype=torch.bool), torch.arange(len(asked))), 0)
        model.finalise()
        return model.score(whole.test.facts[own], model.graph)

    whole = tasks()
    own = whole.test.facts[:, 1] == whole.tasks[0]
    asked = whole.train.true[whole.train.true[:, 1] == whole.tasks[0]].repeat(5, 1)
    assert scores(whole).equal(scores(replace(whole, test=whole.test.select(~own))))
    assert not scores(whole).equal(scores(replace(whole, test=whole.test.select(own))))
