"""KagNet's grounding, network, schedule and replies."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import kgrl
import literal_kagnet as literal
from kgrl import UserError
from kgrl.data.building import build_dataset
from kgrl.data.choices import MultipleChoice
from kgrl.extend.choices import EncoderChoice
from kgrl.extend.encoders import build_graph_encoder
from kgrl.metrics.answers import score_choices
from kgrl.models.kagnet import cues
from kgrl.models.kagnet.controls import shuffled_relations
from kgrl.models.kagnet.grounding import Grounder
from kgrl.models.kagnet.module import KagNet
from kgrl.models.kagnet.options import GroundingOptions

ODD = [MultipleChoice("zzyzx?", ("Peru", "?")), MultipleChoice("Peru or Chile", ("Peru", "zzyzx", "Euro, in Italy"))]
QUICK = {"graph_encoder": {"epochs": 1, "width": 8}, "encoder": {"width": 16}, "grounding": {"paths": 4}}


def transe(data):
    return build_graph_encoder(EncoderChoice.parse({"name": "transe", "width": 6}), data)


def ground(data, questions, encoder=None, **options):
    return Grounder(data, encoder or transe(data), GroundingOptions(**options)).ground(questions)


def quick(batches=12, **options):
    return kgrl.fit(model="kagnet", max_batches=batches, settings={"model": QUICK | options}, accelerator="cpu")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGRL_CACHE", str(folder := tmp_path_factory.mktemp("kagnet")))
        return kgrl.fit(model="kagnet", out=folder / "run", max_batches=150, accelerator="cpu")


@pytest.mark.parametrize(
    "ablation",
    [{}, {"gcn": []}, {"gcn": [5]}, {"relation_bases": 2}, {"path_attention": False}, {"pair_attention": False}],
    ids=str,
)
def test_the_network_matches_its_equations(world, ablation):
    options = {"cues": False, "grounding": {"unjoined": True, "paths": 5, "pair_paths": 3}} | ablation
    model = KagNet(world, options, transe(world)).eval()
    for parameter in model.network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    twice = MultipleChoice("what borders France and Spain", ("Italy", "Italy", "Japan"))
    schemas, concepts = model.grounder.ground([*world.choices.valid[:3], twice, *ODD]), model._concepts
    assert (schemas.path_ptr.diff() == 0).any() and (schemas.pair_ptr.diff() == 0).any() and len(schemas.links)
    s = torch.randn(len(schemas.pair_ptr) - 1, model.encoder.width)
    fast = model.network(schemas, model.graph, schemas.relations(model.graph.relation), concepts, s).scores
    slow = [
        literal.score(model.network, *literal.unpack(schemas, model.graph, n), concepts, s[n]) for n in range(len(s))
    ]
    torch.testing.assert_close(fast, slow := torch.stack(slow), atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(each.square().sum(), [*model.network.parameters()]) for each in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.fixture
def farm():
    facts = (
        "cow at barn; cow near barn; cow at field; cow eats hay; hay at barn; hay at field; field near barn; a b sea"
    )
    return build_dataset([tuple(fact.split()) for fact in facts.split("; ")], hold_out=False)


def routes(data, schemas):
    graph, names = data.answer_graph, data.entities.ids
    return [" ".join(names[n] for n in graph.target[edges[edges >= 0]]) for edges in schemas.edges]


def test_paths_are_pruned_by_the_product_of_cosine_scores(farm):
    asked, encoder, graph = [MultipleChoice("where are cows", ("barns", "the sea"))], transe(farm), farm.answer_graph
    e, r, plain = encoder.entity_vectors(), encoder.edge_vectors(), {"hub_penalty": 0, "pair_paths": 99}
    everything = ground(farm, asked, encoder, **plain)
    assert sorted(routes(farm, everything)) == [
        *("barn", "barn", "field barn", "field hay barn", "hay barn", "hay field barn")
    ]
    scores = []
    for edges in everything.edges:
        head, relation, tail = graph.triples(edges[edges >= 0]).T
        scores.append(((1 + torch.cosine_similarity(r[relation], e[tail] - e[head])) / 2).prod().item())
    assert scores == sorted(scores, reverse=True)
    for limit in ({"threshold": (scores[1] + scores[2]) / 2}, {"paths": 2}, {"pair_paths": 2}):
        assert torch.equal(ground(farm, asked, encoder, **plain | limit).edges, everything.edges[:2])
    assert routes(farm, ground(farm, asked, encoder, parallel=False, **plain)).count("barn") == 1
    assert routes(farm, ground(farm, asked, encoder, avoid=("hay", "near"), threshold=1)) == ["barn"]  # it is spared


def test_cues_compare_the_choices(farm):
    schemas = ground(farm, [MultipleChoice("not a cow", ("barn", "field", "hay", "sea"))], hops=1)
    graph = farm.answer_graph
    entities = torch.column_stack([schemas.pairs[schemas.by_pair.row, 0], graph.target[schemas.edges]])
    found = cues.find_cues(schemas, graph, entities, relations := schemas.relations(graph.relation))
    usual = {
        farm.relations.ids[r]: share for r, share in zip(relations[:, 0], found.paths[:, -1].tolist(), strict=True)
    }
    assert usual == {"at": 0.5, "near": 0.25, "eats": 0.25}
    assert found.pairs[:, -1].tolist() == [0.75] * 3 and schemas.marks[:, 0, 2].all()


def test_grounding_is_cached_by_content(world, monkeypatch):
    encoder, questions = transe(world), world.choices.valid[:9]
    first = Grounder(world, encoder, GroundingOptions()).ground_once(questions)
    (file,) = Path("cache/schemas").glob("*.pt")
    file.write_bytes(file.read_bytes()[:-50])
    torch.testing.assert_close(Grounder(world, encoder, GroundingOptions()).ground_once(questions), first)
    monkeypatch.setattr(Grounder, "ground", lambda *_: pytest.fail("grounded again"))
    torch.testing.assert_close(Grounder(world, encoder, GroundingOptions()).ground_once(list(questions)), first)
    for other in ((transe(world), {}, questions), (encoder, {"hops": 2}, questions), (encoder, {}, questions[1:])):
        with pytest.raises(pytest.fail.Exception):
            Grounder(world, other[0], GroundingOptions(**other[1])).ground_once(other[2])


def test_shuffled_relations_keep_their_counts_and_inverses(world):
    graph = world.answer_graph
    dealt, edges = shuffled_relations(graph)[:-1], torch.arange(graph.num_edges)
    assert torch.equal(dealt.bincount(), graph.relation[:-1].bincount())
    assert torch.equal(dealt[graph.find(graph.invert(graph.triples(edges)))], graph.inverse(dealt))
    assert (dealt != graph.relation[:-1]).float().mean() > 0.5


def test_the_no_graph_control_is_the_encoder_trained_with_no_graph():
    whole, alone = quick(), quick(graph="none")
    torch.testing.assert_close(whole.model.encoder.state_dict(), alone.model.encoder.state_dict(), atol=0, rtol=0)
    assert whole.metrics["control/no_graph/accuracy"] == alone.metrics["test/accuracy"] < whole.metrics["test/accuracy"]


def test_the_papers_stages_tune_the_encoder_and_then_the_network_on_its_cached_vectors():
    paper = {"statement": "joined", "tune": 0.125, "staged": True, "cues": False, "residual": False}
    start, tuned, end = (quick(batches, **paper).model for batches in (1, 6, 60))

    def same(a, b, part):
        return all(map(torch.equal, getattr(a, part).parameters(), getattr(b, part).parameters()))

    assert same(start, tuned, "network") and not same(start, tuned, "encoder")
    assert same(tuned, end, "encoder") and not same(tuned, end, "network")
    exam, rows = end.exam(end.choices.valid), torch.tensor([5, 2])
    torch.testing.assert_close(exam.encode(rows, frozen=True), exam.encode(rows, frozen=False))


def test_it_learns_which_relation_a_question_asks_for():
    """Both choices are neighbours of the thing, so only the statement can tell which path matters."""
    facts = [(f"thing{n}", r, f"item{(2 * n + k) % 37}") for n in range(400) for k, r in enumerate(("eats", "fears"))]
    rows = [
        {"question": f"thing{n} {relation} what", "choices": [f"item{(2 * n + k) % 37}" for k in (0, 1)], "answer": k}
        for n in range(400)
        for k, relation in enumerate(("eats", "fears"))
    ]
    Path("facts.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
    Path("quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = {"model": QUICK | {"grounding": {"hops": 1}}}
    found = kgrl.fit(model="kagnet", data="facts.tsv", questions="quiz.jsonl", max_batches=200, settings=settings)
    assert found.metrics["test/accuracy"] > 0.95
    assert all(value < 0.75 for key, value in found.metrics.items() if key.startswith("control/"))


def test_ties_count_as_a_share_and_a_repeated_right_choice_as_right():
    questions = [MultipleChoice("q", ("a", "b", "c"), 1), MultipleChoice("q", ("a", "a"), 0)]
    scores = torch.tensor([[0.0, 1, 0], [1, 1, 0], [0, 0, 1], [0, 0, 1], [1, 0, 0]])
    assert score_choices(questions, scores).tolist() == [[1, 0.5, 0], [1, 1, 1]]


def test_a_new_question_gets_paths_of_facts_between_its_pairs(run):
    decision = run.ask("Tell me: what do they pay with in BERN?", ["yen", "Swiss francs", "zzyzx"])
    assert (decision.answers[0].answer, decision.answers[0].place) == ("Swiss francs", 1)
    assert sum(each.probability for each in decision.answers) == pytest.approx(1)
    for choice in decision.answers:
        assert (choice.note is None) == bool(choice.evidence) == bool(choice.pairs)
        for evidence in choice.evidence:
            here = "Bern"
            for step in evidence.path:
                assert run.data.answer_graph.contains(
                    torch.tensor([run.data.number(step.head, step.relation, step.tail)])
                )
                assert here == (step.head if step.forward else step.tail)
                here = step.tail if step.forward else step.head
            assert ("Bern", here) in [(pair.question, pair.choice) for pair in choice.pairs]
    assert decision.answers[0].evidence and "no evidence" in {c.answer: c.note for c in decision.answers}["zzyzx"]


def test_a_reply_depends_neither_on_its_batch_nor_on_the_order_of_choices(run):
    questions = [*ODD, *run.data.choices.valid[:5]]
    for question, together in zip(questions, run.ask_many(questions), strict=True):
        alone = run.ask(question.text, question.choices[::-1])
        chances = ({each.answer: each.probability for each in reply.answers} for reply in (alone, together))
        assert next(chances) == pytest.approx(next(chances), abs=1e-4)


def test_the_top_path_matters_more_than_the_last(run):
    model, rows = run.model, torch.arange(len(run.data.choices.valid))
    exam = model.exam(run.data.choices.valid)
    schemas, statements = exam.schemas, model.statement(*exam.encode(rows, frozen=True))
    scores, weighed = model.weigh(schemas, statements)
    weights, choice = weighed.pairs[schemas.by_pair.row] * weighed.paths, schemas.by_choice.row[schemas.by_pair.row]
    top, last = (kgrl.graph.segments.ranks(sign * weights, choice) == 0 for sign in (1, -1))
    moved = [(model.weigh(schemas.without(paths), statements)[0] - scores).abs().mean() for paths in (top, last)]
    assert moved[0] > 1.2 * moved[1]


def test_the_commands(run, cli, write):
    shown = cli("ask", run.path, "what borders [red]Peru\x1b", "--choice", "Chile", "--choice", "zzyzx").out
    assert all(part in shown for part in ("[red]Peru\\x1b", "Peru ~ Chile", "borders-", "no evidence"))
    rows = [{"id": f"q{n}", "question": q.text, "choices": q.choices} for n, q in enumerate(run.data.choices.test[:4])]
    file = write("new.jsonl", "\n".join(map(json.dumps, rows)))
    predicted = [json.loads(line) for line in cli("test", run.path, "--data", file, "--json").out.splitlines()]
    assert [each["id"] for each in predicted] == ["q0", "q1", "q2", "q3"]

    answered = [
        row | {"answer": reply["answers"][n // 3]["answer"]}
        for n, (row, reply) in enumerate(zip(rows, predicted, strict=True))
    ]
    write("new.jsonl", "\n".join(map(json.dumps, answered)))
    assert json.loads(cli("test", run.path, "--data", file, "--json").out)["test/accuracy"] == 0.75
    assert run.test("world") == run.test()

    write("new.jsonl", "\n".join(map(json.dumps, [rows[0] | {"choices": ["one"]}, rows[1]])))
    first, second = map(json.loads, cli("ask", run.path, "--file", file, "--json").out.splitlines())
    assert "from 2 to 100 choices" in first["error"] and second["id"] == "q1"
    for arguments in (["what borders Peru"], []):
        result = cli("ask", run.path, *arguments)
        assert result.status == 2 and "--choice" in result.err


def test_a_test_split_with_no_answers_gets_predictions(world, register, cli):
    unanswered = [question._replace(answer=-1) for question in world.choices.test[:3]]
    data = replace(world, choices=replace(world.choices, test=unanswered))
    register("datasets", kgrl.extend.Plugin("hidden", "", lambda _: data))
    run = kgrl.fit(model="kagnet", data="hidden", max_batches=2, settings={"model": QUICK})
    assert "test/accuracy" not in run.metrics and len(cli("test", run.path, "--json").out.splitlines()) == 3


def test_mistakes_are_named(world, trained):
    with pytest.raises(UserError, match=r"Did you mean 'borders'"):
        KagNet(world, {"grounding": {"avoid": ["border"]}}, transe(world))
    with pytest.raises(UserError, match="multiple-choice questions, and the data has none"):
        KagNet(replace(world, choices=None), {}, transe(world))
    with pytest.raises(UserError, match="does not take other test data"):
        trained.test("world")
