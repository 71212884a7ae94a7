"""Which findings a baseline lets pass."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from annolint.baseline.store import (
    DRIFT_CODES,
    Entry,
    entry_for,
    find_baseline,
    read_entries,
    relative_path,
    written_path,
)
from annolint.findings import Finding
from annolint.language import Text
from annolint.settings import Settings

UNREADABLE_FILE = "AL001"

_FELL = Text("{message}; the baseline records {least:.1f}%", "{message}；基线记录的是 {least:.1f}%")


def new_findings(findings: Sequence[Finding], path: str, settings: Settings) -> list[Finding]:
    """One file's findings, less those that its project's baseline records."""
    baseline = find_baseline(path, settings)
    if baseline is None:
        return list(findings)
    name, status = relative_path(path, baseline), baseline.stat()
    stamp = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    recorded: dict[tuple[str, str, str], list[float]] = {}
    by_path = _by_path(baseline, stamp)
    for entry in by_path.get(name) or by_path.get(written_path(path, baseline)) or ():
        recorded.setdefault(entry.key, []).append(entry.measure or 0)
    new = []
    for finding in findings:
        entry = entry_for(finding, name)
        floors = recorded.get(entry.key)
        if not floors or finding.code == UNREADABLE_FILE:
            new.append(finding)
        elif entry.measure is None:
            # A recorded finding excuses one, not its copies; a review holds for the same code anywhere.
            if finding.code not in DRIFT_CODES:
                floors.pop()
        elif met := [floor for floor in floors if floor <= entry.measure]:
            floors.remove(max(met))
        else:
            message = _FELL.format(message=finding.message, least=min(floors) * 10 // 1 / 10)
            new.append(finding._replace(message=message))
    return new


@lru_cache(maxsize=16)
def _by_path(baseline: Path, stamp: tuple[int, ...]) -> dict[str, list[Entry]]:
    """The stamp makes a long-lived process, such as the language server, see a rewritten file."""
    grouped: dict[str, list[Entry]] = {}
    for entry in read_entries(baseline):
        grouped.setdefault(entry.path, []).append(entry)
    return grouped
