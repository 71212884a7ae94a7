"""Findings remembered by content. A damaged or unwritable cache only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from annolint.files import file_size
from annolint.findings import Finding
from annolint.glossary import glossary_files
from annolint.language import Text
from annolint.settings import Settings

FOLDER = ".annolint_cache"


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _content(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b"\0absent"


def _create(path: Path, data: bytes) -> None:
    """A fresh file, since a checkout could hold a link under this name."""
    path.unlink(missing_ok=True)
    with open(path, "xb") as file:
        file.write(data)


@cache
def _program_stamp() -> bytes:
    """Changes with annolint's own code, as its version does not between commits."""
    stamps = [sys.version]
    for folder, folders, files in os.walk(Path(__file__).parent):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        stamps += (f"{name}{os.stat(f'{folder}/{name}').st_mtime_ns}" for name in sorted(files))
    return "".join(stamps).encode()


class Cache:
    """One entry for each source path, so that it never grows with edits."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.root / FOLDER
        self._started = time.time_ns()
        glossaries = map(_content, glossary_files(settings.glossary_files))
        self._key = _digest(_program_stamp(), ascii(settings).encode(), *glossaries).encode()

    def load(self, path: str, data: bytes) -> list[Finding] | None:
        try:
            seal, _, payload = self._entry(path).read_bytes().partition(b"\n")
            dependencies, rows = json.loads(payload)
            if seal != self._seal(data, payload, dependencies):
                return None
        except (OSError, ValueError, TypeError, RecursionError):
            return None
        findings = (Finding(path, *row) for row in rows)
        return [f._replace(message=Text(*f.message), help=Text(*f.help)) for f in findings]

    def store(
        self, path: str, data: bytes, findings: Iterable[Finding], dependencies: Iterable[str]
    ) -> None:
        dependencies = sorted(dependencies)
        payload = json.dumps([dependencies, [finding[1:] for finding in findings]]).encode()
        seal = self._seal(data, payload, dependencies)
        with contextlib.suppress(OSError):
            present = filter(os.path.exists, dependencies)
            if any(os.stat(file).st_mtime_ns > self._started for file in present):
                return  # The findings may rest on what it held before.
            # Empty too after a kill or a full disk.
            if not file_size(self._folder / ".gitignore"):
                self._folder.mkdir(exist_ok=True)
                _create(self._folder / ".gitignore", b"*\n")
            _create(self._entry(path), seal + b"\n" + payload)

    def _entry(self, path: str) -> Path:
        return self._folder / _digest(os.fsencode(os.path.abspath(path)))[:32]

    def _seal(self, data: bytes, payload: bytes, dependencies: Iterable[str]) -> bytes:
        """Covers the payload too, so a torn or damaged entry is a miss."""
        return _digest(self._key, data, payload, *map(_content, dependencies)).encode()
