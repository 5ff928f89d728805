"""`--relation`, `--types`, `--avoid` and `--labels`, and restricting the answers of `complete`."""

import json

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data.negatives import Negatives
from kgrl.graph.noise import key_of

QUICK = {"model.encoder.epochs": 1}


@pytest.fixture
def types(write, world):
    rows = {(t, "currency") for _, r, t in named(world, world.answer_graph.facts) if r == "currency"}
    rows |= {(h, "country|place") for h, r, _ in named(world, world.answer_graph.facts) if r == "continent"}
    rows |= {("Bern", "currency"), ("Bern", "place"), ("Atlantis", "place")}  # one that the relation never has
    return str(write("types.tsv", "Entity\tType\n" + "".join(f"{a}\t{b}\n" for a, b in rows)))


def named(data, facts):
    return [(data.entities.ids[h], data.relations.ids[r], data.entities.ids[t]) for h, r, t in facts.tolist()]


def passed_through(answers):
    return {step.end[0] for answer in answers for each in answer.evidence for step in each.path[:-1]}


@pytest.mark.parametrize("model", ["debate", "attnpath"])
def test_one_relation_is_trained_on_and_scored_while_all_are_walked(cli, world, model):
    result = cli("fit", "--model", model, "--relation", "continent", "--out", "run", "--max-batches", 30)
    run, continent = kgrl.load("run"), world.relations.find("continent")
    assert {*run.data.valid.facts[:, 1].tolist(), *run.data.test.facts[:, 1].tolist()} == {continent}
    assert f"Tested on {len(run.data.test.true)} true" in result.out and 20 < len(run.data.test.true) < 30
    assert run.data.graph.num_edges // 2 + len(run.data.valid.true) + len(run.data.test.true) == 2466
    assert (next(iter(run.model.data_module().stream)).facts[:, 1] == continent).all()
    assert {
        step.relation for each in run.check("Peru", "continent", "South America").evidence for step in each.path
    } - {"continent"}
    with pytest.raises(UserError, match="not trained on"):
        run.check("Peru", "borders", "Chile")


def test_false_facts_take_any_entity_of_the_right_type(types):
    data = kgrl.load_data("world", types=types)
    facts = data.train.true[data.train.true[:, 1] == data.relations.find("currency")].repeat(20, 1)
    false, _ = Negatives(data.graph).swap_tail(facts, key_of(torch.arange(len(facts))[:, None]))
    tails = set(false[:, 2].tolist())
    assert data.entities.find("Bern") in tails <= set(data.scope.types["currency"])
    assert not data.graph.contains(false).any()
    by_relation = kgrl.load_data("world", types="continent").scope.types
    assert data.entities.find("Peru") in by_relation["South America"]


def test_answers_can_be_of_one_type_or_from_a_list(cli, write, types):
    run = kgrl.fit(model="attnpath", types=types, relations=["currency"], settings=QUICK)

    chances = {each.answer: each.probability for each in run.complete("Italy", "currency", "?", top=9999).answers}

    def answers(*how):
        found = json.loads(cli("complete", run.path, "Italy", "currency", "?", "--json", "--top", 999, *how).out)
        assert all(each["probability"] == pytest.approx(chances[each["answer"]]) for each in found["answers"])
        return {each["answer"] for each in found["answers"]}

    assert answers("--type", "currency") == {*run.candidates(type="currency")} - {"Euro"} > {"Bern"}
    assert answers("--candidates", write("some.txt", "Bern\nPeru\nEuro\n")) == {"Bern", "Peru"}
    assert answers("--candidates", "some.txt", "--type", "country") == {"Peru"}
    assert "Did you mean 'currency'" in cli("complete", run.path, "Italy", "currency", "?", "--type", "curency").err
    with pytest.raises(UserError, match="line 2: Unknown entity 'Berne'"):
        run.candidates(file=write("some.txt", "Peru\nBerne\n"))


@pytest.mark.parametrize("model", ["debate", "attnpath", "vrn", "kagnet"])
def test_no_reason_passes_through_what_is_avoided(world, types, model):
    def reasons(**options):
        run = kgrl.load(kgrl.fit(model=model, max_batches=40, test=False, types=types, **options).path)
        if model in ("vrn", "kagnet"):
            asked = world.choices.valid if model == "kagnet" else [each.text for each in world.questions.valid]
            return [answer for reply in run.ask_many(asked) for answer in reply.answers]
        facts = [fact for fact in named(world, world.valid.facts) if fact[1] != "language"]
        return run.check_many(facts)

    def used(answers):
        relations = {step.relation for answer in answers for each in answer.evidence for step in each.path}
        return {"Euro", "Russia", "language"} & (passed_through(answers) | relations)

    assert used(reasons()) == {"Euro", "Russia", "language"}
    assert not used(avoiding := reasons(avoid=["type:currency", "Russia", "language"])) and passed_through(avoiding)


def test_what_is_avoided_plays_no_part_in_the_score_and_a_specific_path_beats_a_hub():
    """Colleagues share a small team, and everyone shares the firm."""
    facts = [(f"p{n}", "in", group) for n in range(90) for group in (f"team{n // 3}", "firm")]
    facts += [(f"p{n}", "helps", f"p{n // 3 * 3 + (n + 1) % 3}") for n in range(90)]
    options = {"model": "attnpath", "data": facts, "relations": ["helps"], "settings": QUICK | {"model.steps": 2}}
    verdict = kgrl.fit(**options).check("p0", "helps", "p2")
    assert "team0" in passed_through([verdict]) and "firm" not in passed_through([verdict])
    closed = kgrl.fit(**options, avoid=["firm"])
    reached = closed.model.rulebook.reached(
        closed.data.answer_graph, torch.tensor([closed.data.entities.find("p0"), 0])
    )
    assert {closed.data.entities.ids[n] for n in reached} == {"p1", "p2"}


def test_reviews_overrule_the_data(write):
    labels = write(
        "l.csv", "head,relation,tail,label\nItaly,currency,Euro,no\nPeru,borders,Japan,yes\nPeru,borders,Chile,\n"
    )
    earlier = write("e.csv", "head,relation,tail,label\nItaly,currency,Euro,yes\nItlay,currency,Euro,no\n")
    data = kgrl.load_data("world", labels=[earlier, write("none.csv", "head,relation,tail,label\n"), labels])
    facts = torch.tensor([data.number("Italy", "currency", "Euro"), data.number("Peru", "borders", "Japan")])
    assert data.answer_graph.contains(facts).tolist() == [False, True] and data.scope.settled == facts.tolist()
    for content, message in (
        ("h,r,t\na,b,c\n", "needs a column called label"),
        ("h,r,t,label\nPeru,borders,Chile,perhaps\n", "line 2"),
    ):
        with pytest.raises(UserError, match=message):
            kgrl.load_data("world", labels=str(write("l.csv", content)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relations": "border"}, "Did you mean 'borders'"),
        ({"avoid": "Rusia"}, "Did you mean 'Russia'"),
        ({"types": "continent", "relations": "continent"}, "a source of types"),
        ({"types": "kinds.csv"}, "a file or a relation"),
        ({"relations": "borders", "avoid": "borders"}, "both learnt and avoided"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UserError, match=message):
        kgrl.load_data("world", **options)
