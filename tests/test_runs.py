import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch.loggers import Logger

import kgrl
from kgrl import UserError
from kgrl.evidence import Unanswered
from kgrl.models.debate.module import Debate
from kgrl.runs.recipes import recipes
from kgrl.runs.request import configure, parse_settings
from kgrl.runs.trainer import build_trainer

SMALL = {"model.width": 4, "model.block": 1, "model.rollouts": 2, "model.test_rollouts": 1}


@pytest.mark.parametrize("recipe", recipes())
def test_a_recipe_is_valid_and_named_after_its_contents(recipe):
    config = configure(recipe)
    assert recipe.removesuffix("-paper") == f"{config.model.name}-{config.data.name}"


@pytest.mark.parametrize("recipe", [name for name in recipes() if name.endswith("-paper")])
def test_a_paper_recipe_leaves_nothing_to_the_defaults(recipe):
    assert set(yaml.safe_load(recipes()[recipe].read_text())["model"]) == {"name", *configure(recipe).model.options}


def test_settings_override_keywords_which_override_the_recipe(write):
    recipe = write("mine.yaml", "model: {hops: 4, rounds: 5}\ntrainer: {max_batches: 7, patience: 9, devices: 2}")
    settings = parse_settings(["model.hops=1", "model.learning_rate=1e-3", "trainer.patience=null"])
    config = configure(recipe, max_batches=8, patience=1, max_time="90", settings=settings)
    assert [config.model.options[key] for key in ("hops", "rounds", "learning_rate")] == [1, 5, 0.001]
    assert (config.trainer.max_batches, config.trainer.patience, config.trainer.devices) == (8, None, 2)
    assert config.trainer.max_time.total_seconds() == 90


def test_a_runs_config_is_a_recipe_for_the_same_run(trained):
    saved = yaml.safe_load((trained.path / "config.yaml").read_text())
    assert saved["format"] == 1
    assert "kgrl" in saved["versions"]
    assert configure(trained.path / "config.yaml") == trained.config


def test_metrics_and_logs(trained):
    metrics = json.loads((trained.path / "metrics.json").read_text())
    for group in ("test", "val", "control/prior", "control/no_arguments"):
        assert all(0.5 < metrics[f"{group}/{name}"] < 1 for name in ("accuracy", "roc_auc", "pr_auc"))
    assert metrics["train/batches"] == 200
    with (trained.path / "logs/csv/version_0/metrics.csv").open() as file:
        losses = [float(row["train/judge_loss"]) for row in csv.DictReader(file) if row["train/judge_loss"]]
    assert len(losses) == 4
    assert losses[-1] < losses[0]


def test_training_stops_on_a_plateau_and_keeps_the_best(monkeypatch):
    curve = {2: 0.6, 4: 0.7, 6: 0.702, 8: 0.65, 10: 0.69, 12: 0.99}
    log = Debate.log
    monkeypatch.setattr(Debate, "log", lambda self, key, value, **how: log(self, key, curve[self.batches], **how))
    run = kgrl.fit(settings=SMALL, validate_every=2, patience=3)
    assert (run.metrics["train/batches"], run.model.batches) == (10, 6)
    assert kgrl.load(run.path, "latest").model.batches == 10


def test_a_diverged_model_is_not_scored_and_not_kept():
    with pytest.raises(UserError, match="not finite"):
        kgrl.fit(settings=SMALL | {"model.learning_rate": 1e30}, max_batches=4, out="run")
    assert not list(Path("run/checkpoints").iterdir())


def test_limits():
    assert kgrl.fit(settings=SMALL, max_epochs=2, batch_size=500).metrics["train/batches"] == 8
    assert kgrl.fit(settings=SMALL, max_time=1e-6).metrics["train/batches"] == 1
    assert not any(key.startswith("test/") for key in kgrl.fit(settings=SMALL, max_batches=1, test=False).metrics)
    assert sorted(path.name for path in Path("runs").iterdir()) == ["debate-world", "debate-world-2", "debate-world-3"]


class Recorder(Logger):
    name, version, seen = "recorder", 0, {}

    def __init__(self, tag):
        self.tag = tag

    def log_hyperparams(self, params):
        pass

    def log_metrics(self, metrics, step):
        self.seen.setdefault(self.tag, set()).update(metrics)


def test_any_logger_by_configuration_but_none_imported_on_a_folders_word():
    loggers = [{"name": "CSVLogger", "args": {"name": "again"}}, {"name": "test_runs:Recorder", "args": {"tag": "x"}}]
    run = kgrl.fit(settings=SMALL, max_batches=50, loggers=loggers)
    assert {"train/judge_loss", "val/roc_auc", "test/accuracy"} <= Recorder.seen.pop("x")
    assert (run.path / "logs/again/version_0/metrics.csv").exists()
    kgrl.load(run.path).test()
    assert not Recorder.seen
    with pytest.raises(UserError, match="imports nothing that a run folder names"):
        kgrl.fit(resume=run.path)


def test_a_newer_format_is_refused(trained):
    config = Path(shutil.copytree(trained.path, "run"), "config.yaml")
    config.write_text(config.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(UserError, match="run format 2"):
        kgrl.load("run")


def test_evidence_is_made_of_other_facts_as_the_graph_states_them(trained):
    data = trained.data
    facts = [(data.entities.ids[h], data.relations.ids[r], data.entities.ids[t]) for h, r, t in data.test.facts[::5]]
    verdicts, steps = trained.check_many(facts), []
    assert [verdict.known for verdict in verdicts] == data.test.labels[::5].tolist()
    for fact, verdict in zip(facts, verdicts, strict=True):
        assert verdict.verdict == (verdict.probability > 0.5)
        for evidence in verdict.evidence:
            here = fact[2 if evidence.note == f"not {verdict.head_label}" else 0]
            for step in evidence.path:
                assert (step.head, step.relation, step.tail) != fact
                assert here == (step.head if step.forward else step.tail)
                here = step.tail if step.forward else step.head
                steps.append(data.number(step.head, step.relation, step.tail))
    assert data.answer_graph.contains(torch.tensor(steps)).all()
    assert not data.graph.contains(torch.tensor(steps)).all()  # answers may use held-out facts of a single file


def test_rows_keep_their_places_and_answers(trained):
    fact = "Switzerland", "borders", "Italy"
    answers = trained.check_many([("Peru", "currency", "Euro"), ("Atlantis", "borders", "Italy"), fact])
    assert isinstance(answers[1], Unanswered)
    assert answers[2].probability == pytest.approx(trained.check(*fact).probability, abs=1e-5)
    assert trained.check_many([]) == []


def test_a_checkpoint_opens_as_a_plain_lightning_module(trained):
    model = Debate.load_from_checkpoint(trained.path / "checkpoints/best.ckpt", data=trained.data, weights_only=True)
    assert model.options == trained.model.options
    torch.testing.assert_close(model.cpu().state_dict(), trained.model.state_dict())


@pytest.mark.parametrize(
    ("asked", "native", "used"),
    [("auto", True, "bf16-mixed"), ("auto", False, "32-true"), ("bf16", False, "bf16-mixed")],
)
def test_auto_precision_is_bf16_only_where_the_cpu_has_it(asked, native, used, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": native})
    assert build_trainer(configure(precision=asked, accelerator="cpu").trainer, logger=False).precision == used
