"""The public Python API. Like `annolint check`, it never imports or runs what it reads."""

from __future__ import annotations

import os
from collections.abc import Iterable

from annolint.batch import Options, Outcome, Task, check_files, check_task
from annolint.discovery import discover
from annolint.errors import AnnolintError
from annolint.findings import Finding
from annolint.settings import SettingsFinder, find_settings
from annolint.source.reader import decode, encode

__all__ = ["AnnolintError", "Finding", "check_paths", "check_source", "fix_source"]

StrPath = str | os.PathLike[str]

_BOM = "\ufeff"


def check_paths(paths: Iterable[StrPath] | StrPath) -> list[Finding]:
    """The findings of files and folders, each under its nearest settings. Writes nothing."""
    given = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
    finder = SettingsFinder()
    files = discover([os.fspath(path) for path in given], finder) if given else []
    outcomes = check_files(files, finder, Options(cache=False, jobs=1))
    return [finding for outcome in outcomes for finding in outcome.findings]


def check_source(source: str | bytes, path: StrPath = "<source>") -> list[Finding]:
    """The findings of source held in memory; `path` names it and selects its settings."""
    return _run(source, path, Options()).findings


def fix_source(source: str, path: StrPath = "<source>") -> str:
    """The source with every safe fix made. Only comments change."""
    outcome = _run(source, path, Options(fix=True))
    if outcome.error:
        raise AnnolintError(outcome.error)
    if not (outcome.changed and outcome.data):
        return source
    text, encoding = decode(encode(source))
    if text != source.removeprefix(_BOM):
        raise AnnolintError(f"{path}: not changed, because {encoding} cannot encode all of it")
    return _BOM * source.startswith(_BOM) + decode(outcome.data)[0]


def _run(source: str | bytes, path: StrPath, options: Options) -> Outcome:
    data = encode(source) if isinstance(source, str) else source
    name = os.fspath(path)
    return check_task(Task(name, find_settings(name), options, data=data))
