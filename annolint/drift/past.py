"""For each checked file, the earlier source that its notes come from."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from annolint.drift.git import Repository, require_repository
from annolint.drift.neighbours import Neighbours
from annolint.drift.wording import WORD
from annolint.errors import UnreadableSource
from annolint.files import read_source
from annolint.source.limits import MAX_FILE_BYTES
from annolint.source.reader import decode

_NOTE_LINE = re.compile(r"【(?:结构|数据流|算法|工程)层】[^\r\n]*")
_DEFINITION = re.compile(
    r"^[ \t]*(?:async )?(?:def |class |self\.)?(\w+) ?[(:=]|[(,] ?(\w+)[:=]", re.MULTILINE
)


class NameChange(NamedTuple):
    """The names that went, and those that came."""

    dropped: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()


class Import(NamedTuple):
    """A changed file that a checked one imports from."""

    path: str
    old: bytes
    new: bytes
    elsewhere: NameChange


class Past(NamedTuple):
    sources: tuple[bytes, ...]
    """The file's own earlier version, then those of the files that its other notes left."""
    elsewhere: NameChange = NameChange()
    """What the other files may have renamed."""
    imports: tuple[tuple[str, Import], ...] = ()
    """Each with its module's name, as `Neighbours` gives it."""


class _Change(NamedTuple):
    old: bytes
    left: Counter[str]
    arrived: Counter[str]
    defined: NameChange
    used: NameChange
    """The words that it holds less often, and more often."""


def find_pasts(sources: Mapping[str, bytes | None], revision: str) -> dict[str, Past]:
    """`sources` maps a path to its content, or to None for what is on disk.

    A file with nothing to compare gets no entry.
    """
    grouped: dict[Repository, dict[str, bytes | None]] = {}
    for path, data in sources.items():
        grouped.setdefault(require_repository(path, "`--since`"), {})[path] = data
    pasts: dict[str, Past] = {}
    for repository, members in grouped.items():
        if base := repository.merge_base(revision):
            pasts |= _pasts_in(repository, base, members)
    return pasts


def _pasts_in(
    repository: Repository, base: str, sources: Mapping[str, bytes | None]
) -> dict[str, Past]:
    checked = {repository.relative(path): path for path in sources}
    held = {name: data for name, path in checked.items() if (data := sources[path]) is not None}
    blobs = repository.files(base)
    touched = repository.touched(base) | held.keys()
    known = sorted(n for n in touched & blobs.keys() if n.endswith(".py") or n in checked)
    olds = dict(zip(known, repository.contents([blobs[name] for name in known]), strict=True))
    changes, edited = {}, {}
    for name in [*known, *(checked.keys() - blobs.keys())]:
        old = olds.get(name, b"")
        new = held[name] if name in held else _on_disk(os.path.join(repository.root, name))
        if old != new:
            changes[name] = _compare(old, new)
            if old and new:
                edited[name] = old, new
    history = _History(changes)
    elsewhere = {name: history.elsewhere(name) for name in changes}
    pasts = {}
    for name in changes.keys() & checked.keys():
        if earlier := tuple(filter(None, (changes[o].old for o in history.origins(name)))):
            pasts[checked[name]] = Past(earlier, elsewhere[name])
    files = {
        str(Path(repository.root, name)): Import(name, old, new, elsewhere[name])
        for name, (old, new) in edited.items()
    }
    neighbours = Neighbours({path: _text(file.old) for path, file in files.items()})
    for name, path in checked.items() if files else ():
        if name in changes and path not in pasts:
            continue  # It has no earlier notes.
        data = held.get(name) or _on_disk(path)
        if _NOTE_LINE.search(text := _text(data)):
            imports = tuple((module, files[real]) for module, real in neighbours.of(path, text))
            if imports:
                pasts[path] = pasts.get(path, Past((data,)))._replace(imports=imports)
    return pasts


class _History:
    """What the changed files, by their names in the repository, gave to each other."""

    def __init__(self, changes: Mapping[str, _Change]) -> None:
        self._changes = changes
        self._left: dict[str, list[str]] = {}
        self._dropped: Counter[str] = Counter()
        self._added: Counter[str] = Counter()
        for name, change in changes.items():
            for line in change.left:
                self._left.setdefault(line, []).append(name)
            self._dropped.update(change.defined.dropped)
            self._added.update(change.defined.added)

    def origins(self, name: str) -> list[str]:
        """The file, then those that its new notes left.

        Unlike git's guess at renames, this covers a moved class and a rename that is not staged.
        """
        arrived = self._changes[name].arrived
        shared = Counter(origin for line in arrived for origin in self._left.get(line, ()))
        return [name, *sorted(shared, key=lambda origin: (-shared[origin], origin))]

    def elsewhere(self, name: str) -> NameChange:
        """Of the words that the file uses less or more, those that others stopped or began to define."""
        changes, own = self._changes, self._changes[name].defined
        fewer = frozenset().union(*(changes[origin].used.dropped for origin in self.origins(name)))
        more = changes[name].used.added
        return NameChange(
            frozenset(word for word in fewer if self._dropped[word] > (word in own.dropped)),
            frozenset(word for word in more if self._added[word] > (word in own.added)),
        )


def _on_disk(path: str) -> bytes:
    try:
        return read_source(path) if os.path.isfile(path) else b""
    except UnreadableSource:
        return b""


def _compare(old: bytes, new: bytes) -> _Change:
    """A rough look at the text, since most changed files are never parsed."""
    texts = _text(old), _text(new)
    old_notes, new_notes = (
        Counter("".join(n.split()) for n in _NOTE_LINE.findall(t)) for t in texts
    )
    old_names, new_names = (frozenset(map("".join, _DEFINITION.findall(t))) for t in texts)
    old_words, new_words = (Counter(WORD.findall(text)) for text in texts)
    return _Change(
        old if old_notes else b"",
        old_notes - new_notes,
        new_notes - old_notes,
        NameChange(old_names - new_names, new_names - old_names),
        NameChange(frozenset(old_words - new_words), frozenset(new_words - old_words)),
    )


def _text(data: bytes) -> str:
    try:
        return decode(data)[0] if len(data) <= MAX_FILE_BYTES else ""
    except UnreadableSource:
        return ""
