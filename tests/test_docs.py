import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import kgrl
from kgrl.data.download import find_local
from kgrl.extend import check_reward
from kgrl.runs.request import configure
from kgrl_plugins.datasets.world import FILE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def curve(folder, tag):
    events = (EventAccumulator(str(file)).Reload() for file in sorted(Path(folder).rglob("events.*")))
    return [point.value for each in events if tag in each.Tags()["scalars"] for point in each.Scalars(tag)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "kgrl " in "".join(examples(page, "sh"))], ids=lambda page: page.name
)
def test_the_commands_run(page, cli, write, trained, world):
    """On `world`, as a user's own files. A fit is cut short, and one that would download is only configured."""
    facts = [line.split("\t") for line in FILE.read_text("utf-8").splitlines()]
    with Path("facts.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(facts)
    names = world.entities.ids
    write("qa.tsv", "".join(f"{q.text}\t{'|'.join(names[a] for a in q.answers)}\n" for q in world.questions.train))
    for file, split in (("quiz.jsonl", world.choices.train), ("new.jsonl", world.choices.test[:3])):
        rows = ({"question": q.text, "choices": q.choices, "answer": q.choices[q.answer]} for q in split)
        write(file, "\n".join(map(json.dumps, rows)))
    sheet = openpyxl.Workbook()
    for row in [("Subject", "Relation", "Object"), *(fact for fact in facts if fact[0] != "head")]:
        sheet.active.append(row)
    sheet.save("facts.xlsx")
    write("review.csv", "head,relation,tail,label\nItaly,borders,Spain,no\n")
    write("doubtful.csv", "Italy,borders,Spain\n")
    write("arrive.py", examples("docs/plugins.md", "python")[0])
    shutil.copytree(trained.path, "runs/demo")
    for line in "".join(examples(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "kgrl":
            if page.name == "treatments.md" and not find_local("umls/train.txt"):
                pytest.skip("$KGRL_DATA/umls is absent")
            arguments = arguments[: arguments.index(">")] if ">" in arguments else arguments
            if arguments[0] == "fit" and page.name != "treatments.md":
                arguments += (
                    ["--print-config"]
                    if re.search("wn18rr|umls|commonsenseqa|--devices", line)
                    else ["--max-batches", 4]
                )
            result = cli(*arguments)
            assert result.status == 0 and result.out + result.err, (line, result.err)


def test_the_reference_is_up_to_date(installed):
    assert installed("python", ROOT / "scripts/make_reference.py") == (ROOT / "docs/reference.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_python_examples_train():
    verbs, own_trainer = examples("docs/runs.md", "python")
    exec(verbs, scope := {})
    assert scope["verdict"].known
    exec(own_trainer, scope)
    assert Path(scope["best"].best_model_path).exists()
    assert len(curve("logs", "val/roc_auc")) == 2


def test_fit_logs_to_tensorboard():
    settings = {"trainer.loggers": [{"name": "TensorBoardLogger"}]}
    run = kgrl.fit(model="embedding", max_batches=100, batch_size=64, settings=settings)
    first, *_, second = curve(run.path / "logs", "train/loss")
    assert first > second and curve(run.path / "logs", "test/mrr") == [pytest.approx(run.metrics["test/mrr"])]


def test_the_example_of_passing_an_encoder_learns_rules():
    (source,) = examples("docs/embeddings.md", "python")
    exec(source, scope := {})
    assert scope["model"].rules()


def test_the_recipe_example_is_valid(write):
    (recipe,) = examples("docs/runs.md", "yaml")
    assert configure(write("recipe.yaml", recipe)).trainer.max_time.total_seconds() == 600


@pytest.mark.parametrize("model", ["debate", "attnpath"])
def test_the_plugin_example_changes_what_is_learnt(write, model):
    kgrl.use_plugin(write("arrive.py", examples("docs/plugins.md", "python")[0]))
    check_reward("arrive")
    brief = {"model.block": 1} if model == "debate" else {"model.encoder.epochs": 1}
    plain, shaped = (
        kgrl.fit(model=model, max_batches=2, test=False, settings=brief | {"model.rewards.arrive": weight}).model
        for weight in (0, 5)
    )
    assert not all(map(torch.equal, plain.parameters(), shaped.parameters()))
