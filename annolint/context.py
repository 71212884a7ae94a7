"""All that a rule may look at."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from annolint.classify import find_core_classes, is_model_file
from annolint.density import Density
from annolint.glossary import Glossary, load_glossary
from annolint.settings import Settings
from annolint.source.document import Document, Note, Scope
from annolint.source.names import NameIndex

if TYPE_CHECKING:
    from annolint.drift.past import Past


class Context:
    def __init__(self, document: Document, settings: Settings, past: Past | None = None) -> None:
        self.document = document
        self.settings = settings
        self.past = past
        """Under `--since`, the earlier source of a file that changed."""
        self.cacheable = past is None
        """False once the findings rest on git history."""
        self.faults: dict[Note, set[str]] = {}
        """The codes that each note failed; whole by the time `counts_notes` rules run."""
        self.dependencies: set[str] = set()

    def depend_on(self, path: str | Path) -> None:
        """Tell the cache that the findings also rest on this file, or on its absence."""
        self.dependencies.add(os.path.abspath(path))

    @cached_property
    def is_model_file(self) -> bool:
        return is_model_file(self.document, self.settings)

    @cached_property
    def core_classes(self) -> set[Scope]:
        return find_core_classes(self.document.module, self.settings.core_classes)

    @cached_property
    def glossary(self) -> Glossary:
        return load_glossary(self.settings.glossary_files)

    @cached_property
    def names(self) -> NameIndex:
        return NameIndex(self.document.module)

    @cached_property
    def density(self) -> Density:
        return Density(note for note in self.document.tagged_notes if note not in self.faults)
