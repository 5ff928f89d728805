import json

import pytest

import kgrl
from cases import brief
from kgrl.evidence import UnansweredQuestion

NEW = [("Ruritania", "borders", "Austria"), ("Ruritania", "borders", "Germany"), ("Ruritania", "currency", "Euro")]


def rows_of(data):
    entities, relations = data.entities.ids, data.relations.ids
    return [(entities[h], relations[r], entities[t]) for h, r, t in data.answer_graph.facts.tolist()]


def table(rows):
    return "head\trelation\ttail\n" + "".join("\t".join(row) + "\n" for row in rows)


def answer(run, name):
    if name == "kagnet":
        return run.ask("what is the currency of Italy", ["Euro", "Yen"]).answers[0]
    return (
        run.ask("what is the currency of Italy").answers[0] if name == "vrn" else run.check("Italy", "currency", "Euro")
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("debate", {}),
        ("debate", {"model.game": "walks"}),
        ("attnpath", {}),
        ("vrn", {}),
        ("vrn", {"model.name_encoder": "bag", "model.reasoner": "mean"}),
        ("kagnet", {}),
    ],
)
def test_facts_that_have_nothing_to_do_with_an_answer_leave_it_alone(name, settings, world):
    """The new entities sort first, so every number changes."""
    run = kgrl.fit(brief(name), settings=settings)
    newer = kgrl.load(run.path, graph=[*rows_of(world), ("!a", "borders", "!b")])
    before, after = answer(run, name), answer(newer, name)
    if not settings.get("model.game"):  # a walk's noise depends on the fact's numbers
        assert [each.path for each in after.evidence] == [each.path for each in before.evidence]
    assert after.probability == pytest.approx(before.probability, abs=0.1 if settings else 1e-3)


def test_a_new_entity_is_judged_by_its_facts(trained, world, write, cli):
    file = write("newer.tsv", table([*rows_of(world), *NEW, ("Ruritania", "ruled_by", "Rudolf")]))
    assert cli("check", trained.path, "Ruritania", "continent", "Europe").status == 2
    europe, asia = (
        cli("check", trained.path, "Ruritania", "continent", each, "--graph", file, "--json")
        for each in ("Europe", "Asia")
    )
    assert "'ruled_by'" in europe.err
    europe, asia = json.loads(europe.out), json.loads(asia.out)
    assert (europe["verdict"], asia["verdict"]) == (True, False)
    assert europe["evidence"][0]["path"][0]["head"] == "Ruritania"


def test_a_new_entity_is_completed_asked_about_and_audited(world, write, cli):
    wrong = ("Ruritania", "continent", "Oceania")
    file = write("newer.tsv", table([*rows_of(world), *NEW]))
    rules = kgrl.fit(model="attnpath", max_batches=30).path
    found = json.loads(cli("complete", rules, "Ruritania", "continent", "?", "--graph", file, "--json").out)
    assert found["answers"][0]["answer"] == "Europe"
    doubts = kgrl.load(rules, graph=write("worse.tsv", table([wrong, *rows_of(world), *NEW]))).audit(
        relations=["continent"]
    )
    assert ("Ruritania", "worse.tsv", 2) in [(each.head, each.file, each.row) for each in doubts]

    reader, question = kgrl.fit(model="vrn", max_batches=100), "what is the currency of Ruritania"
    assert isinstance(reader.ask_many([question])[0], UnansweredQuestion)
    assert (
        json.loads(cli("ask", reader.path, question, "--graph", file, "--json").out)["answers"][0]["answer"] == "Euro"
    )


def test_what_has_gone_is_gone_and_what_was_avoided_still_is(world):
    run = kgrl.fit(max_batches=100, avoid=["France", "language"])
    newer = kgrl.load(run.path, graph=[row for row in rows_of(world) if "Austria" not in row])
    with pytest.raises(kgrl.UserError, match="Austria"):
        newer.check("Austria", "borders", "Italy")
    steps = [step for each in newer.check("Switzerland", "borders", "Italy").evidence for step in each.path[:-1]]
    assert steps
    assert not any(step.end[0] == "France" or step.relation == "language" for step in steps)


def test_mistakes_are_named(trained, world):
    with pytest.raises(kgrl.UserError, match="none of this graph's relations"):
        kgrl.load(trained.path, graph=[("a", "likes", "b")])
    with pytest.raises(kgrl.UserError, match=r"Cannot read absent\.csv"):
        kgrl.load(trained.path, graph="absent.csv")
    with pytest.raises(kgrl.UserError, match="run's own graph"):
        kgrl.load(trained.path, graph=rows_of(world)).test()
    with pytest.raises(kgrl.UserError, match="reads no graph"):
        kgrl.load(kgrl.fit(brief("embedding", max_batches=1)).path, graph=rows_of(world))


def test_reviews_false_rows_and_types_carry_over(world, write):
    rejected, approved = ("Italy", "currency", "Euro"), ("Italy", "borders", "Peru")
    reviews = write(
        "reviews.csv", "head,relation,tail,label\n" + ",".join(rejected) + ",0\n" + ",".join(approved) + ",1"
    )
    types = write("types.csv", "entity,type\nFrance,secret\nRuritania,secret")
    run = kgrl.fit(max_batches=2, labels=reviews, types=str(types), avoid="secret", test=False)
    false = ("Ruritania", "continent", "Europe")
    newer = kgrl.load(run.path, graph=[*((*row, 1) for row in [*rows_of(world), *NEW]), (*false, 0)])
    assert (newer.check(*rejected).known, newer.check(*approved).known) == (False, True)
    assert sorted(map(tuple, newer.data.scope.settled)) == sorted(
        newer.data.number(*x) for x in (rejected, approved, false)
    )
    assert newer.candidates(type="secret") == ["France", "Ruritania"]
    assert newer.data.answer_graph.closed[newer.data.entities.find("Ruritania")]
