"""A curator's job, and what comes out of it: CSV and pages."""

import csv
import html
import io
import json
import os
import random
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import kgrl
from cases import MODELS, brief
from kgrl import UserError
from kgrl.evidence import Answers
from kgrl.evidence.sheets import to_csv
from kgrl_plugins.datasets.world import FILE

NASTY = {"Switzerland": "<script>alert(1)</script>", "Italy": "=SUM(1)", "France": "[red]\x1b[31m" + "Long_name" * 9}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A spreadsheet of `world` with 100 rows lost and 40 wrong, and a run on it."""
    folder, draw = tmp_path_factory.mktemp("audit"), random.Random(0)
    true = [tuple(NASTY.get(cell, cell) for cell in line.split("\t")) for line in FILE.read_text("utf-8").splitlines()]
    true = [fact for fact in true if fact[0] != "head"]
    facts, wrong = draw.sample(true, len(true))[100:], {}
    for place, (head, relation, tail) in enumerate(facts[:40]):
        others = [t for _, r, t in true if r == relation and t not in (head, tail)]
        facts[place] = head, relation, draw.choice(others)
        wrong[facts[place]] = tail
    with (folder / "facts.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["My facts"], ["Head", "Relation", "Tail", "Note"], *([*f, f"-x{n + 3}"] for n, f in enumerate(facts))]
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGRL_CACHE", str(folder / "cache"))
        run = kgrl.fit(model="attnpath", data=folder / "facts.csv", out=folder / "run", accelerator="cpu")
    (folder / "facts.csv").unlink()
    return run, facts, wrong, set(true)


def fact(verdict):
    return verdict.head, verdict.relation, verdict.tail


def rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_wrong_rows_come_first_with_their_places_and_likelier_values(job):
    run, facts, wrong, _ = job
    suspects = kgrl.load(run.path).audit(top=40)
    assert sum(fact(each) in wrong for each in suspects) >= 10  # chance gives 0.7
    assert all(facts[each.row - 3] == fact(each) and each.file == "facts.csv" for each in suspects)
    assert [each.probability for each in suspects] == sorted(each.probability for each in suspects)
    mended = [each.likelier.answer == wrong[fact(each)] for each in suspects if each.likelier and fact(each) in wrong]
    assert len(mended) >= 3 and sum(mended) > len(mended) / 2
    assert {each.relation for each in run.audit(relations=["capital"])} == {"capital"}


def test_having_been_trained_on_does_not_protect_a_fact(job):
    run = job[0]
    doubt = {fact(each): place for place, each in enumerate(run.audit(top=10**6, relations=["borders", "language"]))}
    ids, relations, means = run.data.entities.ids, run.data.relations.ids, []
    for facts in (run.data.train.true, torch.cat([run.data.valid.true, run.data.test.true])):
        places = [doubt[key] for h, r, t in facts.tolist() if (key := (ids[h], relations[r], ids[t])) in doubt]
        means.append(sum(places) / len(places) / len(doubt))
    assert abs(means[0] - means[1]) < 0.08


def test_lost_rows_are_found(job):
    run, facts, _, true = job
    found = run.audit(missing=True, top=30)
    assert len(found) == 30 and not set(map(fact, found)) & set(facts)
    assert sum(fact(each) in true for each in found) >= 24 and all(each.evidence for each in found)


@pytest.mark.parametrize("mode", [[], ["--missing"]], ids=["wrong", "missing"])
def test_reviewed_rows_go_back_and_are_not_shown_again(job, cli, mode):
    run = job[0]
    exported = rows(cli("audit", run.path, "--csv", "--top", 60, *mode).out)
    assert mode or all(row["Note"] == f"'-x{row['row']}" for row in exported)
    reviewed = exported[:3] + [row for row in exported[3:] if "'=SUM(1)" in (row["head"], row["tail"])]
    for row, label in zip(reviewed, ["TRUE", "no"] * 30, strict=False):
        row["label"] = label
    with Path("review.csv").open("w", encoding="utf-16", newline="") as file:
        (writer := csv.DictWriter(file, exported[0], delimiter="\t")).writeheader()
        writer.writerows(exported)
    later = rows(cli("audit", run.path, "--csv", "--top", 60, "--labels", "review.csv", *mode).out)
    done, shown = ({(row["head"], row["relation"], row["tail"]) for row in each} for each in (reviewed, later))
    assert not done & shown and len(shown) > 40


def test_an_export_carries_the_inputs_rows_and_keeps_text_as_text(job, cli, write):
    run = job[0]
    file = write(
        "in.csv",
        "Asked\nwho,head,relation,tail,probability\n@me,=SUM(1),currency,Euro,high\n\nyou,Atlantis,borders,Peru,\n",
    )
    first, second = rows(cli("check", run.path, "--file", file, "--csv").out)
    assert [first[key] for key in ("row", "who", "head", "your probability")] == ["3", "'@me", "'=SUM(1)", "high"]
    assert float(first["probability"]) > 0.5 and (second["row"], second["who"]) == ("5", "you") and second["error"]
    completed = rows(
        cli("complete", run.path, "--file", write("q.csv", "head,relation,tail,n\n?,borders,Peru,x\n"), "--csv").out
    )
    assert [(row["row"], row["tail"], row["n"]) for row in completed] == [("2", "Peru", "x")] * 5
    assert "\x1b[31m" not in cli("check", run.path, NASTY["France"], "currency", "Euro").out
    assert cli("audit", run.path, "--csv", "--json").status == cli("audit", run.path, "--html", file).status == 2
    assert file.read_text().startswith("Asked")


def test_facts_of_given_splits_are_judged_and_are_not_missing(write, world):
    ids, relations = world.entities.ids, world.relations.ids
    splits = {
        name: {(ids[h], relations[r], ids[t]) for h, r, t in each.true.tolist()} for name, each in world.splits.items()
    }
    splits["train"].add(("France", "boarders", "Japan"))
    for name, facts in splits.items():
        write(f"split/{name}.tsv", "".join("\t".join(each) + "\n" for each in facts))
    run = kgrl.fit(brief("attnpath", max_batches=8), data="split")
    assert set(map(fact, run.audit(top=200))) & splits["test"]
    assert (found := set(map(fact, run.audit(missing=True, top=100)))) and not found & (
        splits["valid"] | splits["test"]
    )


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    cells = ["=1+1", " @a", "-2+3", "a\r=1", "-3.5", "+", "Zürich"]
    assert next(csv.reader(io.StringIO(to_csv([["x", *cells]]))))[1:] == ["'=1+1", "' @a", "'-2+3", "a\n=1", *cells[4:]]


def test_a_model_that_memorises_cannot_audit():
    with pytest.raises(UserError, match="memorised"):
        kgrl.fit(brief("embedding", max_batches=1)).audit()


def in_a_browser(*pages):
    """What Chromium makes of each page, at the widths of a phone and of a laptop."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    frames = "".join(
        f'<iframe src="{Path(page).absolute().as_uri()}" width="{width}"></iframe>'
        for page in pages
        for width in (360, 1280)
    )
    measure = """onload = () => document.body.textContent = JSON.stringify([...frames_].map(({contentDocument: d}) => ({
        spills: d.documentElement.scrollWidth > d.documentElement.clientWidth, text: d.body.textContent,
        active: d.querySelectorAll("script, [src], [href]").length, arrows: d.querySelectorAll("[marker-end]").length,
        cut: [...d.querySelectorAll("svg .node, svg .edge")].some(g => {
            const own = g.getBoundingClientRect(), all = g.ownerSVGElement.getBoundingClientRect();
            return own.left < all.left - 2 || own.right > all.right + 2})})))"""
    Path("frames.html").write_text(
        f"<body>{frames}<script>const frames_ = document.querySelectorAll('iframe'); {measure}</script>"
    )
    quiet = [f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")]
    quiet += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        "--headless",
        "--no-first-run",
        "--user-data-dir=profile",
        "--allow-file-access-from-files",
        *quiet,
    ]
    dom = subprocess.check_output(
        [*command, "--dump-dom", Path("frames.html").absolute().as_uri()],
        text=True,
        timeout=120,
        stderr=subprocess.DEVNULL,
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_pages_fit_any_screen_and_keep_names_as_text(job, cli):
    run, swiss = job[0], NASTY["Switzerland"]
    cli("check", run.path, swiss, "borders", NASTY["France"], "--html", "check.html")
    cli("complete", run.path, swiss, "borders", "?", "--html", "complete.html")
    cli("audit", run.path, "--html", "audit.html")
    assert cli("report", run.path, "--html", "report.html").out == "report.html\n"
    verdict = run.check(swiss, "borders", NASTY["France"])
    Answers([replace(verdict, evidence=()), *run.check_many([("<b>", "x", "y")])]).to_html("bare.html", swiss)
    *seen, bare, _ = in_a_browser("check.html", "complete.html", "audit.html", "report.html", "bare.html")
    assert all(page["arrows"] and not (page["spills"] or page["active"] or page["cut"]) for page in seen)
    assert all(swiss in page["text"] and "\x1b" not in page["text"] for page in (*seen[:4], bare))
    assert seen[0]["arrows"] == sum(len(each.path) for each in verdict.evidence)
    assert all(part in seen[-1]["text"] for part in ("control/prior", "Learning curves", "By relation", "Some wrong"))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_report_and_exports(name, cli):
    run = kgrl.fit(brief(name, max_batches=16))
    page = run.report().read_text("utf-8")
    assert all(part in page for part in ("Learning curves", "calibration error", "Some wrong answers"))
    asking = ["ask", "what borders Peru"] if name == "vrn" else ["check", "Peru", "borders", "Chile"]
    verb, *question = ["ask", "what borders Peru", "--choice", "Chile", "--choice", "x"] if name == "kagnet" else asking
    assert all(
        0 <= float(row["probability"]) <= 1
        for row in rows(cli(verb, run.path, *question, "--csv", "--html", "a.html").out) or [{}]
    )
    assert "Peru" in Path("a.html").read_text("utf-8")
