# The tools come from `.venv`, which `make demo` or `make test` builds.
repos:
  - repo: local
    hooks:
      - id: annolint
        name: annolint
        entry: .venv/bin/annolint check --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: codespell
        name: codespell
        entry: .venv/bin/codespell
        language: system
        types: [text]
        exclude: ^tests/fixtures/
