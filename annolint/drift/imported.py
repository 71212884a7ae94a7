"""The changed files that a file imports from, such as its config, each compared with its past."""

from __future__ import annotations

from functools import lru_cache

from annolint.drift.comparison import Comparison
from annolint.drift.past import Import, Past
from annolint.drift.steps import Version
from annolint.errors import UnreadableSource
from annolint.source.reader import read_document
from annolint.source.rereading import reread


def compare_imports(past: Past, placement: str) -> dict[str, Comparison]:
    """By the module's name in the `from … import`."""
    compared = ((module, _compare(file, placement)) for module, file in past.imports)
    return {module: comparison for module, comparison in compared if comparison}


@lru_cache(maxsize=64)
def _compare(file: Import, placement: str) -> Comparison | None:
    try:
        new = Version(read_document(file.new, file.path, placement))
        old = Version(reread(new.document, file.old, placement), new)
        return Comparison(old, new, file.elsewhere)
    except UnreadableSource:
        return None
