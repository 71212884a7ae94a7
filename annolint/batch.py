"""`check` over many files: cache, workers and fixes. A run served by the cache loads no rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from annolint.baseline.filtering import new_findings
from annolint.cache import Cache
from annolint.errors import AnnolintError, UnreadableSource
from annolint.files import file_size, read_source, write_atomically
from annolint.findings import Finding
from annolint.parallel import collector_paused, map_files
from annolint.settings import Settings, SettingsFinder

if TYPE_CHECKING:
    from annolint.drift.past import Past
    from annolint.source.document import Placement


class Options(NamedTuple):
    fix: bool = False
    move_notes: Placement | None = None
    diff: bool = False
    """Show the changes instead of writing them."""
    cache: bool = True
    jobs: int | None = None
    since: str | None = None
    """The git revision that `stale-note` compares with."""
    baseline: bool = True
    """Leave out the findings that the project's baseline records."""


class Task(NamedTuple):
    path: str
    settings: Settings
    options: Options
    cache: Cache | None = None
    data: bytes | None = None
    """Source that came from standard input, and so is never written back."""
    past: Past | None = None


class Outcome(NamedTuple):
    path: str
    findings: list[Finding]
    changed: bool = False
    diff: str = ""
    data: bytes | None = None
    """The changed source, for a task that brought its own."""
    misread: bool = False
    """Its notes were moved, and the `placement` setting now reads them from the wrong side."""
    error: str = ""
    """Why a change was not made."""


def check_files(paths: Sequence[str], finder: SettingsFinder, options: Options) -> list[Outcome]:
    caches: dict[int, Cache] = {}
    outcomes: dict[str, Outcome] = {}
    tasks = []
    pasts = _pasts(dict.fromkeys(paths), options)
    for path in paths:
        settings = finder.for_file(path)
        if options.cache and id(settings) not in caches:
            caches[id(settings)] = Cache(settings)
        task = Task(path, settings, options, caches.get(id(settings)), past=pasts.get(path))
        if (findings := _remembered(task)) is None:
            tasks.append(task)
        else:
            outcomes[path] = Outcome(path, findings)
    sizes = [file_size(task.path) for task in tasks]
    for outcome in map_files(_check, tasks, sizes, options.jobs):
        outcomes[outcome.path] = outcome
    return [_less_baseline(outcomes[path], finder.for_file(path), options) for path in paths]


def check_task(task: Task) -> Outcome:
    """One file or buffer, with the findings that `check_files` would give."""
    past = _pasts({task.path: task.data}, task.options).get(task.path)
    with collector_paused():
        outcome = _check(task._replace(past=past))
    return _less_baseline(outcome, task.settings, task.options)


def _pasts(sources: dict[str, bytes | None], options: Options) -> dict[str, Past]:
    if options.since is None:
        return {}
    from annolint.drift.past import find_pasts

    return find_pasts(sources, options.since)


def _less_baseline(outcome: Outcome, settings: Settings, options: Options) -> Outcome:
    if not options.baseline:
        return outcome
    return outcome._replace(findings=new_findings(outcome.findings, outcome.path, settings))


def _remembered(task: Task) -> list[Finding] | None:
    if task.cache is None or task.options.move_notes or task.past:
        return None
    try:
        findings = task.cache.load(task.path, read_source(task.path))
    except UnreadableSource:
        return None
    has_work = task.options.fix and any(finding.fixable for finding in findings or ())
    return None if has_work else findings


def _check(task: Task) -> Outcome:
    from dataclasses import replace

    from annolint import engine
    from annolint.edits import unified_diff
    from annolint.source.reader import read_document

    path, settings, options = task.path, task.settings, task.options
    engine.validate(settings)
    try:
        data = read_source(path) if task.data is None else task.data
        original = read_document(data, path, settings.placement)
    except UnreadableSource as error:
        return Outcome(path, engine.unreadable_findings(error, path, settings))
    try:
        document, misread = original, False
        if options.move_notes:
            from annolint.placement import move_notes
            from annolint.source.rereading import placed

            document = move_notes(original, options.move_notes, settings.placement)
            read_as = placed(document, settings.placement).placement
            misread = document.data != data and read_as != options.move_notes
            settings = replace(settings, placement=options.move_notes)
        before = engine.analyze(document, settings, task.past)
        after = engine.fix(before) if options.fix else before
        document = after.context.document
        changed = document.data != data
        if changed and not options.diff and task.data is None:
            write_atomically(path, document.data, expected=data)
    except AnnolintError as error:
        findings = engine.analyze(original, task.settings, task.past).findings
        return Outcome(path, findings, error=str(error))
    if task.cache and after.context.cacheable and not options.move_notes:
        task.cache.store(path, document.data, after.findings, after.context.dependencies)
    original.close()
    return Outcome(
        path,
        after.findings,
        changed=changed,
        diff=unified_diff(original, document) if changed and options.diff else "",
        data=None if task.data is None else document.data,
        misread=misread,
    )
