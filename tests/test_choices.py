"""Reading multiple-choice questions and ConceptNet, and finding concepts."""

import gzip
import json
import random

import pytest

import kgrl
from kgrl import UserError
from kgrl.data.choice_files import read_choice_rows
from kgrl.data.choices import MultipleChoice, build_choices
from kgrl.data.concepts import ConceptFinder
from kgrl.graph import Names
from kgrl_plugins.datasets.conceptnet import RELATIONS, read_assertions

TEXTS = ["red", "green", "blue"]
LABELLED = [{"label": label, "text": text} for label, text in zip("ABC", TEXTS, strict=True)]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "row",
    [
        {"question": {"stem": "Grass?", "choices": LABELLED}, "answerKey": "B"},
        {"question_stem": "Grass?", "choices": {"label": ["1", "2", "3"], "text": TEXTS}, "answerKey": "2"},
        {"question": "Grass?", "choices": dict(zip("xyz", TEXTS, strict=True)), "answer": "y"},
        {"question": " Grass? ", "choices": TEXTS, "answer": "Green "},
        {"Question": "Grass?", "options": TEXTS, "Answer": "b"},
    ],
)
def test_the_usual_shapes_give_one_question(write, row):
    file = write("q.jsonl", "\ufeff" + lines(row).replace("\n", "\r\n\r\n"))
    assert read_choice_rows(file) == [MultipleChoice("Grass?", tuple(TEXTS), 1)]


@pytest.mark.parametrize(
    ("choices", "answers", "places"),
    [
        (TEXTS, [0, 2], [0, 2]),
        (TEXTS, [1, 3], [0, 2]),
        ([1, 7, 2], [7, 2, 1], [1, 2, 0]),
        (["C", "A", "Go"], ["A", "Go"], [1, 2]),
        (TEXTS, [1, 2], "line 1: the answer could be a place from 0 or a place from 1"),
        (["B", "A"], ["A"], "line 1: the answer could be a choice's text or a letter"),
        (TEXTS, ["red", "pink"], "line 2: the answer is not one of the choices"),
        (TEXTS, ["red", "B"], "line 2: the answers above are each a choice's text"),
        (TEXTS, ["red", None], "line 2: the answer is missing"),
        (["red"], ["red"], "line 1: a question needs from 2"),
        (["red", " "], ["red"], "line 1: a choice is empty"),
        ("red, green", ["red"], "line 1: this is not a multiple-choice question"),
    ],
)
def test_a_file_has_one_way_of_giving_its_answers(write, choices, answers, places):
    file = write("q.jsonl", lines(*({"question": "Which?", "choices": choices, "answer": each} for each in answers)))
    if isinstance(places, str):
        with pytest.raises(UserError, match=places):
            read_choice_rows(file)
    else:
        assert [question.answer for question in read_choice_rows(file)] == places


def test_splits_ignore_the_order_of_rows_and_keep_repeats_together():
    rows = [MultipleChoice(f"question {n}", ("a", "b"), n % 2) for n in range(100)]
    rows += [MultipleChoice(f"Question {n}?", ("b", "a"), 1 - n % 2) for n in range(100)]
    rows += [MultipleChoice("Which is true?", (f"c{n}", "d"), 0) for n in range(100)]
    built = build_choices(rows)
    assert built == build_choices(random.Random(0).sample(rows, len(rows))) != build_choices(rows, seed=1)
    train, valid, test = (
        {q.text.strip("?").lower() for q in split} for split in (built.train, built.valid, built.test)
    )
    assert train & valid == train & test == valid & test == {"which is true"}


def test_a_folder_may_have_a_test_file_with_no_answers(write):
    rows = [{"question": f"q{n}", "choices": TEXTS[: 2 + n % 2], "answer": "red"} for n in range(30)]
    write("quiz/train.jsonl", lines(*rows))
    write("quiz/test.jsonl", lines({"question": "z", "choices": TEXTS}, {"question": "a", "choices": TEXTS}))
    data = kgrl.load_data("world", questions="quiz")
    assert [(q.text, q.answer) for q in data.choices.test] == [("z", -1), ("a", -1)] and len(data.choices.valid) == 3
    with pytest.raises(UserError, match='line 1: there is no "answer"'):
        kgrl.load_data("world", questions="quiz/test.jsonl")


def test_concepts_are_found_by_words_and_lemmas():
    names = Names(
        "entity",
        ["ride_bike", "riding_bike", "bike", "mouse", "the", "do_it", "fly", "Zürich", "ice", "vitamin A", "US", "Q1"],
        {"Q1": "Hyderabad (India)"},
    )
    finder = ConceptFinder(names)

    def found(text):
        return {names.ids[c.entity]: {mark for mark in c._fields[1:] if getattr(c, mark)} for c in finder.find(text)}

    assert found("Riding a bike") == {
        "riding_bike": {"literal", "whole"},
        "ride_bike": {"whole"},
        "bike": {"literal", "nested"},
    }
    assert found("The mice don't fly, do it in ZURICH") == {
        "mouse": set(),
        "fly": {"literal", "negated"},
        "Zürich": {"literal"},
    }
    assert [list(found(text)) for text in ("vitamin C for us", "is vitamin A in the US", "hyderabad", "q1")] == [
        [],
        ["vitamin A", "US"],
        ["Q1"],
        ["Q1"],
    ]
    assert [list(found(text)) for text in ("do it", "the", "", "?!", "nice")] == [["do_it"], ["the"], [], [], []]


def test_conceptnet_is_the_same_from_the_dump_and_from_the_subset(write):
    def assertion(relation, head, tail):
        return f'/a/[/r/{relation}/,{head}/,{tail}/]\t/r/{relation}\t{head}\t{tail}\t{{"weight": 1.0}}\n'

    dump = [
        ("HasA", "/c/en/car/n/wn/artifact", "/c/en/null"),
        ("Synonym", "/c/en/ice_cream", "/c/en/gelato/n"),
        ("Synonym", "/c/en/car", "/c/de/auto"),
        ("Synonym", "/c/en/car/n", "/c/en/car/v"),
        ("IsA", "/c/en/4", "/c/en/number"),
        ("dbpedia/genre", "/c/en/a", "/c/en/b"),
        ("ExternalURL", "/c/en/car", "http://example.org/c/en/car"),
    ]
    packed = write("dump.csv.gz", gzip.compress("".join(assertion(*row) for row in dump).encode()))
    subset = write("en.tsv", "HasA\tcar\tnull\t1.0\r\nSynonym\tice_cream\tgelato\t1.0\r\n\r\nFormOf\ta\tb\t1\r\n")
    facts = [("null", "partof", "car"), ("ice_cream", "relatedto", "gelato")]
    assert list(read_assertions(packed)) == list(read_assertions(subset)) == facts
    assert len({merged for merged, _ in RELATIONS.values()}) == 17
    for file, problem in (
        (write("cut.csv.gz", packed.read_bytes()[:-20]), "Cannot read"),
        (write("commas.csv", "IsA\ta\tb\nIsA,a,b\n"), "line 2"),
        (write("other.tsv", "a\tIsA\tb\n"), "no English fact"),
    ):
        with pytest.raises(UserError, match=problem):
            kgrl.load_data("conceptnet", conceptnet=str(file))
