"""The "did you mean" in messages."""

from __future__ import annotations

from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, sorted(choices), n=1)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause to append to an error message; empty where nothing is close."""
    match = nearest(word, choices)
    return f"; did you mean `{match}`?" if match else ""
