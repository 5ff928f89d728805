"""Asking a trained run."""

import io
import json
from dataclasses import replace

import pytest
import torch

import kgrl
from kgrl import UserError

BERN = "which currency is used where Bern is the capital"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return kgrl.fit(model="vrn", out=tmp_path_factory.mktemp("vrn") / "run", max_batches=200, accelerator="cpu")


@pytest.mark.parametrize("name", ["Switzerland", "SWITZERLAND?!", "switzerland", "Swizterland", "[Switzerland]"])
def test_it_gives_the_whole_set_however_the_name_is_typed(run, name):
    reply = run.ask(f"Which languages are spoken in {name}")
    assert (reply.topic.entity, reply.note) == ("Switzerland", None)
    assert [each.answer for each in reply.answers if each.probability > 0.9] == ["French", "German", "Italian"]


@pytest.mark.parametrize("options", [{}, {"reasoner": "mean"}], ids=str)
def test_each_chain_is_made_of_facts_and_leads_from_the_topic_to_its_answer(options):
    run = kgrl.fit(model="vrn", max_batches=20, settings={"model": options})
    replies = run.ask_many(question.text for question in run.data.questions.valid[::4])
    chains = [(reply, each) for reply in replies for each in reply.answers]
    assert {len(answer.evidence[0].path) for _, answer in chains} >= {1, 2}
    for reply, answer in chains:
        here = reply.topic.entity
        for step in answer.evidence[0].path:
            assert run.data.answer_graph.contains(torch.tensor([run.data.number(step.head, step.relation, step.tail)]))
            assert here == (step.head if step.forward else step.tail)
            here = step.tail if step.forward else step.head
        assert here == answer.answer


def test_what_the_graph_cannot_say_is_not_guessed(run):
    with pytest.raises(UserError, match=r"no entity recognised\. The nearest names are 'Switzerland'"):
        run.ask("what is the capital of Svitserland")
    reply = run.ask("which countries border Iceland")
    assert (reply.topic.entity, "lacks the facts" in reply.note) == ("Iceland", True)
    assert all(each.probability < 0.3 for each in reply.answers)


@pytest.mark.parametrize("name", ["Peru Nuevo", "Upper Peru", "[peru nuevo]"])
def test_part_of_an_unknown_name_is_no_entity(run, name):
    with pytest.raises(UserError, match="no entity recognised"):
        run.ask(f"what is the capital of {name}")


def test_the_graph_tells_namesakes_apart_or_the_user_must(write):
    facts = [f"p{n}\tlives in\ttown{n % 5}" for n in (*range(30), 39, 40, 41)] + [f"p{n}\tgrade\t+" for n in range(42)]
    names = [f"p{n}\t{f'Person{n}' if n < 30 else 'Jo Smith' if n < 40 else 'Ann Lee'}" for n in range(42)]
    questions = [f"where does Person{n} live\ttown{n % 5}" for n in range(30)]
    files = {"data": facts, "names": names, "questions": questions}
    run = kgrl.fit(
        model="vrn", max_batches=60, **{key: write(f"{key}.tsv", "\n".join(rows)) for key, rows in files.items()}
    )
    assert run.ask("where does Jo Smith live").topic.entity == "p39"
    assert run.ask("where does [p41] live").answers[0].answer == "town1"
    assert run.ask("who has [+]").topic.entity == "+"
    with pytest.raises(UserError, match="p40, p41"):
        run.ask("where does Ann Lee live")


def test_a_model_that_is_still_training_answers_without_noise(run):
    model = kgrl.load(run.path).model.train()
    probabilities = [reply.answers[0].probability for reply in model.ask([BERN] * 50)]
    assert max(probabilities) - min(probabilities) < 1e-4 and model.training


def test_brackets_choose_between_two_names(run):
    for name in ("Peru", "Japan"):
        assert run.ask("what is the capital of Peru or Japan".replace(name, f"[{name}]")).topic.entity == name


def test_rows_keep_their_places_and_answers(run):
    replies = run.ask_many(["", "where is Lyon", BERN, "x " * 600, "where is Zzyzx"])
    assert [reply.query for reply in replies[:3]] == ["", "where is Lyon", BERN]
    assert [each.answer for each in replies[2].answers] == ["Swiss Franc"]
    assert replies[2].answers[0].probability == pytest.approx(run.ask(BERN).answers[0].probability, abs=1e-5)
    assert "empty" in replies[0].error and "1,000 characters" in replies[3].error and "no entity" in replies[4].error


def test_the_topics_of_held_out_questions_do_not_reach_the_model(run):
    opened = kgrl.load(run.path)
    questions = opened.model.questions
    opened.model.questions = replace(questions, test=[each._replace(topic=0) for each in questions.test])
    scores = opened.test(accelerator="cpu")
    assert scores["test/f1"] == run.metrics["test/f1"] > 0.95
    assert scores["test/recognised"] < 0.05 < 0.95 < run.metrics["test/recognised"]


def test_the_command_reads_an_argument_a_file_or_its_input(run, cli, write, monkeypatch):
    shown = cli("ask", run.path, BERN).out
    assert "About Bern" in shown and "Switzerland -currency-> Swiss Franc" in shown
    text = f"{BERN}\n\nwhere is Zzyzx\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode().replace(b"Zz", b"Z\xe9")), "utf-8"))
    for source in ([], ["--file", write("questions.txt", text)]):
        first, second = map(json.loads, cli("ask", run.path, "--json", *source).out.splitlines())
        assert (first["query"], first["answers"][0]["answer"]) == (BERN, "Swiss Franc")
        assert first["answers"][0]["evidence"][0]["path"][1]["relation"] == "currency"
        assert second["error"].startswith("no entity recognised")
    assert cli("ask", run.path, "where is Zzyzx").status == 2
    assert "generated" in cli("test", run.path).out


def test_a_users_files_train_and_answer_with_two_commands(cli, write):
    write("facts.csv", "head,relation,tail\n" + "".join(f"t{n},played by,[red]p{n % 7}\n" for n in range(30)))
    write("names.csv", "id,name\n" + "".join(f"t{n},Tune {n}\n" for n in range(30)))
    write("qa.csv", "question,answer\n" + "".join(f"Who plays Tune {n}?,[red]p{n % 7}\n" for n in range(25)))
    fit = "fit --model vrn --data facts.csv --names names.csv --questions qa.csv --out run --max-batches 30"
    assert cli(*fit.split()).status == 0
    assert "Tune 29 -played by-> [red]p1" in cli("ask", "run", "who plays tune 29\x1b").out
