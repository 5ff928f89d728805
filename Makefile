PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: runs/demo/metrics.json  ## Train a debate on the built-in graph, and show it arguing
	$(BIN)/kgrl check runs/demo Switzerland borders Italy

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

runs/demo/metrics.json: | .venv/installed
	$(BIN)/kgrl fit $(if $(wildcard runs/demo/config.yaml),--resume,--out) runs/demo

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
