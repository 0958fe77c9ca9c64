PYTHON ?= python3
BIN := .venv/bin
# Without a GPU, torch's CPU build saves a download of several GB. pip takes it if it is on the find-links path, or if
# PIP_EXTRA_INDEX_URL names PyTorch's CPU index. With a GPU, the range in pyproject.toml decides.
TORCH ?= $(if $(shell command -v nvidia-smi >/dev/null && nvidia-smi -L 2>/dev/null | grep '^GPU'),torch,torch==2.13.0)

.PHONY: try test test-lowest lint format

try: .venv/installed
	$(BIN)/python examples/first_answers.py

test: .venv/installed-dev
	$(BIN)/python -m pytest $(ARGS)

# The same tests in an environment of their own, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv-lowest/installed
	.venv-lowest/bin/python -m pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

.venv/created:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	touch $@

.venv-lowest/constraints.txt: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	sed '/^dev = /,$$d' $< | grep -v '^requires' | grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' | sed 's/>=/==/' > $@

.venv-lowest/installed: .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint $< --editable ".[dev]"
	touch $@

.venv/installed: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --editable ".[demo]"
	touch $@

.venv/installed-dev: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
