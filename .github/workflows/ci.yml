name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `--since` needs the merge base.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: sudo apt-get update && sudo apt-get install -y chromium-browser fonts-noto-cjk
      - run: make test
      - if: github.event_name == 'pull_request'
        run: .venv/bin/annolint check model_src --since "origin/$GITHUB_BASE_REF" --format github
      - run: .venv/bin/annolint report model_src --format markdown >> "$GITHUB_STEP_SUMMARY"

  base-package:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install . pytest hypothesis ruff
      - run: pytest tests/source tests/notes tests/rules tests/cli
