import json
import shlex
from pathlib import Path

import pytest
import yaml

from kgrl_plugins.datasets.world import FILE
from kgrl_plugins.datasets.world import FILE as WORLD


def test_help_listing_and_configuration_import_no_torch(installed):
    script = """
import sys
from kgrl_cli.main import app
for arguments in (["--help"], ["list"], ["list", "models", "debate"], ["fit", "--print-config"]):
    app(arguments, standalone_mode=False)
assert "torch" not in sys.modules
"""
    out = installed("python", "-c", script)
    assert all(word in out for word in ("r2d2-wn18rr", "debate-r2d2-wn18rr-paper", "How many arguments", "seed: 0"))


def test_print_config_takes_every_flag_and_trains_nothing(cli):
    flags = "--seed 3 --devices 2 --precision bf16 --max-time 00:01:30 --set model.hops=4 --print-config"
    config = yaml.safe_load(cli("fit", "debate-r2d2-wn18rr-paper", "--data", "umls", *flags.split()).out)
    assert (config["seed"], config["data"]["name"], config["model"]["hops"]) == (3, "umls", 4)
    assert [config["trainer"][key] for key in ("devices", "precision", "max_time")] == [2, "bf16-mixed", "PT1M30S"]
    assert not Path("runs").exists()


def test_from_a_users_file_to_arguments_with_names_that_stay_text(cli, write):
    nasty = "[red]Ita\x1b[2Jly:smile:"
    facts = write("facts.tsv", FILE.read_text("utf-8").replace("Italy", nasty).replace("head\t", "country\t"))
    names = write("names.tsv", "Switzerland\tSchweiz\n")
    flags = "--columns country,relation,tail --max-batches 3 --out run"
    fitted = cli("fit", "--data", facts, "--names", names, *flags.split())
    assert fitted.status == 0
    assert "control/prior" in fitted.out
    assert "batch 3" in fitted.err
    facts.unlink()

    shown = cli("check", "run", "Schweiz", "borders", nasty).out
    assert shown.startswith("Schweiz [Switzerland] borders [red]Ita\\x1b[2Jly:smile:\n")
    assert all(text in shown for text in ("judged without itself", "\nFor\n", "\nAgainst\n", "  Schweiz "))
    assert "\x1b" not in shown + cli("check", "run", "Schweiz", "borders", nasty[:-1]).err
    assert json.loads(cli("check", "run", "Schweiz", "borders", nasty, "--json").out)["tail"] == nasty


def test_json_has_one_object_for_each_row(cli, trained, write):
    asked = write("asked.csv", "Peru,currency,Euro\nNarnia,borders,Italy\nPeru,borders,\nSwitzerland,borders,Italy\n")
    first, unknown, short, last = map(
        json.loads, cli("check", trained.path, "--file", asked, "--json").out.splitlines()
    )
    assert (first["head"], first["known"], last["known"], last["verdict"]) == ("Peru", False, True, True)
    assert "Unknown entity 'Narnia'" in unknown["error"]
    assert short == {"head": "Peru", "relation": "borders", "tail": "", "error": "The tail is missing."}
    assert last["evidence"][0].keys() == {"side", "weight", "path", "rule", "note"}
    assert last["evidence"][0]["path"][0].keys() >= {"head", "relation", "tail", "forward"}
    assert "Unknown entity 'Narnia'" in cli("check", trained.path, "--file", asked).out


def test_test_repeats_what_fit_measured(cli, trained):
    metrics = json.loads(cli("test", trained.path, "--json", "--accelerator", "cpu").out)
    assert metrics["test/accuracy"] == trained.metrics["test/accuracy"]
    assert f"{metrics['test/roc_auc']:.3f}" in cli("test", trained.path, "--accelerator", "cpu").out


def test_data_show(cli):
    summary = json.loads(cli("data", "show", "world", "--json").out)
    assert (summary["facts"], summary["relations"]) == (len(FILE.read_bytes().splitlines()) - 1, 6)
    assert f"{summary['facts']:,} facts, {summary['entities']:,} entities" in cli("data", "show", FILE).out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --data missing.csv", "no file or folder missing.csv"),
        ("fit --data empty.csv", "empty.csv is empty"),
        ("fit --data short.csv", "short.csv, line 2: the tail is missing"),
        ("fit --data .", "holds no train file"),
        ("fit --data wn18r", "Did you mean 'wn18rr'"),
        ("fit --model debat", "Did you mean 'debate'"),
        ("fit debate-r2d2-wn18-paper", "Did you mean 'debate-r2d2-wn18rr-paper'"),
        ("fit short.csv", "pass --data short.csv"),
        ("fit broken.yaml", "broken.yaml, line 2"),
        ("fit missing.yaml", "Cannot read missing.yaml"),
        ("fit --set model.hop=2", "model: Unknown option 'hop'. Did you mean 'hops'"),
        ("fit --set trainer.patiense=2", "Did you mean 'patience'"),
        ("fit --set hops=2", "Did you mean 'model.hops'"),
        ("fit --set model.hops=0", "model.hops: Input should be greater than 0"),
        ("fit --set model.hops", "KEY=VALUE"),
        ("fit --set model.rewards.jugde=1", "Did you mean 'judge'"),
        ("fit --set model.rewards.judge.squish=1", "Did you mean 'squash'"),
        ("fit --set model.rewards.judge=0", "at least one reward"),
        ("fit --set 'trainer.loggers=[{name: CSVLoger}]'", "Did you mean 'CSVLogger'"),
        ("fit --set 'trainer.loggers=[{name: os:system}]'", "not a Lightning logger"),
        ("fit --out run --set 'trainer.loggers=[{name: CSVLogger, args: {x: 1}}]'", "Cannot start the logger"),
        ("fit --accelerator cuda --devices 999", "999 CUDA card"),
        ("fit --max-time 10m", "in seconds or as HH:MM:SS"),
        ("fit --max-time 0", "above zero"),
        ("fit --max-batchs 3", "--max-batches"),
        ("fit --out RUN", "already exists"),
        ("fit --out short.csv", "already exists"),
        ("fit --resume RUN --seed 2", "keeps its model, data and seed"),
        ("fit --resume .", "is not a run"),
        ("test nowhere", "nowhere is not a run"),
        ("test RUN --checkpoint last", "Did you mean 'latest'"),
        ("check RUN Swizerland borders Italy", "Did you mean 'Switzerland'"),
        ("check RUN Switzerland border Italy", "Unknown relation 'border'. Did you mean 'borders'"),
        ("check RUN United States borders Canada", "quotes around a name"),
        ("fit --model vrn --data FACTS", "Pass --questions FILE"),
        ("fit --model vrn --questions nowhere.tsv", "Cannot read nowhere.tsv"),
        ("fit --model vrn --questions empty.csv", "empty.csv is empty"),
        ("fit --model vrn --set model.encoder=transe", "'transe' is not a text encoder"),
        ("fit --model vrn --set model.name_encoder=bag", "needs reasoner=mean"),
        ("fit --model vrn --set model.warm_up=5", "needs questions with a topic entity"),
        ("fit --model embedding --set model.encoder=lstm", "'lstm' is not a graph encoder"),
        ("ask RUN 'where is Bern'", "'debate' does not answer questions"),
        ("ask RUN", "'debate' does not answer questions"),
        ("data show short.csv --encoding klingon", "Unknown encoding"),
        ("list models debat", "Did you mean 'debate'"),
    ],
)
def test_a_mistake_exits_2_names_its_cause_and_changes_nothing(cli, trained, write, command, message):
    write("empty.csv", "")
    write("short.csv", "a,r,b\nb,r\n")
    write("broken.yaml", "model:\n\thops: 2\n")

    def files():
        return {path: path.stat().st_mtime_ns for root in (Path(), trained.path) for path in root.rglob("*")}

    before = files()
    result = cli(*({"RUN": trained.path, "FACTS": WORLD}.get(word, word) for word in shlex.split(command)))
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert files() == before
