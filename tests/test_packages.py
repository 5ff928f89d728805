"""kgrl, a generated package and the PyKEEN bridge, each built and installed outside the checkout.

The new environment borrows the dependencies of this one, so that nothing is downloaded.
"""

import ast
import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import kgrl
import kgrl.extend
from kgrl import UserError
from kgrl.extend import registry
from kgrl.extend.scaffold import new_package

ROOT = Path(__file__).parents[1]
BRIDGE = ROOT / "plugins" / "kgrl-pykeen"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("elsewhere")
    venv.create(home / "env")
    (packages,) = home.glob("env/lib/*/site-packages")
    new_package(home / "my-idea")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", home, ROOT, BRIDGE, home / "my-idea"], check=True
    )
    subprocess.run([*pip, "--python", home / "env/bin/python", "install", "--no-deps", *home.glob("*.whl")], check=True)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home


@pytest.fixture
def run(home):
    def run(program, *arguments, **environment):
        environment = os.environ | {"PYSTOW_HOME": "pystow", "PYTHONPATH": ""} | environment
        done = subprocess.run(
            [home / "env/bin" / program, *map(str, arguments)], capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_every_model_trains_from_the_wheel_which_has_its_recipes_templates_and_types(run, home):
    script = """if True:
        import sys, kgrl
        for model in sys.argv[1:]:
            print(kgrl.fit(model=model, max_batches=2).metrics["train/batches"])
        print(kgrl.__file__)
    """
    *batches, file = run("python", "-c", script, *registry.available("model")).split()
    assert batches == ["2"] * len(registry.available("model")) and Path(file).is_relative_to(home)
    assert "vrn-metaqa" in run("kgrl", "list", "recipes")
    run("kgrl", "plugin", "new", "another")
    assert Path("another/src/another/reward.py").exists()
    assert {path.parent.name for path in home.glob("env/**/py.typed")} >= {"kgrl", "kgrl_cli", "kgrl_plugins"}


def test_the_shell_completes_commands_and_names(run):
    def complete(line):
        return run(
            "kgrl", _KGRL_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(len(line.split()) - 1)
        ).split()

    assert complete("kgrl comp") == ["complete", "compare"]
    assert complete("kgrl fit --data my") == ["my_idea"]
    assert complete("kgrl fit vrn-pq") == ["vrn-pq-2h", "vrn-pq-3h"]


def test_the_generated_package_passes_its_tests_and_trains_on_two_devices(run, home, cli):
    assert "2 passed" in run("python", "-m", "pytest", home / "my-idea", "-p", "no:cacheprovider")
    settings = "model.rewards.my_idea=0.5", "model.encoder={name: my_idea, epochs: 1}", "data.families=30"
    flags = "--model attnpath --data my_idea --devices 2 --accelerator cpu --max-batches 2 --out run"
    run("kgrl", "fit", *flags.split(), *(word for setting in settings for word in ("--set", setting)))
    assert "my-idea: 0.1.0" in Path("run/config.yaml").read_text()
    assert "which came from my-idea. Install my-idea." in cli("test", "run").err


def test_the_bridge_keeps_the_contracts_and_trains(run):
    script = """if True:
        import json, kgrl
        from kgrl.extend import check_dataset, check_encoder
        check_dataset("pykeen", dataset="nations")
        for model in ("rotate", "mure", "rescal", "tucker", "transe"):
            check_encoder("pykeen", model=model, width=8)
        settings = {"data.dataset": "kinships", "model.encoder": {"name": "pykeen", "width": 16}, "model.negatives": 8}
        run = kgrl.fit(model="embedding", data="pykeen", settings=settings, batch_size=256, max_batches=150)
        again = kgrl.load(run.path).test(accelerator="cpu")
        moduli = run.model.encoder.model.relation_representations[0]().abs()
        print(json.dumps([run.metrics, again, len(run.data.train.facts), (moduli - 1).abs().max().item()]))
    """
    metrics, again, facts, off_the_circle = json.loads(run("python", "-c", script))
    assert (
        metrics["test/mrr"] == pytest.approx(again["test/mrr"])
        and metrics["test/mrr"] > 2 * metrics["control/prior/mrr"]
    )
    assert facts == 8544 and off_the_circle < 1e-5


def test_both_packages_use_public_names_only(home):
    for file in [*BRIDGE.rglob("*.py"), *(home / "my-idea").rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in ("kgrl", "kgrl_plugins", "kgrl_cli"):
                assert {each.name for each in node.names} <= set(
                    {"kgrl": kgrl, "kgrl.extend": kgrl.extend}[node.module].__all__
                )
            assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr != "__init__")
    assert all(getattr(kgrl.extend, name) for name in kgrl.extend.__all__)


@pytest.mark.parametrize(
    ("name", "message"),
    [("2fast", "cannot name"), ("torch", "already called"), ("world", "already called"), ("mine", "exists")],
)
def test_a_new_package_needs_a_free_name(name, message):
    Path("mine").mkdir()
    with pytest.raises(UserError, match=message):
        new_package(name)
    assert [path.name for path in Path().iterdir()] == ["mine"]
