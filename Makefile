PYTHON ?= python3
BIN := .venv/bin
# Configured runs start `python`, which has to be this environment's.
export PATH := $(CURDIR)/$(BIN):$(PATH)
export NO_MKDOCS_2_WARNING := 1

.PHONY: demo test lint docs bench

demo: .venv/installed
	$(BIN)/annolint check model_src
	$(BIN)/annolint report model_src
	$(BIN)/python -m model_src params deepseek-v3 --preset 671b

test: lint
	$(BIN)/annolint check model_src
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/codespell
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
