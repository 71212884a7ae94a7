"""How a process reports to annolint: an append-only file, which outlives even a killed run."""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Hashable
from typing import Any

_SUFFIX = ".journal"

Entries = dict[str, dict[Any, Any]]
"""One process's entries, by topic and key."""


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.begin()

    def begin(self) -> None:
        """Start a file of this process's own."""
        self.path = os.path.join(self.folder, f"{os.getpid()}-{os.urandom(4).hex()}{_SUFFIX}")

    def write(self, topic: str, key: Hashable, value: object) -> None:
        """The last value of a key holds. Write only on news, so that the file stays small."""
        data = pickle.dumps((topic, key, value), protocol=4)
        # A daemon can outlive the run and its folder.
        with contextlib.suppress(FileNotFoundError), open(self.path, "ab") as file:
            file.write(data)


def read_journals(folder: str) -> list[Entries]:
    names = sorted(name for name in os.listdir(folder) if name.endswith(_SUFFIX))
    return [_read(os.path.join(folder, name)) for name in names]


def _read(path: str) -> Entries:
    entries: Entries = {}
    # A killed process may have written half of its last entry.
    with open(path, "rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            topic, key, value = pickle.load(file)
            entries.setdefault(topic, {})[key] = value
    return entries
