"""Which files are model files, and which classes are model classes and core classes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from annolint.discovery import matches
from annolint.settings import Settings
from annolint.source.document import Document, Scope

_TEST_FILE = re.compile(r"(?:^|/)(?:tests?/|(?:test_[^/]*|[^/]*_tests?|tests?|conftest)\.py$)")
_WHOLE_MODEL = re.compile(r"(?<=[A-Za-z0-9])For[A-Z]|Model(?:With[A-Z]\w*)?$|LM$")
_FAMILY_BASE = "PreTrainedModel"
_NEW_WORD = re.compile(r"$|[\d_]|[A-Z][a-z\d]")


def is_model_class(scope: Scope) -> bool:
    return scope.kind == "class" and any(
        child.kind == "def" and child.name == "forward" for child in scope.children
    )


def is_model_file(document: Document, settings: Settings) -> bool:
    if settings.model_files is not None:
        return matches(settings.model_files, document.path, settings)
    if _TEST_FILE.search(settings.relative(document.path) or os.path.basename(document.path)):
        return False
    return any(map(is_model_class, document.module.walk()))


def find_core_classes(module: Scope, words: Sequence[str]) -> set[Scope]:
    # transformers starts every class with its family's name, and Qwen2MoeRMSNorm is no MoE.
    bases = (child.name for child in module.children if child.name.endswith(_FAMILY_BASE))
    family = min(bases, key=len, default="").removesuffix(_FAMILY_BASE)
    return {
        scope
        for scope in filter(is_model_class, module.walk())
        if not _WHOLE_MODEL.search(scope.name)
        and any(_has_word(scope.name.removeprefix(family), word) for word in words)
    }


def _has_word(name: str, word: str) -> bool:
    for match in re.finditer(re.escape(word), name, re.IGNORECASE):
        found, before, after = match[0], name[: match.start()][-1:], name[match.end() :]
        starts = before in ("", "_") or found[0].isupper()
        # In a run of capitals only the usual spelling shows a word: CLIPMLP, but not EUROPE.
        blurred = before.isupper() and found.isupper() and found != word
        ends = _NEW_WORD.match(after) or (after[0].isupper() and not found.isupper())
        if starts and ends and not blurred:
            return True
    return False
