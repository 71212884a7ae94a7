"""Python imports this at start-up, because a recorded run has this folder on PYTHONPATH."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    plan = os.environ.get("ANNOLINT_PLAN")
    # A launcher may well run on an older Python than the program that it starts.
    if plan and os.path.exists(plan) and sys.hexversion >= 0x030A0000:
        _load_annolint(os.path.dirname(os.path.dirname(here)))
        importlib.import_module("annolint.runtime.inject").start(plan)


def _load_annolint(folder: str) -> None:
    """By path: the packages beside it belong to annolint's environment, not to this one."""
    spec = importlib.util.spec_from_file_location("annolint", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    package = sys.modules["annolint"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    # Else pytest warns that the package of a plugin was imported before it.
    package.__doc__ = "PYTEST_DONT_REWRITE"


def _run_hidden_sitecustomize() -> None:
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = this


_start()
_run_hidden_sitecustomize()
