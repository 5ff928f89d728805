import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

import kgrl
from kgrl.extend import registry
from kgrl.runs.request import configure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_python_examples_train():
    verbs, own_trainer = examples("docs/runs.md", "python")
    exec(verbs, scope := {})
    assert scope["verdict"].known
    exec(own_trainer, {})
    assert list(Path("lightning_logs").rglob("*.ckpt"))


def test_the_example_of_passing_an_encoder_learns_rules():
    (source,) = examples("docs/embeddings.md", "python")
    exec(source, scope := {})
    assert scope["model"].rules()


def test_the_recipe_example_is_valid(write):
    (recipe,) = examples("docs/runs.md", "yaml")
    assert configure(write("recipe.yaml", recipe)).trainer.max_time.total_seconds() == 600


def test_the_plugin_example_trains(write, monkeypatch):
    (source,) = examples("docs/plugins.md", "python")
    monkeypatch.setitem(sys.modules, "arrive", module := ModuleType("arrive"))
    module.__file__ = str(write("arrive.py", source))
    exec(compile(source, module.__file__, "exec"), vars(module))
    registry.manager().register(module)
    try:
        run = kgrl.fit(max_batches=2, settings={"model.rewards.arrive": 0.5, "model.block": 1})
    finally:
        registry.manager().unregister(module)
    assert run.model.rewards.weights == {"judge": 1, "arrive": 0.5}
