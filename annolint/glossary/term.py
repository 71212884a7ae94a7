"""A glossary entry, and the places where a text uses one."""

from __future__ import annotations

from typing import NamedTuple

from annolint.notes.model import Span


class Term(NamedTuple):
    """docs/glossary.md describes each field."""

    en: str
    zh: str
    topic: str
    """The stem of the file that first defines the term."""
    definition: str = ""
    abbreviation: str | None = None
    introduce: bool = False
    aliases: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    rewrites: tuple[tuple[str, str], ...] = ()
    ambiguous: tuple[str, ...] = ()
    short: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    exceptions: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()

    @property
    def full_names(self) -> tuple[str, ...]:
        return (self.zh, self.en, *self.aliases)

    @property
    def corrections(self) -> dict[str, str | None]:
        """Each form that is wrong with no cue, and what replaces it if that is certain."""
        return {
            **dict.fromkeys(self.variants, self.zh),
            **dict(self.rewrites),
            **dict.fromkeys(self.ambiguous),
        }


class TermMention(NamedTuple):
    span: Span
    term: Term


class WrongTerm(NamedTuple):
    span: Span
    term: Term
    suggestion: str
    replacement: str | None
    """The text for `fix_span`, or None where the author has to choose."""
    fix_span: Span
    """`span` and any space beside it that the fix makes needless."""
