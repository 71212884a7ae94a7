"""`--update-baseline` and `--accept`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from annolint.baseline import store
from annolint.baseline.filtering import UNREADABLE_FILE, new_findings
from annolint.baseline.lock import locked
from annolint.baseline.store import Entry
from annolint.batch import Options, Outcome, check_files
from annolint.discovery import discover, is_repository
from annolint.errors import AnnolintError
from annolint.files import read_source
from annolint.selection import select_rules
from annolint.settings import SettingsFinder, path_below
from annolint.source.reader import read_document

_DEFAULTS = Options()


class Update(NamedTuple):
    outcomes: list[Outcome]
    """With the findings that are left: those of files that could not be read."""
    sizes: dict[Path, int]
    """How many entries each baseline holds now. None is created to hold nothing."""


def update_baseline(
    paths: Sequence[str],
    finder: SettingsFinder,
    options: Options = _DEFAULTS,
    force_exclude: bool = False,
) -> Update:
    """Record today's findings. Entries of other files, and of rules that are off, stay."""
    files = discover(paths, finder, force_exclude)
    outcomes = check_files(files, finder, options._replace(baseline=False))
    folders = [Path(path) for path in paths or ["."] if os.path.isdir(path)]
    sizes = {}
    for baseline, governed in _by_baseline(outcomes, finder).items():
        refresh = partial(_refresh, baseline, governed, folders, finder)
        if (size := _rewrite(baseline, refresh)) or baseline.exists():
            sizes[baseline] = size
    left = (new_findings(o.findings, o.path, finder.for_file(o.path)) for o in outcomes)
    return Update([o._replace(findings=next(left)) for o in outcomes], sizes)


def accept(places: Sequence[tuple[str, int]], finder: SettingsFinder, options: Options) -> None:
    """Record the drift findings at these paths and lines, or none if one place has none."""
    since = options.since or "HEAD"
    reading = Options(cache=False, jobs=options.jobs, since=since, baseline=False)
    accepted = []
    for path, line in places:
        if not os.path.isfile(path):
            raise AnnolintError(f"{path}: no such file")
        (outcome,) = check_files([path], finder, reading)
        drift = [finding for finding in outcome.findings if finding.code in store.DRIFT_CODES]
        if not (chosen := [finding for finding in drift if finding.line == line]):
            lines = ", ".join(map(str, sorted({finding.line for finding in drift})))
            hint = (
                f"this file's are on line {lines}"
                if lines
                else "give the `--since` that reported it"
            )
            raise AnnolintError(f"{path}:{line}: no drift finding since {since} to accept; {hint}")
        accepted.append(outcome._replace(findings=chosen))
    for baseline, governed in _by_baseline(accepted, finder).items():
        added = {entry for outcome in governed for entry in _entries(outcome, baseline)}
        _rewrite(baseline, partial(_with, added))


def _with(added: set[Entry], entries: list[Entry]) -> list[Entry]:
    return [*entries, *added.difference(entries)]


def _rewrite(baseline: Path, change: Callable[[list[Entry]], list[Entry]]) -> int:
    with locked(baseline):
        entries = change(store.read_entries(baseline))
        if entries or baseline.exists():
            store.write_entries(baseline, entries)
    return len(entries)


def _entries(outcome: Outcome, baseline: Path) -> list[Entry]:
    name = store.relative_path(outcome.path, baseline)
    return [store.entry_for(finding, name) for finding in outcome.findings]


def _refresh(
    baseline: Path,
    outcomes: Iterable[Outcome],
    folders: Sequence[Path],
    finder: SettingsFinder,
    entries: list[Entry],
) -> list[Entry]:
    held: dict[str, list[Entry]] = {}
    for entry in entries:
        held.setdefault(entry.path, []).append(entry)
    for name in list(held):
        file = baseline.parent / name
        if not os.path.exists(file) and any(_is_under(folder, file) for folder in folders):
            del held[name]
    for outcome in outcomes:
        if any(finding.code == UNREADABLE_FILE for finding in outcome.findings):
            continue
        name = store.relative_path(outcome.path, baseline)
        aliased = held.pop(store.written_path(outcome.path, baseline), [])
        old = [entry._replace(path=name) for entry in held.get(name) or aliased]
        new = _entries(outcome, baseline)
        judged = select_rules(finder.for_file(outcome.path)).reported
        # No run can tell that an acceptance is spent, since a run with another `--since` may need it.
        reviews = {entry for entry in old + new if entry.code == store.STALE_NOTE}
        others = [entry for entry in old if entry.code not in judged] + new
        held[name] = [entry for entry in others if entry not in reviews]
        held[name] += _still_noted(reviews, outcome.path)
    return [entry for group in held.values() for entry in group]


def _is_under(folder: Path, file: Path) -> bool:
    return bool(path_below(folder, file, os.path.abspath) or path_below(folder, file))


def _still_noted(reviews: set[Entry], path: str) -> list[Entry]:
    notes = read_document(read_source(path), path).tagged_notes if reviews else ()
    said = {"".join(note.text.split()) for note in notes}
    return [entry for entry in reviews if entry.key[2].rpartition("@")[0] in said]


def _by_baseline(outcomes: Sequence[Outcome], finder: SettingsFinder) -> dict[Path, list[Outcome]]:
    """A new baseline goes beside the settings, else to the repository's root, else above the files."""
    grouped: dict[Path, list[Outcome]] = {}
    homeless = []
    for outcome in outcomes:
        settings = finder.for_file(outcome.path)
        repositories = filter(is_repository, store.folders_above(outcome.path, settings))
        if baseline := store.find_baseline(outcome.path, settings):
            grouped.setdefault(baseline, []).append(outcome)
        elif top := (settings.root if settings.file else next(repositories, None)):
            grouped.setdefault(Path(top, store.NAME), []).append(outcome)
        else:
            homeless.append(outcome)
    if homeless:
        folder = Path(os.path.commonpath([Path(os.path.abspath(o.path)).parent for o in homeless]))
        home = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
        grouped.setdefault(home / store.NAME, []).extend(homeless)
    return grouped
