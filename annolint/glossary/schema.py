"""One glossary file, read and checked."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from annolint.errors import AnnolintError
from annolint.notes.writing import has_han, narrow
from annolint.settings import read_toml
from annolint.suggestions import did_you_mean

FORMAT_VERSION = 1
_TERM_FORM = 'write each term as a table: [terms."its English name"]'


def _line(value: object) -> str:
    # Fixes write these into comments, where a line break would turn the rest into code.
    if (
        isinstance(value, str)
        and value.strip()
        and (value.isprintable() or narrow(value).isprintable())
    ):
        return value.strip()
    raise ValueError("one line of text")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text")
    return " ".join(value.split())


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _lines(value: object) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise ValueError('a list, such as ["甲", "乙"]')
    try:
        return tuple(map(_line, value))
    except ValueError:
        raise ValueError("a list with one line of text in each item") from None


def _chinese_lines(value: object) -> tuple[str, ...]:
    lines = _lines(value)
    if not all(map(has_han, lines)):
        raise ValueError("forms that contain Chinese (English terms always pass)")
    return lines


def _rewrites(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, dict):
        raise ValueError('a table, such as { "错" = "对" }')
    return tuple(zip(_chinese_lines(list(value)), map(_line, value.values()), strict=True))


_READERS: dict[str, Callable[[object], object]] = {
    "zh": _line,
    "definition": _text,
    "abbreviation": _line,
    "introduce": _switch,
    "aliases": _lines,
    "variants": _chinese_lines,
    "rewrites": _rewrites,
    "ambiguous": _chinese_lines,
    "short": _chinese_lines,
    "cues": _lines,
    "exceptions": _lines,
    "unless": _lines,
    "enabled": _switch,
}


def term_error(path: Path, name: str, problem: str) -> AnnolintError:
    return AnnolintError(f"{path}: glossary term `{name}`: {problem}")


def read_entries(path: Path) -> dict[str, dict[str, Any]]:
    """The keys that the file gives for each English name, as `Term` holds them."""
    table = read_toml(path)
    version = table.pop("version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise AnnolintError(f"{path}: the glossary's `version` must be a number, such as 1")
    if version > FORMAT_VERSION:
        raise AnnolintError(f"{path}: glossary version {version} needs a newer annolint")
    entries = table.pop("terms", {})
    for key in table:
        hint = did_you_mean(key, ("version", "terms"))
        raise AnnolintError(f"{path}: unknown glossary key `{key}` ({_TERM_FORM}){hint}")
    if not isinstance(entries, dict):
        raise AnnolintError(f"{path}: in a glossary, {_TERM_FORM}")
    return {name: _read_entry(path, name, entry) for name, entry in entries.items()}


def _read_entry(path: Path, name: str, entry: object) -> dict[str, Any]:
    if not (name.strip() and name.isprintable() and isinstance(entry, dict)):
        raise term_error(path, name, _TERM_FORM)
    values = {}
    for key, value in entry.items():
        if key not in _READERS:
            hint = did_you_mean(key, _READERS) or f"; the keys are {', '.join(_READERS)}"
            raise term_error(path, name, f"unknown key `{key}`{hint}")
        try:
            values[key] = _READERS[key](value)
        except ValueError as expected:
            raise term_error(path, name, f"`{key}` must be {expected}, not {value!r}") from None
    return values
