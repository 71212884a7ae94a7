"""Which files a command reads."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from annolint.errors import AnnolintError
from annolint.settings import Settings, SettingsFinder

_NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}

# True where the last pattern that matches excludes, False where it re-includes, else None.
_Matcher = Callable[[str], bool | None]
_IgnoreFiles = tuple[tuple[Path, _Matcher], ...]


@cache
def _matcher(patterns: tuple[str, ...]) -> _Matcher:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise AnnolintError(f"bad file pattern: {error}") from None
    return lambda path: spec.check_file(path).include


def matches(patterns: tuple[str, ...], path: str | Path, settings: Settings, end: str = "") -> bool:
    """`end` is "/" for a folder."""
    if not patterns:
        return False
    # In `.gitignore` syntax `./legacy` would silently match nothing.
    patterns = tuple(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns)
    return bool(_matcher(patterns)((settings.relative(path) or Path(path).name) + end))


def is_excluded(path: str | Path, settings: Settings) -> bool:
    return matches(settings.exclude, path, settings)


def discover(
    paths: Sequence[str], finder: SettingsFinder, force_exclude: bool = False
) -> list[str]:
    """Files named outright, and the Python files of folders less what is ignored or excluded."""
    found: dict[str, str] = {}
    for path in map(_normalised, paths or ["."]):
        if os.path.isdir(path):
            folder = Path(os.path.abspath(path))
            if not repository_root(folder):
                folder = Path(os.path.realpath(path))  # A symlink may lead into a repository.
            exclusions = force_exclude or not _is_excluded_folder(path, finder)
            files = list(_walk(Path(path), folder, _inherited_ignores(folder), finder, exclusions))
        elif os.path.isfile(path):
            files = [] if force_exclude and is_excluded(path, finder.for_file(path)) else [path]
        else:
            problem = "not a regular file" if os.path.exists(path) else "no such file or folder"
            raise AnnolintError(f"{path}: {problem}")
        for file in files:
            found.setdefault(os.path.realpath(file), os.path.normpath(file))
    return list(found.values())


def _normalised(path: str) -> str:
    """After a symlink, `..` leaves the link's target, so it cannot just be struck out."""
    is_plain = os.path.realpath(os.path.normpath(path)) == os.path.realpath(path)
    return path if is_plain else os.path.realpath(path)


def _is_excluded_folder(folder: str, finder: SettingsFinder) -> bool:
    settings = finder.for_file(folder)
    return settings.relative(folder) not in (None, ".") and matches(
        settings.exclude, folder, settings, "/"
    )


def _ignore_file(folder: Path, name: str = ".gitignore") -> _IgnoreFiles:
    if not (os.path.isfile(folder / name) and os.access(folder / name, os.R_OK)):
        return ()
    lines = (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines()
    return ((folder, _matcher(tuple(filter(_is_usable, lines)))),)


def _is_usable(pattern: str) -> bool:
    """git skips a pattern that it cannot read, where pathspec raises."""
    try:
        _matcher((pattern,))
    except AnnolintError:
        return False
    return True


def is_repository(folder: str | Path) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def repository_root(folder: Path) -> Path | None:
    return next(filter(is_repository, (folder, *folder.parents)), None)


def _inherited_ignores(folder: Path) -> _IgnoreFiles:
    """From the repository's root down; none for a folder that is ignored, yet was asked for."""
    root = repository_root(folder) or folder
    ignores = _ignore_file(root, ".git/info/exclude")
    for parent in reversed([parent for parent in folder.parents if parent.is_relative_to(root)]):
        ignores += _ignore_file(parent)
    return () if _is_ignored(folder, "/", ignores) else ignores


def _is_ignored(path: Path, end: str, ignores: _IgnoreFiles) -> bool:
    for folder, matcher in reversed(ignores):
        if path != folder:
            verdict = matcher(path.relative_to(folder).as_posix() + end)
            if verdict is not None:
                return verdict
    return False


def _walk(
    folder: Path, absolute: Path, ignores: _IgnoreFiles, finder: SettingsFinder, exclusions: bool
) -> Iterator[str]:
    """`absolute` is the folder as the ignore files know it."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        yield str(folder)  # Reading it gives an AL001, and the rest is still checked.
        return
    ignores += _ignore_file(absolute)
    settings = finder.for_folder(folder)
    for entry in entries:
        end = "/" if entry.is_dir(follow_symlinks=False) else ""
        if not (_may_hold_source(entry) if end else _is_source(entry)):
            continue
        path = absolute / entry.name
        if _is_ignored(path, end, ignores):
            continue
        if exclusions and matches(settings.exclude, entry.path, settings, end):
            continue
        if end:
            yield from _walk(folder / entry.name, path, ignores, finder, exclusions)
        else:
            yield entry.path


def _is_source(entry: os.DirEntry[str]) -> bool:
    # `is_file` raises for a symlink that loops, or that leads where we may not look.
    return entry.name.endswith(".py") and (
        os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
    )


def _may_hold_source(folder: os.DirEntry[str]) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SOURCE:
        return False
    return not any(os.path.exists(f"{folder.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
