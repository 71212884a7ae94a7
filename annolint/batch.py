"""`check` over many files: cache, workers and fixes. A run served by the cache loads no rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from annolint.cache import Cache
from annolint.errors import AnnolintError, UnreadableSource
from annolint.files import file_size, read_source, write_atomically
from annolint.findings import Finding
from annolint.parallel import map_files
from annolint.settings import Settings, SettingsFinder

if TYPE_CHECKING:
    from annolint.source.document import Placement


class Options(NamedTuple):
    fix: bool = False
    move_notes: Placement | None = None
    diff: bool = False
    """Show the changes instead of writing them."""
    cache: bool = True
    jobs: int | None = None


class Task(NamedTuple):
    path: str
    settings: Settings
    options: Options
    cache: Cache | None = None
    data: bytes | None = None
    """Source that came from standard input, and so is never written back."""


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
    for path in paths:
        settings = finder.for_file(path)
        if options.cache and id(settings) not in caches:
            caches[id(settings)] = Cache(settings)
        task = Task(path, settings, options, caches.get(id(settings)))
        if (findings := _remembered(task)) is None:
            tasks.append(task)
        else:
            outcomes[path] = Outcome(path, findings)
    sizes = [file_size(task.path) for task in tasks]
    for outcome in map_files(check_task, tasks, sizes, options.jobs):
        outcomes[outcome.path] = outcome
    return [outcomes[path] for path in paths]


def _remembered(task: Task) -> list[Finding] | None:
    if task.cache is None or task.options.move_notes:
        return None
    try:
        findings = task.cache.load(task.path, read_source(task.path))
    except UnreadableSource:
        return None
    has_work = task.options.fix and any(finding.fixable for finding in findings or ())
    return None if has_work else findings


def check_task(task: Task) -> Outcome:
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
        document = original
        if options.move_notes:
            from annolint.placement import move_notes

            document = move_notes(original, options.move_notes)
            settings = replace(settings, placement=options.move_notes)
        before = engine.analyze(document, settings)
        after = engine.fix(before) if options.fix else before
        document = after.context.document
        changed = document.data != data
        if changed and not options.diff and task.data is None:
            write_atomically(path, document.data, expected=data)
    except AnnolintError as error:
        return Outcome(path, engine.analyze(original, task.settings).findings, error=str(error))
    if task.cache and not options.move_notes:
        task.cache.store(path, document.data, after.findings, after.context.dependencies)
    misread = bool(options.move_notes and changed) and (
        read_document(document.data, path, task.settings.placement).placement != options.move_notes
    )
    return Outcome(
        path,
        after.findings,
        changed=changed,
        diff=unified_diff(original, document) if changed and options.diff else "",
        data=None if task.data is None else document.data,
        misread=misread,
    )
