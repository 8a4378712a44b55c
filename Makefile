# Every target sets up what it needs in .venv. Another interpreter: make test PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint bench targets lab-targets inspect-targets rivals redraws fuzz notebooks samples

lab: .venv/.has-test  # Options for JupyterLab: make lab ARGS="--no-browser"
	$(BIN)/tfrkit lab $(ARGS)

test: .venv/.has-test
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.has-test .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.has-test
	$(BIN)/tfrkit bench --out results $(ARGS)

targets: .venv/.has-test
	$(BIN)/python scripts/check_targets.py $(ARGS)

lab-targets: .venv/.has-test
	$(BIN)/python scripts/check_lab.py $(ARGS)

inspect-targets: .venv/.has-test
	$(BIN)/python scripts/check_inspect.py

fuzz: .venv/.has-test
	$(BIN)/python scripts/fuzz.py $(ARGS)

# The rivals get an environment of their own: one of them cannot share a process with TensorFlow.
rivals: .venv/.has-test .venv/rivals/.ready
	$(BIN)/python scripts/race_rivals.py .venv/rivals/bin/python

.venv/rivals/.ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/rivals
	.venv/rivals/bin/python -m pip install tfrecord grain array-record pillow
	@touch $@

redraws: .venv/.has-test
	$(BIN)/python scripts/time_redraws.py $(ARGS)

notebooks: .venv/.has-test
	$(BIN)/python scripts/run_notebooks.py $(ARGS)

samples: .venv/.has-samples
	$(BIN)/python scripts/build_samples.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tfrkit needs Python 3.11 or newer. Name one: make lab PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable ".[$*]"
	@touch $@
