import logging
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import kgrl
from kgrl.extend import hookimpl, registry


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, cache, environment, seed and plugins."""
    monkeypatch.chdir(tmp_path)
    environment = os.environ.copy()
    os.environ["KGRL_CACHE"] = str(tmp_path / "cache")
    torch.manual_seed(0)
    plugins = registry.manager().get_plugins()
    yield
    for extra in registry.manager().get_plugins() - plugins:
        registry.manager().unregister(extra)
        sys.modules.pop(getattr(extra, "__name__", ""), None)
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(scope="session")
def world():
    return kgrl.load_data("world")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A default run on `world`, cut short. Tests must not change its folder."""
    return kgrl.fit(out=tmp_path_factory.mktemp("trained") / "run", max_batches=200, accelerator="cpu")


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def register():
    """Adds plugins for one test: `register("rewards", Plugin(...))`."""

    def register(kind, *plugins):
        extra = type("Extra", (), {f"kgrl_{kind}": hookimpl(lambda self: plugins)})()
        registry.manager().register(extra)
        return extra

    return register


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, which is quick."""
    from kgrl_cli.main import main

    monkeypatch.setattr(logging.getLogger("kgrl"), "handlers", [])  # the command's own writes to this test's stream

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["kgrl", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return cli


@pytest.fixture(scope="session")
def installed():
    """Runs a program of this environment in a new process, and gives its standard output."""

    def installed(program, *arguments):
        command = [Path(sys.executable).with_name(program), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return installed
