import hashlib
import json
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data.download import locate
from kgrl.data.hiding import choose_hiding
from kgrl.data.summary import summarise
from kgrl_plugins.datasets import benchmarks

# Entities, relations, distinct training facts, then the true and false facts of validation and of test.
PUBLISHED = {
    "fb15k-237": (14541, 237, 272115, 17535, None, 20466, None),
    "wn18rr": (40943, 11, 86835, 3034, None, 3134, None),
    "nell-995": (75492, 200, 149678, 543, None, 3992, None),
    "umls": (135, 46, 5216, 652, None, 661, None),
    "kinship": (104, 25, 8544, 1068, None, 1074, None),
    "countries-s1": (271, 2, 1110, 24, None, 24, None),
    "countries-s2": (271, 2, 1062, 24, None, 24, None),
    "countries-s3": (271, 2, 984, 24, None, 24, None),
    "codex-s": (2034, 42, 32888, 1827, 1827, 1828, 1828),
    "codex-m": (17050, 51, 185584, 10310, 10310, 10311, 10311),
    "r2d2-fb15k-237": (14541, 237, 272115, 17535, 16820, 20466, 19663),
    "r2d2-wn18rr": (40943, 11, 86835, 3034, 3034, 3134, 3134),
}


@pytest.fixture
def local_only(monkeypatch):
    """Reads benchmarks from $KGRL_DATA, checking them against our checksums, and never downloads."""

    def local(name, url, sha256):
        path = Path(os.environ.get("KGRL_DATA", "")) / name
        if not path.is_file():
            pytest.skip(f"$KGRL_DATA/{name} is absent")
        assert sha256 in (None, hashlib.sha256(path.read_bytes()).hexdigest())
        return path

    monkeypatch.setattr(benchmarks, "locate", local)


@pytest.mark.parametrize("name", benchmarks.BENCHMARKS)
def test_a_benchmark_has_its_published_size(local_only, name):
    summary = summarise(kgrl.load_data(name))
    train, valid, test = summary["splits"].values()
    counts = summary["entities"], summary["relations"], train["true"], *[*valid.values()][:2], *[*test.values()][:2]
    assert all(published in (None, count) for count, published in zip(counts, PUBLISHED[name], strict=True)), counts
    assert test["false"] > 0.75 * test["true"]  # UMLS is too dense for one each


@pytest.mark.parametrize(
    ("name", "entity", "label", "hide"),
    [
        ("r2d2-wn18rr", "14854262", "stool", "fact"),
        ("r2d2-fb15k-237", "/m/016ywr", "Jeremy Irons", "pair"),
        ("codex-s", "Q28513", "Austria-Hungary", "fact"),
    ],
)
def test_readable_names_and_hiding(local_only, name, entity, label, hide):
    data = kgrl.load_data(name)
    assert data.entities.labels[entity] == label
    assert choose_hiding(data) == hide


@pytest.mark.parametrize(
    ("name", "tasks", "facts", "tested"),
    [("nell-995", 12, 154213, (3992, 19931)), ("fb15k-237", 10, 310116, (4386, 39574))],
)
def test_deeppath_keeps_its_lists_and_its_answers_out_of_training(local_only, name, tasks, facts, tested):
    data = kgrl.load_data(f"deeppath-{name}")
    assert (len(data.tasks), data.graph_of(*data.splits).num_edges // 2) == (tasks, facts)
    assert (int(data.test.labels.sum()), int((~data.test.labels).sum())) == tested
    assert not data.graph.contains(torch.cat([data.valid.true, data.test.true])).any()
    assert not data.graph_of(*data.splits).contains(data.train.facts[~data.train.labels]).any()
    heads = [{(head, relation) for head, relation, _ in split.facts.tolist()} for split in (data.train, data.valid)]
    assert heads[0].isdisjoint(heads[1])


# AttnPath's table of mean selection and replacement rates, in percent.
DIFFICULTY = {
    "nell-995": {
        "concept:athletehomestadium": (32.4, 0.0),
        "concept:athleteplaysforteam": (42.5, 5.6),
        "concept:athleteplaysinleague": (34.9, 0.3),
        "concept:athleteplayssport": (60.9, 0),
        "concept:organizationheadquarteredincity": (42.6, 25.0),
        "concept:organizationhiredperson": (24.9, 18.2),
        "concept:personborninlocation": (34.7, 16.4),
        "concept:personleadsorganization": (32.6, 36.9),
        "concept:teamplayssport": (19.9, 0),
        "concept:worksfor": (45.6, 27.7),
    },
    "fb15k-237": {
        "/film/director/film": (7.5, 11.9),
        "/film/film/language": (3.7, 0.1),
        "/film/film/written_by": (2.6, 4.3),
        "/location/capital_of_administrative_division/capital_of."
        "/location/administrative_division_capital_relationship/administrative_division": (8.8, 16.1),
        "/music/artist/origin": (3.0, 1.5),
        "/organization/organization_founder/organizations_founded": (4.2, 1.3),
        "/people/person/nationality": (4.6, 0.1),
        "/people/person/place_of_birth": (3.7, 1.6),
        "/sports/sports_team/sport": (6.7, 0),
        "/tv/tv_program/languages": (5.3, 0.3),
    },
}


@pytest.mark.parametrize("name", DIFFICULTY)
def test_difficulty_gives_the_published_table(local_only, cli, name):
    rows = map(json.loads, cli("data", "difficulty", name, "--all-splits", "--json").out.splitlines())
    found = {row["relation"]: (100 * row["mean_selection_rate"], 100 * row["mean_replacement_rate"]) for row in rows}
    for relation, published in DIFFICULTY[name].items():
        assert found[relation] == pytest.approx(published, abs=0.051)


@pytest.mark.parametrize(
    ("name", "facts", "questions", "tested"),
    [
        ("metaqa-2hop", 133582, 14872, 14872),
        ("pq-2h", 1211, 1908, None),
        ("pq-3h", 2839, 5197, None),
        ("pql-2h", 4247, 1168, None),
        ("pql-3h", 5597, 946, None),
    ],
)
def test_a_question_benchmark_is_whole_and_tells_no_topic(local_only, name, facts, questions, tested):
    data = kgrl.load_data(name)
    train, valid, test = data.questions.train, data.questions.valid, data.questions.test
    assert len(data.graph.triples(torch.arange(data.graph.num_edges))) == 2 * facts
    if tested:
        assert (len(test), len(data.questions.paraphrased), "90% of dev" in data.questions.note) == (
            tested,
            tested,
            True,
        )
    assert len({each.text for each in (*train, *valid, *(() if tested else test))}) == questions
    assert {each.topic for each in train} == {-1}
    assert all(each.topic >= 0 and not each.unknown and "[" not in each.text for each in (*valid, *test))


def test_metaqa_trains_on_its_training_files_when_they_are_there(write, monkeypatch):
    folder = Path("MetaQA/1-hop/vanilla")
    folder.mkdir(parents=True)
    write("MetaQA/kb.txt", "".join(f"Film {n}|directed_by|Person {n}\n" for n in range(60)))
    for split, films in (("train", range(40)), ("dev", range(40, 50)), ("test", range(50, 60))):
        write(folder / f"qa_{split}.txt", "".join(f"who directed [Film {n}]\tPerson {n}\n" for n in films))
    monkeypatch.setenv("KGRL_DATA", ".")
    questions = kgrl.load_data("metaqa-1hop", labelled=0.05).questions
    assert (len(questions.train), len(questions.valid), len(questions.test), questions.note) == (40, 10, 10, "")
    assert sum(each.topic >= 0 for each in questions.train) == 2
    with pytest.raises(UserError, match="1-hop/ntm"):
        kgrl.load_data("metaqa-1hop", wording="ntm")


def test_world_states_facts_that_anyone_can_judge(world):
    true = [("Switzerland", "capital", "Bern"), ("Italy", "borders", "Switzerland"), ("Italy", "currency", "Euro")]
    facts = torch.tensor([world.number(*fact) for fact in [*true, ("Switzerland", "currency", "Euro")]])
    assert world.answer_graph.contains(facts).tolist() == [True, True, True, False]


@pytest.fixture
def server(write):
    folder = write("served/facts.txt", "served").parent
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        os.environ["no_proxy"] = "127.0.0.1"
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_a_file_comes_from_kgrl_data_then_the_cache_then_a_download(server, write):
    sha256 = hashlib.sha256(b"served").hexdigest()
    assert locate("set/facts.txt", f"{server}/facts.txt", sha256).read_text() == "served"
    assert locate("set/facts.txt", f"{server}/gone.txt", sha256).read_text() == "served"
    os.environ["KGRL_DATA"] = str(write("set/facts.txt", "local").parents[1])
    assert locate("set/facts.txt", f"{server}/gone.txt", sha256).read_text() == "local"


@pytest.mark.parametrize("file", ["facts.txt", "gone.txt"], ids=["wrong checksum", "not found"])
def test_a_failed_download_says_where_to_put_the_file_and_keeps_nothing(server, file):
    with pytest.raises(UserError, match=r"\$KGRL_DATA/set/facts.txt"):
        locate("set/facts.txt", f"{server}/{file}", "0" * 64)
    assert not Path(os.environ["KGRL_CACHE"], "set/facts.txt").exists()


@pytest.mark.parametrize(
    ("name", "sizes", "answered"),
    [
        ("commonsenseqa", (8500, 1221, 1241), True),
        ("commonsenseqa-official", (9741, 1221, 1140), False),
        ("openbookqa", (4957, 500, 500), True),
    ],
)
def test_multiple_choice_benchmarks_have_their_published_sizes(local_only, write, name, sizes, answered):
    choices = kgrl.load_data(name, conceptnet=str(write("small.tsv", "IsA\tcat\tanimal\n"))).choices
    assert (len(choices.valid), len(choices.test), choices.test[0].answer >= 0) == (*sizes[1:], answered)
    assert sizes[0] - 30 < len(choices.train) <= sizes[0]  # a few repeat a held-out question
