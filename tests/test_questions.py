"""Question files, names in texts, and the metrics of answers."""

import json
import random
import string

import pytest
import torch
from rapidfuzz.distance import OSA

import kgrl
from kgrl import UserError
from kgrl.data.mentions import NameFinder
from kgrl.data.question_files import read_question_texts, read_questions
from kgrl.data.questions import Question
from kgrl.data.words import words
from kgrl.graph import Names
from kgrl.metrics.answers import score_answers

ENTITIES = Names(
    "entity", [*(f"Film {n}" for n in range(40)), "Paris, Texas", "007", "1999", "a|b", "q1"], {"q1": "Ann"}
)
ROWS = [(f"who made [Film {n}], and when", ["Ann", "1999"] if n % 2 else ["Paris, Texas", "007"]) for n in range(40)]


def lines(form, rows=ROWS):
    return "".join(form.format(text, "|".join(answers)) + "\n" for text, answers in rows)


def read(path):
    questions = read_questions(path, ENTITIES)
    return [[each[:4] for each in split] for split in (questions.train, questions.valid, questions.test)]


SAVED = {
    "shuffled.tsv": lines("{}\t{}", ROWS[::-1]),
    "excel.csv": "\ufeffMy questions\r\n\r\nID;Answer;Question\r\n" + lines("1; {1} ;{0}\r"),
    "quoted.csv": "question,answers\n" + lines('"{}","{}"'),
    "one-answer-a-row.tsv": lines("{}\t{}", [(text, [answer]) for text, answers in ROWS for answer in answers]),
    "bars.jsonl": lines('{{"question": "{}", "answer": "{}"}}'),
    "lists.jsonl": "\n".join(json.dumps({"Question": q, "answers": a}) for q, a in ROWS).replace('"1999"', "1999"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_questions(write, name):
    train, valid, test = clean = read(write("clean.tsv", lines("{}\t{}")))
    assert read(write(name, SAVED[name])) == clean
    assert (len(train), len(valid), len(test)) == (32, 4, 4)
    number = ENTITIES.numbers
    assert ("who made Film 1, and when", (number["1999"], number["q1"]), 0, number["Film 1"]) in train + valid + test


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "who\tAnn\nwhat\n", "line 2: the answer is missing"),
        ("a.tsv", "Ann\twho made Film 1\n", "line 1: 'who made Film 1' is not an entity"),
        ("a.csv", "who made Film 1,Ann\nwho, pray,Ann\n", "line 2: 3 cells"),
        ("a.tsv", "who\tAnn\nWho?\tAnn\nwhat\tAnn\n", "too few questions"),
        ("a.tsv", "x" * 1001 + "\tAnn\n", "1,000 characters at most"),
        ("a.jsonl", '{"question": "who", "answers": "Ann"}\n\n{"question": \n', "line 3: this is not a JSON object"),
        ("a.jsonl", '{"answers": "Ann"}', 'line 1: there is no "question"'),
        ("a.jsonl", '{"question": "who", "answers": [null]}', "line 1: the answers must be"),
        ("a.jsonl", '{"question": "\\ud800", "answers": "Ann"}', "line 1: this is not a JSON object"),
    ],
)
def test_a_bad_file_is_named_with_its_line(write, name, content, message):
    with pytest.raises(UserError, match=message):
        read(write(name, content))


def test_no_wording_is_in_two_splits(write):
    again = [(text.upper().replace("[FILM", "Film").replace("]", "") + "?", answers) for text, answers in ROWS]
    train, valid, test = (
        {" ".join(words(each[0])) for each in split} for split in read(write("a.tsv", lines("{}\t{}", ROWS + again)))
    )
    assert len(train) + len(valid) + len(test) == len(train | valid | test) == 40

    write("qa/train.tsv", lines("{}\t{}", ROWS))
    train, valid, test = read(write("qa/test.tsv", lines("{}\t{}", again[:10])).parent)
    assert (len(train), len(valid), len(test)) == (27, 3, 10)


def test_a_name_may_hold_a_bar_and_brackets_may_hold_no_name(write):
    found = [each for split in read(write("a.tsv", lines("{}\t{}") + "what [sic] is [Ann]\ta|b\n")) for each in split]
    assert ("what [sic] is Ann", (ENTITIES.numbers["a|b"],), 0, ENTITIES.numbers["q1"]) in found


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "who, pray; who\nwhat\n"),
        ("a.tsv", "who, pray; who\tAnn\nwhat\tAnn\n"),
        ("a.csv", 'id;question\n1;"who, pray; who"\n2;what\n'),
        ("a.txt", 'question,answer\n"who, pray; who",Ann\nwhat,Ann\n'),
        ("a.jsonl", '{"question": "who, pray; who"}\n{"query": "what"}'),
    ],
)
def test_questions_to_ask_need_no_answers(write, name, content):
    assert [text for _, text in read_question_texts(write(name, content))] == ["who, pray; who", "what"]


def test_a_comma_does_not_cut_a_question_short(write):
    with pytest.raises(UserError, match="2 columns and no header"):
        read_question_texts(write("a.csv", "in 2020, where did Ann live\n"))


def test_held_out_rows_of_one_question_are_merged_too(write):
    write("qa/train.tsv", lines("{}\t{}"))
    write("qa/valid.tsv", "who is Ann\t007\nwhen\t1999\n")
    _, valid, test = read(write("qa/test.tsv", "who is Ann\t007\nwho is [Ann]\t1999\n").parent)
    assert [each[0] for each in valid] == ["when"]
    assert test == [("who is Ann", (0, 1), 0, ENTITIES.numbers["q1"])]


@pytest.mark.parametrize(
    ("other", "meant"),
    [("Bo", "x"), ("y", "18"), ("Bo|y", "any of 18, x"), ("18", "any of 18, x"), ("Cy", "any of 19, z")],
)
def test_an_answer_that_is_an_id_and_a_label_follows_the_rest_of_its_file(write, other, meant):
    entities = Names("entity", ["18", "19", "x", "y", "z"], {"18": "Al", "x": "18", "y": "Bo", "z": "Cy", "19": "Cy"})
    path = write("a.tsv", f"one\t18\ntwo\t18\nthree\t18\nfour\t18\nfive\t{other}\n")
    if meant.startswith("any"):
        with pytest.raises(UserError, match=meant):
            read_questions(path, entities)
    else:
        assert (entities.numbers[meant],) in [each.answers for each in read_questions(path, entities).train]


def test_rows_of_no_use_are_counted_by_line(write, caplog):
    facts = write("facts.tsv", "".join(f"Stop {n}\tnext\tStop {n + 1}\n" for n in range(50)))
    good = "".join(f"what follows Stop {n}\tStop {n + 1}\n" for n in range(40))
    write("qa/train.tsv", "what ends Stop 1\tNowhere\nwhat ends Stop 2\tStop 50\nwhat is first\tStop 0\n" + good)
    write("qa/valid.tsv", "what follows Stop 41\tStop 42\n")
    write("qa/test.tsv", "what follows Stop 42\tStop 43\nwhat follows Stop 43\tNowhere\n")
    run = kgrl.fit(model="vrn", data=facts, questions="qa", max_batches=20)
    assert (
        "2 question(s) have an answer that is not in the graph: qa/test.tsv line 2; qa/train.tsv line 1." in caplog.text
    )
    assert "within 3 hops (model.hops) of an entity that they name: qa/train.tsv line 2." in caplog.text
    assert "name no entity of the graph: qa/train.tsv line 3." in caplog.text
    assert run.metrics["test/hits@1"] == 0.5  # the row that cannot be answered counts as wrong
    with pytest.raises(UserError, match="holds out questions"):
        kgrl.fit(data=facts, questions="qa")


NAMES = [
    "War",
    "war",
    "Star Wars",
    "Spider-Man",
    "C",
    "C++",
    "Bogotá",
    "tom_hanks",
    "Alien 3",
    "Goa (India)",
    "東京",
    "Chat",
    "서울",
    "केला",
]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("what is war", [("war", "war", "exact"), ("war", "War", "")]),
        ("STAR WARS?", [("STAR WARS", "Star Wars", "")]),
        ("spiderman, or Tom Hanks's", [("spiderman", "Spider-Man", ""), ("Tom Hanks", "tom_hanks", "")]),
        ("is C++ old", [("C++", "C++", "exact"), ("C", "C", "exact")]),
        ("bogota or goa", [("bogota", "Bogotá", ""), ("goa", "Goa (India)", "")]),
        ("東京はどこ", [("東京", "東京", "exact")]),
        ("what is Satr Wars", [("Satr Wars", "Star Wars", "typo")]),
        ("what is Star War", [("Star War", "Star Wars", "typo"), ("War", "War", "exact"), ("War", "war", "")]),
        ("서울은 어디", [("서울", "서울", "exact")]),
        ("केला या काली", [("केला", "केला", "exact")]),
        ("what is Alien 4", []),
        ("what software", []),
        ("", []),
    ],
)
def test_names_are_found_however_they_are_typed(text, found):
    names = Names("entity", NAMES)
    mentions = NameFinder(names, {"what", "is"}).find(text)
    assert [
        (text[m.start : m.end], names.ids[m.entity], "exact" * m.exact + "typo" * m.typo) for m in mentions
    ] == found


def test_the_typo_index_misses_nothing_that_a_scan_finds():
    chance = random.Random(0)
    spellings = ["".join(chance.choices(string.ascii_lowercase[:3], k=chance.randint(3, 8))) for _ in range(900)]
    names = Names("entity", spellings[:300])
    finder = NameFinder(names)
    for text in set(spellings) - set(names.ids):
        scanned = {name for name in names.ids if len(name) >= 4 and OSA.distance(text, name) == 1}
        assert {names.ids[mention.entity] for mention in finder.find(text)} == scanned


def test_ties_and_unknown_answers_never_help():
    questions = [
        Question("", answers, unknown, -1, "", 0, "") for answers, unknown in [((1,), 0), ((1, 2), 1), ((1,), 0)]
    ]
    row, entity = torch.tensor([0, 0, 0, 1, 1]), torch.tensor([1, 2, 3, 5, 2])
    scores = score_answers(questions, row, entity, torch.tensor([0.9, 0.9, 0.6, 0.6, 0.7]))
    torch.testing.assert_close(scores, torch.tensor([[0.5, 0.5], [1, 0.4], [0, 0]]))
