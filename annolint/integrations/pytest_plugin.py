"""`pytest --annolint=PATH`. Loaded by every pytest run, so it imports nothing until asked."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("annolint")
    group.addoption(
        "--annolint",
        action="append",
        metavar="PATH",
        help="verify the shape comments of this file or folder during the tests; may repeat",
    )
    group.addoption(
        "--annolint-strict", action="store_true", help="also fail on tagged claims not proved"
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may import the model."""
    options = early_config.known_args_namespace
    if options.annolint:
        from annolint.integrations.pytest_session import begin

        begin(early_config, options.annolint, options.annolint_strict)
    elif options.annolint_strict:
        import pytest

        raise pytest.UsageError("--annolint-strict needs --annolint=PATH")
