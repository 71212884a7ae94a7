"""Which of the edited files a checked one depends on, judged from its text alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from annolint.source.modules import CONFIG_SUFFIX, module_paths

BESIDE = "beside:"
"""Opens the module name of a config file that is not imported."""

_FROM_IMPORT = re.compile(r"^[ \t]*from +([\w.]+) +import\b", re.MULTILINE)
_CONFIG_CLASS = re.compile(rf"^class \w*{CONFIG_SUFFIX}\b", re.MULTILINE)
_NAMES_CONFIG = re.compile(
    rf"\b(?:class|import) [^\n#]{{0,200}}{CONFIG_SUFFIX}\b|^ +\w+{CONFIG_SUFFIX},", re.MULTILINE
)


class Neighbours:
    def __init__(self, edited: Mapping[str, str]) -> None:
        """`edited` has the old text of each edited file, by its real path."""
        self._edited = edited
        paths = map(Path, edited)
        self._names = {path.parent.name if path.stem == "__init__" else path.stem for path in paths}
        self._configs: dict[str, list[str]] = {}
        for path, text in edited.items():
            if _CONFIG_CLASS.search(text):
                self._configs.setdefault(os.path.dirname(path), []).append(path)

    def of(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        """Each module's name as the file writes it, with the module's real path."""
        found = {os.path.realpath(path)}
        modules = dict.fromkeys(_FROM_IMPORT.findall(text))
        for module in (name for name in modules if name.rpartition(".")[2] in self._names):
            source = next(filter(os.path.isfile, module_paths(path, module)), None)
            if source and (real := os.path.realpath(source)) in self._edited:
                found.add(real)
                yield module, real
        # A file that names no config class is most likely handed one from its folder.
        if not _NAMES_CONFIG.search(text):
            beside = self._configs.get(os.path.dirname(os.path.realpath(path)), [])
            yield from ((BESIDE + real, real) for real in beside if real not in found)
