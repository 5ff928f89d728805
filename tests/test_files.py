import csv
import io
import random

import pytest

import kgrl
from kgrl import UserError
from kgrl.data.files import read_facts, read_labels

FACTS = [("00260881", "is", "NA", True), ("São Tomé, city", "is", "null", True), ("War", "is", "war", True)]
CLEAN = "00260881\tis\tNA\nSão Tomé, city\tis\tnull\nWar\tis\twar\n"
COMMAS = '00260881,is,NA\n"São Tomé, city",is,null\nWar,is,war\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.tsv", CLEAN),
        ("crlf.txt", CLEAN.replace("\n", "\r\n")),
        ("old-mac.txt", CLEAN.replace("\n", "\r")),
        ("bom.tsv", "\ufeff" + CLEAN),
        ("spaces.tsv", CLEAN.replace("\t", " \t ").rstrip()),
        ("blank-rows.tsv", "\n" + CLEAN.replace("\n", "\t\n\t\t\n")),
        ("quoted.tsv", CLEAN.replace("São Tomé, city", '"São Tomé, city"')),
        ("from-the-web.tsv", CLEAN.replace("São ", "Sa\N{COMBINING TILDE}o\N{NO-BREAK SPACE}")),
        ("tabs.csv", CLEAN),
        ("commas.csv", COMMAS),
        ("commas.txt", COMMAS),
        ("pipes.txt", CLEAN.replace("\t", "|")),
        ("semicolons.csv", CLEAN.replace("\t", ";")),
        ("header.csv", "\ufeffHead, Relation, TAIL\n" + COMMAS),
        ("title.csv", "My facts,,\n\nsubject,predicate,object\n" + COMMAS),
        (
            "order.csv",
            'note,tail,head,relation\n,NA,00260881,is\nx,null,"São Tomé, city",is\n"a, 1\nb, 2",war,War,is\n',
        ),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_facts(write, name, content):
    assert read_facts(write(name, content)) == FACTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings_need_no_option(write, encoding):
    assert read_facts(write("facts.tsv", CLEAN.encode(encoding))) == FACTS


@pytest.mark.parametrize("encoding", ["utf-16-le", "shift_jis"])
def test_another_encoding_is_refused_until_it_is_named(write, encoding):
    path = write("facts.tsv", "東京\t、\tb\n".encode(encoding))
    with pytest.raises(UserError, match="--encoding"):
        read_facts(path)
    assert read_facts(path, encoding=encoding) == [("東京", "、", "b", True)]


def test_a_stray_quote_in_a_tsv_file_is_text(write):
    assert read_facts(write("f.tsv", '"Weird Al" Y\tplays\t12" single\n'))[0][::2] == ('"Weird Al" Y', '12" single')


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("seed", range(20))
def test_any_names_survive_a_csv_writer(write, seed, delimiter):
    rng = random.Random(seed)
    facts = [tuple("x" + "".join(rng.choices("a0 ,;\"'é=", k=4)) + "y" for _ in range(3)) for _ in range(8)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("head", "relation", "tail"), *facts])
    assert [fact[:3] for fact in read_facts(write("f.csv", text.getvalue()))] == facts


def test_labels(write):
    assert [fact[3] for fact in read_facts(write("f.tsv", "a\tr\tb\t1\nb\tr\ta\t0\na\tr\tc\t-1\n"))] == [1, 0, 0]
    assert [fact[3] for fact in read_facts(write("f.csv", "label,h,r,t\nTRUE,a,r,b\nno,b,r,a\n"))] == [1, 0]


def test_columns_are_chosen_by_name_or_position(write):
    named = write("named.csv", "disease,drug,effect\nflu,rest,treats\n")
    assert read_facts(named, ["Drug", "effect", "disease"]) == [("rest", "treats", "flu", True)]
    assert read_facts(write("bare.csv", "a,b,r,0.5\n"), ["1", "3", "2"]) == [("a", "r", "b", True)]
    with pytest.raises(UserError, match="looks like a header"):
        read_facts(write("titled.csv", "e1,e2,rel\na,b,r\n"), ["1", "3", "2"])
    with pytest.raises(UserError, match="Did you mean 'drug'"):
        read_facts(named, ["drugs", "effect", "disease"])


def test_choosing_columns_never_drops_labels_unasked(write):
    assert read_facts(write("named.csv", "h,r,t,label\na,r,b,0\n"), ["1", "2", "3"]) == [("a", "r", "b", False)]
    bare = write("bare.csv", "a,b,r,N\nb,c,r,Y\n")
    with pytest.raises(UserError, match="does the column '4' say"):
        read_facts(bare, ["1", "3", "2"])
    assert [read_facts(bare, ["1", "3", "2", label])[0][3] for label in ("4", "none")] == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("head,relation,tail\n", "a header and no rows"),
        ("a,r,b\n\nb,r\n", "line 3: the tail is missing"),
        ("a,r,b\nb,,c\n", "line 2: the relation is missing"),
        ("a r b\nb r c\n", "line 1: the relation is missing"),
        ("a,r,b\nb,r,c,d\n", "line 2: 4 cells, not 3"),
        ("a,r,b,1\nb,r,c\n", "line 2: the label is missing"),
        ("a,r,b,0.7\nb,r,c,1\n", "line 1: the label '0.7'"),
        ("a,r,b,1,x\n", "5 columns and no header"),
        ('a,r,b\nb,r,"c\nc,r,d\nd,r,e\n', "line 2: a quote opens here"),
        ("drug,effect,disease\na,r,b\nb,r,c\n", "line 1: .* looks like a header"),
        ("a,predicate,c\na,r,b\nb,r,c\n", "line 1: .* looks like a header"),
        (
            "head,relation,tail,correct\na,r,b,yes\nb,r,c,no\nc,r,d,\n",
            "does the column 'correct' say which facts are true",
        ),
        ("a,b,r\nb,c,r\nc,d,r\nd,a,r\na,c,r\n", "looks like head, tail, relation"),
        ("".join(f"drug{n},flu{n % 20},treats\n" for n in range(50)), "looks like head, tail, relation"),
        ("".join(f"treats,drug{n % 20},flu{n % 19}\n" for n in range(50)), "looks like relation, head, tail"),
        ("Drug,Relationship,Target,Source\na,r,b,PubMed\n", "is 'Source' the head"),
        ("a,r,b\nhead,relation,tail\nb,r,c\n", "line 2: this header has rows of data above it"),
        ("head,relation,tail,Tail\na,r,b,c\n", "'tail' and 'Tail' could each be the tail"),
        ("from,relation,to,source\na,r,b,wiki\n", "'from' and 'source' could each be the head"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(write, content, message):
    with pytest.raises(UserError, match=rf"facts\.csv.*{message}"):
        read_facts(write("facts.csv", content))


def test_names_files(write):
    assert read_labels(write("names.csv", "Name,ID\nBern,Q70\n")) == read_labels(write("n.tsv", "Q70\tBern\n"))
    with pytest.raises(UserError, match="line 2: 'Q70' is already called 'Bern'"):
        read_labels(write("n.tsv", "Q70\tBern\nQ70\tBerne\n"))


def test_a_folder_keeps_its_splits_and_its_false_facts(write):
    write("data/train.txt", "a\tr\tb\nb\tr\tc\nc\tr\td\n")
    write("data/dev.csv", "head,relation,tail,label\na,r,c,1\nd,r,b,0\n")
    write("data/test.tsv", "b\tr\td\n")
    folder = write("data/test_negatives.tsv", "d\tr\ta\n").parent
    data = kgrl.load_data(folder, names=str(write("names.tsv", "a\tAda\n")))
    assert [(split.facts.tolist(), split.labels.tolist()) for split in (data.valid, data.test)] == [
        ([[0, 0, 2], [3, 0, 1]], [True, False]),
        ([[1, 0, 3], [3, 0, 0]], [True, False]),
    ]
    assert data.answer_graph.num_edges == 6
    assert data.entities.label(0) == "Ada"

    write("data/valid.txt", "a\tr\td\n")
    with pytest.raises(UserError, match="name the same split"):
        kgrl.load_data(folder)
