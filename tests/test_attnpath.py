import json
import logging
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
from kgrl.graph import Graph
from kgrl.models.attnpath.finder import MAX_RATE
from kgrl.models.attnpath.module import AttnPath
from kgrl_plugins.datasets.world import FILE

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
    [{}, {"forced_step": False}, {"memory_layers": 0}, {"attention": False}, {"agents": "shared", "hide": "fact"}],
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


def test_rates_stay_below_one_and_difficulty_counts_training_facts_only(world):
    model = untrained(world, dropout=0.89, action_dropout=0.89)
    assert 0.89 * model.finder.factor.max() > 1 > MAX_RATE
    assert model.training_step(batch_of(world), 0).isfinite()
    assert untrained(replace(world, valid=world.test)).finder.factor.equal(model.finder.factor)


def test_an_isolated_entity_ends_its_episode():
    ring = [(f"e{i}", "next", f"e{(i + 1) % 40}") for i in range(40)]
    lonely = [(f"a{i}", "only", f"b{i}") for i in range(5)]
    data = build_dataset([*ring[2:], *lonely], ring[:1], ring[1:2])
    facts = data.train.true[data.train.true[:, 1] == data.relations.numbers["only"]]
    model = untrained(data)
    loss = model.training_step(FactBatch(facts, torch.ones(5, dtype=torch.bool), torch.arange(5)), 0)
    assert loss.isfinite()
    assert model.training_figures() | {"batches": 0} == {"batches": 0, "steps": 0, "success_rate": 0, "paths": 0}


def test_the_agent_beats_a_random_walker():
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

    torch.testing.assert_close(rulebook(world), rulebook(replace(world, valid=world.test, test=world.valid)))


def test_walking_held_out_facts_is_refused_where_it_would_show_the_answers():
    with pytest.raises(UserError, match="would show the answers"):
        kgrl.fit(model="attnpath", settings={"model.walk_held_out": True})


CUT = [("Switzerland", "continent", "Europe"), ("Italy", "borders", "Switzerland")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """On `world` without two facts, and with a relation that is too rare to learn and an entity that is cut off."""
    folder = tmp_path_factory.mktemp("cut")
    lines = [line for line in FILE.read_text("utf-8").splitlines() if tuple(line.split("\t")) not in CUT]
    lines += ["Bern\ttwinned_with\tSalzburg", "Atlantis\tcurrency\tOrichalcum"]
    (folder / "facts.tsv").write_text("\n".join(lines), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGRL_CACHE", str(folder / "cache"))
        return kgrl.fit(model="attnpath", data=folder / "facts.tsv", out=folder / "run", accelerator="cpu")


def as_facts(evidence):
    return [(step.head, step.relation, step.tail) for step in evidence.path]


def test_complete_restores_a_cut_fact_with_a_reason(run):
    best = run.complete("Switzerland", "continent", "?").answers[0]
    assert (best.answer, best.probability > 0.5) == ("Europe", True)
    reasons = [[step.relation for step in evidence.path] for evidence in best.evidence if evidence.side == "for"]
    assert ["borders", "continent"] in reasons

    completion = run.complete("?", "borders", "Switzerland", top=50)
    assert (completion.query.head, completion.answers[0].answer, completion.note) == ("?", "Italy", None)
    assert as_facts(completion.answers[0].evidence[0]) == [("Switzerland", "borders", "Italy")]
    assert "France" not in [answer.answer for answer in completion.answers]  # the graph has that one


def test_evidence_is_a_path_of_facts_between_the_two_ends_without_the_fact_itself(run):
    facts = [tuple(line.split("\t")) for line in FILE.read_text("utf-8").splitlines()[1::40]]
    verdicts = run.check_many(facts)
    assert sum(verdict.verdict for verdict in verdicts) > 0.7 * len(facts)
    for fact, verdict in zip(facts, verdicts, strict=True):
        for evidence in (evidence for evidence in verdict.evidence if evidence.rule):
            here = fact[0]
            for step in evidence.path:
                assert here == (step.head if step.forward else step.tail)
                here = step.tail if step.forward else step.head
            steps = torch.tensor([run.data.number(*step) for step in as_facts(evidence)])
            assert here == fact[2]
            assert run.data.answer_graph.contains(steps).all()
            assert fact not in as_facts(evidence)
    assert not run.check("Switzerland", "continent", "Asia").verdict


def test_a_second_value_of_a_single_valued_relation_is_false_and_the_first_is_shown(run):
    verdict = run.check("Switzerland", "currency", "Euro")
    assert (verdict.verdict, as_facts(verdict.evidence[-1])) == (False, [("Switzerland", "currency", "Swiss Franc")])
    assert all(evidence.rule for evidence in run.check("Switzerland", "borders", "Italy").evidence)


def test_rules_that_walk_a_symmetric_relation_either_way_are_listed_once(run):
    rules = [rule.rule.replace("<-borders-", "-borders->") for rule in run.rules("continent")]
    assert "X -borders-> A -continent-> Y" in rules
    assert len(rules) == len(set(rules))


def test_a_fact_is_judged_as_in_a_graph_without_it_alone_or_in_a_batch(run):
    data, model = run.data, run.model
    facts = data.train.true[::97]
    together = model.score(facts, data.graph)
    for fact, score in zip(facts, together, strict=True):
        rest = data.train.true[(data.train.true != fact).any(1)]
        alone = model.score(fact[None], Graph(rest, len(data.entities), len(data.relations)))
        assert float(alone) == pytest.approx(float(score), abs=1e-4)


def test_ranking_all_entities_agrees_with_scoring_each(run):
    graph, everyone = run.data.graph, torch.arange(len(run.data.entities))
    for query in graph.triples(torch.arange(0, graph.num_edges, 401))[:, :2]:
        found = run.model.rulebook.match(graph, torch.column_stack([query.expand(len(everyone), 2), everyone]), None)
        ranked = run.model.score_answers(query[None], graph)[0]
        torch.testing.assert_close(ranked, found.prior + found.terms.sum(1), atol=1e-4, rtol=1e-4)


def test_a_rule_has_the_support_and_confidence_that_counting_gives(run):
    data = run.data
    (rule,) = (rule for rule in run.rules("capital") if rule.rule == "X <-city_in- Y")
    facts = [
        (data.entities.ids[h], data.relations.ids[r], data.entities.ids[t]) for h, r, t in data.train.true.tolist()
    ]
    capitals = {(head, tail) for head, relation, tail in facts if relation == "capital"}
    predicted = {(tail, head) for head, relation, tail in facts if relation == "city_in" and tail in dict(capitals)}
    assert (rule.support, rule.facts) == (len(predicted & capitals), len(capitals))
    assert rule.confidence == pytest.approx(rule.support / len(predicted))
    assert (rule.example[0].tail, rule.example[0].head) in capitals


def test_every_rule_is_a_path_that_the_agent_found(run):
    found = {tuple(path) for path in run.model.found.tally().paths.tolist()}
    rules = [(r, *path) for r, chapter in run.model.rulebook.chapters.items() for path in chapter.paths.tolist()]
    assert len(rules) > 20
    assert found.issuperset(rules)


def test_a_rare_relation_is_named_and_skipped(run, write, caplog):
    with pytest.raises(UserError, match="No rules were learnt for 'twinned_with': it had fewer than 3"):
        run.complete("Bern", "twinned_with", "?")
    rows = run.check_many([("Bern", "twinned_with", "Rome"), ("Bern", "city_in", "Italy")])
    assert ["error" in row.to_json() for row in rows] == [True, False]
    with caplog.at_level(logging.WARNING):
        kgrl.fit(model="attnpath", data=run.config.data.name, max_batches=1, settings=QUICK)
    assert "fewer than 3 training facts: 'twinned_with'" in caplog.text


def test_a_query_that_no_rule_matches_says_so(run):
    completion = run.complete("Atlantis", "continent", "?")
    assert completion.note.startswith("No rule")
    assert not any(answer.evidence for answer in completion.answers)


def test_the_commands(run, cli, write):
    shown = cli("complete", run.path, "Switzerland", "continent", "?", "--top", 1).out
    assert "Europe" in shown
    assert "-continent-> Europe" in shown

    file = write(
        "queries.csv", "head,relation,tail\nSwitzerland,continent,?\nNarnia,continent,?\n,borders,Switzerland\n"
    )
    first, unknown, last = map(json.loads, cli("complete", run.path, "--file", file, "--json").out.splitlines())
    assert (first["query"]["tail"], first["answers"][0]["answer"], len(first["answers"])) == ("?", "Europe", 5)
    assert {"side", "weight", "path", "rule"} <= first["answers"][0]["evidence"][0].keys()
    assert ("Narnia" in unknown["error"], last["answers"][0]["answer"]) == (True, "Italy")

    assert "X <-city_in- Y" in cli("rules", run.path).out
    rules = [json.loads(line) for line in cli("rules", run.path, "continent", "--json", "--top", 2).out.splitlines()]
    assert [rule["relation"] for rule in rules] == ["continent"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("complete", "Italy", "borders", "France"), "Put '?'"),
        (("complete", "?", "borders", "?"), "Put '?'"),
        (("complete", "Italy", "borders"), "Give either"),
        (("complete", "Italy", "borders", "?", "--top", 0), "at least 1"),
        (("complete", "Italy", "borders", "?", "--checkpoint", "latest"), "has no rules"),
        (("rules", "border"), "Did you mean 'borders'"),
    ],
)
def test_mistakes_exit_with_2(run, cli, arguments, message):
    done = cli(arguments[0], run.path, *arguments[1:])
    assert (done.status, message in done.err) == (2, True)


def test_a_debate_says_that_it_has_no_rules_or_completions(trained, cli):
    assert "does not learn rules" in cli("rules", trained.path).err
    assert "does not complete facts" in cli("complete", trained.path, "Italy", "borders", "?").err
