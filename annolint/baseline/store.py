"""The baseline file. Every later release must open what this one writes; see docs/baseline.md."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from annolint.discovery import is_repository
from annolint.errors import AnnolintError
from annolint.files import write_atomically
from annolint.findings import Finding
from annolint.settings import Settings, path_below

NAME = "annolint-baseline.jsonl"
VERSION = 1
STALE_NOTE = "AL404"
DRIFT_CODES = (STALE_NOTE, "AL405")

_HEADER_KEY = "annolint-baseline"
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


class Entry(NamedTuple):
    path: str
    """Relative to the baseline's folder, with forward slashes."""
    code: str
    scope: str
    text: str
    measure: float | None = None
    """The least that the figure behind a threshold finding may be."""

    @property
    def key(self) -> tuple[str, str, str]:
        """What it is matched by within its file; re-spacing a note changes nothing."""
        return self.code, self.scope, "".join(self.text.split())


def relative_path(path: str, baseline: Path) -> str:
    """One name for a file, by whichever symlink it was reached."""
    return path_below(baseline.parent, path) or written_path(path, baseline)


def written_path(path: str, baseline: Path) -> str:
    """A baseline may also hold a file under the name of a symlink to it."""
    return os.path.relpath(path, baseline.parent).replace(os.sep, "/")


def entry_for(finding: Finding, path: str) -> Entry:
    # An accepted note is known by its code's digest, and stays accepted wherever that code moves.
    scope = "" if finding.code in DRIFT_CODES else finding.scope
    measure = None if finding.measure is None else round(finding.measure, 4)
    return Entry(path, finding.code, scope, finding.anchor, measure)


def folders_above(path: str, settings: Settings) -> Iterator[str]:
    """From a file's folder up to that of its settings or, with none, of its repository.

    First along the path as written, then from where its symlinks lead.
    """
    for spell in (os.path.abspath, os.path.realpath):
        if settings.file and not path_below(settings.root, path, spell):
            continue
        top = spell(settings.root) if settings.file else None
        for folder in map(str, Path(spell(path)).parents):
            yield folder
            if folder == top if top else is_repository(folder):
                break


def find_baseline(path: str, settings: Settings) -> Path | None:
    """The nearest one, whatever the working folder."""
    files = (os.path.join(folder, NAME) for folder in folders_above(path, settings))
    return next((Path(file) for file in files if os.path.isfile(file)), None)


def read_entries(baseline: Path) -> list[Entry]:
    try:
        text = baseline.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise AnnolintError(f"{baseline}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise AnnolintError(f"{baseline}: a baseline must be saved as UTF-8") from None
    entries, has_header = [], False
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(_CONFLICT_MARKERS):
            raise AnnolintError(
                f"{baseline}:{number}: unresolved merge conflict; delete the marker lines to keep "
                "both sides, then run `annolint check --update-baseline`"
            )
        try:
            row = json.loads(line) if line.strip() else None
            if isinstance(row, dict) and _HEADER_KEY in row:
                has_header = _check_version(row[_HEADER_KEY], baseline)
            elif line.strip():
                entries.append(_entry(row if has_header else None))
        except (ValueError, TypeError, RecursionError):
            expected = "a baseline entry" if has_header else f"the header {_header()}"
            raise AnnolintError(f"{baseline}:{number}: this line is not {expected}") from None
    return entries


def _header() -> str:
    return json.dumps({_HEADER_KEY: VERSION})


def _check_version(version: object, baseline: Path) -> bool:
    if type(version) is not int or version < 1:
        raise ValueError
    if version > VERSION:
        raise AnnolintError(
            f"{baseline}: this baseline has version {version}, and this annolint reads up to "
            f"version {VERSION}; upgrade annolint"
        )
    return True


def _entry(row: object) -> Entry:
    if not isinstance(row, dict):
        raise ValueError
    entry = Entry(**row)
    *texts, measure = entry
    if any(type(text) is not str for text in texts) or type(measure) not in (
        type(None),
        int,
        float,
    ):
        raise ValueError
    return entry


def write_entries(baseline: Path, entries: Iterable[Entry]) -> None:
    rows = (
        {key: value for key, value in entry._asdict().items() if value is not None}
        for entry in sorted(entries, key=lambda entry: (*entry[:4], entry.measure or 0))
    )
    lines = [_header(), *(json.dumps(row, ensure_ascii=False) for row in rows)]
    # The lone surrogates of an undecodable file name become JSON escapes.
    write_atomically(baseline, ("\n".join(lines) + "\n").encode("utf-8", "backslashreplace"))
