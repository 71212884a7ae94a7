"""One glossary file, read and checked."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from annolint.errors import AnnolintError
from annolint.glossary.text import has_han

FORMAT_VERSION = 1


def _is_text(value: object) -> bool:
    # Fixes write these into comments, where a line break would turn the rest into code.
    return (
        isinstance(value, str) and bool(value.strip()) and value.replace("\u3000", "").isprintable()
    )


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_table(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_text, (*value, *value.values())))


_Kind = tuple[Callable[[object], bool], str]
_TEXT: _Kind = (_is_text, "one line of text")
_LIST: _Kind = (_is_list, 'a list of one-line texts, such as ["甲", "乙"]')
_SWITCH: _Kind = (lambda value: isinstance(value, bool), "true or false")
_KINDS: dict[str, _Kind] = {
    "zh": _TEXT,
    "abbreviation": _TEXT,
    "definition": (lambda value: isinstance(value, str), "text"),
    "introduce": _SWITCH,
    "enabled": _SWITCH,
    "rewrites": (_is_table, 'a table of one-line texts, such as { "错" = "对" }'),
    **dict.fromkeys(
        ("aliases", "variants", "ambiguous", "short", "cues", "exceptions", "unless"), _LIST
    ),
}


def glossary_error(path: Path, problem: str, term: str | None = None) -> AnnolintError:
    place = f'{path}: term "{term}"' if term is not None else path
    return AnnolintError(f"glossary {place}: {problem}")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f'; did you mean "{near}"?' for near in get_close_matches(word, choices, n=1))


def read_entries(path: Path, data: bytes) -> dict[str, dict[str, Any]]:
    """The file's tables by English name, with known keys of the right types."""
    table = _parse(path, data)
    version = table.pop("version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise glossary_error(path, f"version must be a whole number such as {FORMAT_VERSION}")
    if version > FORMAT_VERSION:
        raise glossary_error(path, f"format version {version} needs a newer annolint")
    entries = table.pop("terms", {})
    for key in table:
        hint = did_you_mean(key, ("version", "terms")) or '; a term starts with [terms."its name"]'
        raise glossary_error(path, f'unknown key "{key}"{hint}')
    if not isinstance(entries, dict):
        raise glossary_error(path, 'write each term as a table: [terms."its English name"]')
    for name, entry in entries.items():
        if problem := _find_problem(name, entry):
            raise glossary_error(path, problem, name)
    return entries


def _parse(path: Path, data: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise glossary_error(path, "not UTF-8; save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise glossary_error(path, f"not valid TOML: {error}") from None


def _find_problem(name: str, entry: object) -> str | None:
    if not _is_text(name) or not isinstance(entry, dict):
        return 'write each term as a table: [terms."its English name"]'
    for key, value in entry.items():
        if key not in _KINDS:
            hint = did_you_mean(key, _KINDS) or f"; the keys are {', '.join(_KINDS)}"
            return f'unknown key "{key}"{hint}'
        is_valid, expected = _KINDS[key]
        if not is_valid(value):
            return f"{key} must be {expected}"
        if key in ("variants", "rewrites", "ambiguous", "short"):
            for form in value:
                if not has_han(form):
                    return f'{key}: "{form}" has no Chinese character, and English always passes'
    return None
