"""One graph in every format, layout and Python object, and the limits on what is read."""

import bz2
import csv
import gzip
import json
import lzma
import random
import zipfile
from pathlib import Path

import networkx as nx
import openpyxl
import pandas as pd
import pytest
import torch

import kgrl
from kgrl import UserError
from kgrl.data import text
from kgrl.data.files import read_facts
from kgrl.data.question_files import read_question_texts
from kgrl.data.summary import summarise
from kgrl.runs.request import configure

TITLES = ["Object", "note", "Subject", "Relation"]


def save(name, facts, titles=TITLES):
    """With the columns in another order, and one more."""
    rows, path = [[tail, "x", head, relation] for head, relation, tail in facts], Path(name)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Read me first"])
        sheet = book.create_sheet()
        for row in (["Our facts"], [], titles, *rows):
            sheet.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        pd.DataFrame(rows, columns=titles).to_parquet(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(titles, row, strict=True))) + "\n" for row in rows))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows([titles, *rows])
    return path


def random_facts(seed, count=30):
    draw = random.Random(seed)
    names = ["00260881", "NA", "null", "War", "war", "1.0", "True", "1e5", "head"]
    names += ["x" + "".join(draw.choices("a0 ,;|\"'é東<\\", k=4)) + "y" for _ in range(6)]
    return sorted({(draw.choice(names), draw.choice("pq"), draw.choice(names)) for _ in range(count)})


def named(data):
    ids, relations = data.entities.ids, data.relations.ids
    return sorted((ids[h], relations[r], ids[t]) for split in data.splits.values() for h, r, t in split.true.tolist())


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("seed", range(4))
def test_any_names_survive_any_format_and_compression(write, suffix, seed):
    path = save(f"facts.{suffix}", facts := random_facts(seed))
    ending, module = [(".GZ", gzip), (".bz2", bz2), (".xz", lzma), (".zip", None)][seed]
    if module:
        write(path.name + ending, module.compress(path.read_bytes()))
    else:
        with zipfile.ZipFile(path.name + ending, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path)
    for file in (path, Path(path.name + ending)):
        assert [fact[:3] for fact in read_facts(file)] == facts


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx", "csv.gz", "ttl"])
@pytest.mark.parametrize("seed", range(8))
def test_a_mangled_file_is_read_or_refused_and_never_crashes(write, suffix, seed):
    plain = (
        b"@prefix : <http://e/> . :a :r :b , [ :p 1 ] ."
        if suffix == "ttl"
        else save(f"f.{suffix.split('.')[0]}", random_facts(0)).read_bytes()
    )
    content, draw = bytearray(gzip.compress(plain) if suffix.endswith("gz") else plain), random.Random(seed)
    at = draw.randrange(len(content))
    content[at : at + draw.choice([1, 20, 10**6])] = draw.randbytes(draw.randrange(4))
    try:
        assert all(
            head and relation and tail for head, relation, tail, _ in read_facts(write(f"bad.{suffix}", content))
        )
    except UserError as error:
        assert f"bad.{suffix}" in str(error)


def test_numbers_in_cells_read_as_they_are_shown():
    book = openpyxl.Workbook()
    book.active.append([260881, "weighs", 2.0])
    book.active["A1"].number_format = "00000000"
    book.save("f.xlsx")
    assert read_facts(Path("f.xlsx")) == [("00260881", "weighs", "2", True)]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_unknown_titles_are_never_a_fact(suffix):
    path = save(f"f.{suffix}", [("a", "r", "b")], ["disease", "note", "drug", "effect"])
    with pytest.raises(UserError, match=r"has the columns disease, note, drug, effect.*--columns"):
        read_facts(path)
    assert (
        read_facts(path, ["drug", "effect", "disease"]) == read_facts(path, ["3", "4", "1"]) == [("a", "r", "b", True)]
    )


def test_questions_come_in_the_same_formats():
    pd.DataFrame({"Who": ["me"], "Question": ["why, then"]}).to_excel("q.xlsx", index=False)
    assert read_question_texts(Path("q.xlsx")) == [((2, {"Who": "me"}), "why, then")]


def test_python_objects_give_the_files_graph_and_train():
    facts = random_facts(0, 120)
    keyed, attributed = nx.MultiDiGraph(), nx.MultiDiGraph()
    keyed.add_edges_from((head, tail, relation, {}) for head, relation, tail in facts)
    attributed.add_edges_from((head, tail, {"relation": relation}) for head, relation, tail in facts)
    clean, frames = (
        kgrl.load_data(save("f.csv", facts)),
        (pd.DataFrame(facts, columns=each) for each in (None, [*"hrt"])),
    )
    for data in (facts, keyed, attributed, *frames):
        torch.testing.assert_close((found := kgrl.load_data(data)).splits, clean.splits)
        assert named(found) == facts
    assert named(kgrl.load(kgrl.fit(model="embedding", data=iter(facts), max_batches=1).path).data) == facts
    for bad, message in ((nx.DiGraph([(1, 2)]), "no attribute called relation"), (["abc"], "line 1"), (3, "not a int")):
        with pytest.raises(UserError, match=message):
            kgrl.load_data(bad)


def test_rdf_has_labels_and_literals_that_end_paths(write):
    people = "".join(f':p{n} :knows :p{(n + 1) % 20} ; :city "Paris" , "Rome{n % 3}"@it .\n' for n in range(20))
    turtle = "@prefix : <http://e/> . @prefix s: <http://www.w3.org/2000/01/rdf-schema#> .\n" + people
    turtle += ':p1 s:label "Ada"@en , "Adele"@fr ; :city :Paris ; :owns [ :colour "red" ] .'
    data = kgrl.load_data(write("f.ttl", turtle))
    assert named(data) == named(kgrl.load_data("f.ttl"))
    assert [data.entities.ids[data.entities.find(name)] for name in ("Ada", "Paris")] == [
        "http://e/p1",
        "http://e/Paris",
    ]
    assert sorted(data.relations.labels.values()) == ["city", "colour", "knows", "owns"]
    assert {data.entities.label(n) for n in data.scope.closed} == {'"Paris"', '"Rome0"', '"Rome1"', '"Rome2"', '"red"'}
    triples = write("f.nt", '<http://e/a> <http://e/r> "1"^^<http://e/t> .\n')
    assert read_facts(triples) == [("http://e/a", "http://e/r", '"1"^^<http://e/t>', True)]


def test_folders_in_other_layouts_are_recognised(write):
    facts = [(f"/e/{n}", f"/r/{k}", f"/e/{(n + k) % 30}") for n in range(30) for k in (1, 2)]
    train, valid, test = facts[8:], facts[:8:2], facts[1:8:2]

    def lines(rows):
        return "".join("\t".join(map(str, row)) + "\n" for row in rows)

    write("ke/entity2id.txt", "30\n" + lines((f"/e/{n}", 29 - n) for n in range(30)))
    write("ke/relation2id.txt", "2\n/r/1\t0\n/r/2\t1\n")
    for name, rows in (("train", train), ("valid", valid), ("test", test)):
        numbered = (f"{29 - int(h[3:])} {29 - int(t[3:])} {int(r[3:]) - 1}\n" for h, r, t in rows)
        write(f"ke/{name}2id.txt", f"{len(rows)}\n" + "".join(numbered))
        write(f"walk/{name.replace('valid', 'dev')}.txt", lines(rows))
    write("walk/graph.txt", lines([*train, *((t, f"_{r}", h) for h, r, t in train)]))
    for folder in ("ke", "walk"):
        data = kgrl.load_data(folder)
        assert named(data) == sorted(facts) and len(data.test.true) == 4
    assert configure(data="ke").data.options["folder"] == "ke"

    write("dp/raw.kb", lines(facts))
    Path("dp/tasks").mkdir()
    for file, heads in (("train", range(20)), ("sort_test", range(20, 30))):
        pairs = (f"thing$e_{n},thing$e_{(n + k) % 30}: {sign}\n" for n in heads for k, sign in ((2, "+"), (5, "-")))
        write(f"dp/tasks/r@2/{file}.pairs", "".join(pairs))
    data = kgrl.load_data("dp")
    assert named(data) == sorted(facts) and data.tasks == (1,) and len(data.test.facts) == 20
    with pytest.raises(UserError, match=r"holds no train2id\.txt"):
        kgrl.load_data("openke")


def test_past_a_limit_it_refuses(write, monkeypatch):
    monkeypatch.setattr(text, "_SMALL", 2**20)
    with pytest.raises(UserError, match="line of over 1 MB"):
        read_facts(write("long.csv", "a,r," + "b" * 2**21))
    with pytest.raises(UserError, match="over 300 times its size"):
        read_facts(write("bomb.csv.gz", gzip.compress(b"a,r,b\n" * 2**20)))
    aliases = "a0: &a0 [0, 0]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
    for recipe, message in ((aliases, "over 100,000 values"), ("a: " + "[" * 5000 + "]" * 5000, "nested more than 20")):
        with pytest.raises(UserError, match=message):
            configure(write("recipe.yaml", recipe))


def test_the_summary_counts_repeats_and_leaks_and_a_fit_tells_of_them(write):
    pairs = [(f"a{n}", f"b{n}") for n in range(30)]
    write(
        "d/train.tsv", "".join(f"{a}\tup\t{b}\n" * 2 + f"{b}\tdown\t{a}\n" * (n >= 8) for n, (a, b) in enumerate(pairs))
    )
    write("d/valid.tsv", "b0\tdown\ta0\nb1\tdown\ta2\n")
    write("d/test.tsv", "b4\tdown\ta4\na5\tdown\tb5\nb6\tdown\tnew\nb7\tdown\ta8\n")
    summary = summarise(kgrl.load_data("d"))
    leaks = [summary["splits"]["test"][key] for key in ("with_unseen_entity", "mirrored_in_train", "linked_in_train")]
    assert (summary["duplicate_rows"], leaks) == (30, [1, 1, 2])
    assert "25% of the true test facts" in kgrl.fit(model="embedding", data="d", max_batches=1).note


def test_a_graph_of_leaves_can_be_split():
    data = kgrl.load_data([(f"person{n}", "lives_in", f"city{n % 3}") for n in range(8)])
    assert len(data.valid.true) == len(data.test.true) == 1
