PYTHON ?= python3
BIN := .venv/bin
# Configured runs start `python`, which has to be this environment's.
export PATH := $(CURDIR)/$(BIN):$(PATH)
export NO_MKDOCS_2_WARNING := 1
# The models here are tiny, and more threads only slow them.
export OMP_NUM_THREADS := 1

.PHONY: demo test lint prove docs bench

demo: prove
	$(BIN)/annolint report model_src/deepseek_v3
	$(BIN)/python -m model_src params deepseek-v3 --preset 671b
	@$(MAKE) --no-print-directory docs

test: lint prove docs
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/codespell
	$(BIN)/mypy

prove: .venv/installed
	$(BIN)/annolint check model_src
	$(BIN)/annolint verify model_src --strict

docs: .venv/installed
	$(BIN)/mkdocs build --strict
	@echo "The site is at $(CURDIR)/site/index.html"

bench: .venv/installed
	$(BIN)/python -m benchmarks.check
	$(BIN)/python -m benchmarks.front_ends
	$(BIN)/python -m benchmarks.probes
	$(BIN)/python -m benchmarks.annotate
	$(BIN)/python -m benchmarks.site
	$(BIN)/python -m benchmarks.models

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
