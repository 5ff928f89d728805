"""Completing, checking and listing rules with a trained AttnPath."""

import json
import logging

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.graph import Graph
from kgrl_plugins.datasets.world import FILE

QUICK = {"model.encoder.epochs": 2, "model.episodes": 2000, "trainer.accelerator": "cpu"}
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


@pytest.mark.parametrize("steps", [3, 5])
def test_evidence_is_a_path_of_facts_between_the_two_ends_without_the_fact_itself(steps):
    run = kgrl.fit(model="attnpath", test=False, settings=QUICK | {"model.steps": steps})
    facts = [tuple(line.split("\t")) for line in FILE.read_text("utf-8").splitlines()[1::10]]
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


def test_a_rare_relation_is_named_and_skipped(run, caplog):
    with pytest.raises(UserError, match="No rules were learnt for 'twinned_with': it had fewer than 3"):
        run.complete("Bern", "twinned_with", "?")
    rows = run.check_many([("Bern", "twinned_with", "Rome"), ("Bern", "city_in", "Italy")])
    assert ["error" in row.to_json() for row in rows] == [True, False]
    with caplog.at_level(logging.WARNING):
        most = kgrl.fit(model="attnpath", max_batches=3, settings=QUICK | {"model.min_facts": 500})
    assert "fewer than 500 training facts: 'borders', 'capital'" in caplog.text
    assert most.metrics["test/accuracy"] < 0.3  # what it cannot answer counts as wrong
    assert not most.check("Tokyo", "city_in", "Europe").verdict


def test_a_query_that_no_rule_matches_says_so(run):
    completion = run.complete("Atlantis", "continent", "?")
    assert completion.note.startswith("No rule")
    assert not any(answer.evidence for answer in completion.answers)
    assert "has an answer already" in run.complete("Switzerland", "currency", "?").note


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
