PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU_EXTRA := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),[cuda])

.PHONY: train test lint

train: $(VENV)/.train
	$(BIN)/python -m jaxrl_book.train --algo c51 --env Pong $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.$(GPU_EXTRA)'
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[test]'
	touch $@
