"""For each checked file, the earlier source that its notes come from."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from annolint.drift.git import Repository, require_repository
from annolint.drift.wording import WORD
from annolint.errors import UnreadableSource
from annolint.files import read_source
from annolint.source.limits import MAX_FILE_BYTES
from annolint.source.modules import module_paths
from annolint.source.reader import decode

_NOTE_LINE = re.compile(r"【(?:结构|数据流|算法|工程)层】[^\r\n]*")
_FROM_IMPORT = re.compile(r"^[ \t]*from +([\w.]+) +import\b", re.MULTILINE)
_CONFIG_WORD = re.compile(
    r"\b(?:class|import) [^\n#]{0,200}(?:Config|Args)\b|^ +\w+(?:Config|Args),", re.MULTILINE
)
_CONFIG_CLASS = re.compile(r"^class \w*(?:Config|Args)\b", re.MULTILINE)
_DEFINITION = re.compile(
    r"^[ \t]*(?:async )?(?:def |class |self\.)?(\w+) ?[(:=]|[(,] ?(\w+)[:=]", re.MULTILINE
)


class NameChange(NamedTuple):
    """The names that one file stopped defining, and those that it started to."""

    dropped: frozenset[str]
    added: frozenset[str]


class Import(NamedTuple):
    """A changed file that a checked one imports from."""

    path: str
    old: bytes
    new: bytes


class Past(NamedTuple):
    sources: tuple[bytes, ...]
    """The file's own earlier version, then those of the files that its other notes left."""
    elsewhere: tuple[NameChange, ...] = ()
    """What the other files may have renamed."""
    imports: tuple[tuple[str, Import], ...] = ()
    """Each with its module's name as the file writes it, which is empty for a config beside it."""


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
                edited[str(Path(repository.root, name))] = Import(name, old, new)
    # Following the notes, not git's guess at renames, also covers a class that moved to another
    # file and a rename that is not staged.
    left: dict[str, list[str]] = {}
    dropped: dict[str, list[str]] = {}
    for name, change in changes.items():
        for line in change.left:
            left.setdefault(line, []).append(name)
        for word in change.defined.dropped:
            dropped.setdefault(word, []).append(name)
    pasts = {}
    for name in changes.keys() & checked.keys():
        shared = Counter(o for line in changes[name].arrived for o in left.get(line, ()))
        origins = [name, *sorted(shared, key=lambda origin: (-shared[origin], origin))]
        if earlier := tuple(filter(None, (changes[origin].old for origin in origins))):
            fewer = frozenset().union(*(changes[origin].used.dropped for origin in origins))
            others = {other for word in fewer for other in dropped.get(word, ())} - {name}
            more = changes[name].used.added
            defined = (changes[other].defined for other in sorted(others))
            elsewhere = (NameChange(gone & fewer, added & more) for gone, added in defined)
            pasts[checked[name]] = Past(earlier, tuple(filter(all, elsewhere)))
    finder = _ImportFinder(edited)
    for name, path in checked.items() if edited else ():
        data = held.get(name) or _on_disk(path)
        is_comparable = path in pasts or name not in changes
        if is_comparable and (imports := tuple(finder.find(path, _text(data)))):
            pasts[path] = pasts.get(path, Past((data,)))._replace(imports=imports)
    return pasts


class _ImportFinder:
    def __init__(self, edited: Mapping[str, Import]) -> None:
        """`edited` goes by real path."""
        self._edited = edited
        self._stems = {Path(path).stem for path in edited}
        self._configs = {
            os.path.dirname(path): file
            for path, file in edited.items()
            if _CONFIG_CLASS.search(_text(file.old))
        }

    def find(self, path: str, text: str) -> Iterator[tuple[str, Import]]:
        if not _NOTE_LINE.search(text):
            return
        found = []
        modules = dict.fromkeys(_FROM_IMPORT.findall(text))
        for module in (name for name in modules if name.rpartition(".")[2] in self._stems):
            source = next(filter(os.path.isfile, module_paths(path, module)), None)
            if source and (file := self._edited.get(os.path.realpath(source))):
                found.append(file)
                yield module, file
        # A file that names no config class is most likely handed the one beside it.
        beside = self._configs.get(os.path.dirname(os.path.realpath(path)))
        if beside and beside not in found and not _CONFIG_WORD.search(text):
            yield "", beside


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
