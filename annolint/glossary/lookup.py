"""The loaded glossary, and what it finds in a text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

from annolint.glossary.cues import is_cued, is_verb
from annolint.glossary.term import Term, TermMention, WrongTerm
from annolint.glossary.text import Haystack, fold, is_latin
from annolint.notes.model import Span
from annolint.notes.writing import has_han, is_han, narrow

_Found = TypeVar("_Found", TermMention, WrongTerm)


class Glossary:
    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)

    def search(self, query: str) -> tuple[Term, ...]:
        """Terms that match: whole names first, then parts of names, then definitions."""
        wanted = _loose(query)
        exact, partial, described = [], [], []
        for term in self.terms:
            forms = (*term.full_names, term.abbreviation or "", *term.corrections, *term.short)
            names = [_loose(form) for form in forms if form]
            if wanted in names:
                exact.append(term)
            elif any(wanted in name for name in names):
                partial.append(term)
            elif wanted in _loose(term.definition):
                described.append(term)
        return (*exact, *partial, *described)

    def find_wrong(self, text: str) -> tuple[WrongTerm, ...]:
        """Wrong forms in order. Once their replacements are made, nothing is left to replace."""
        if not has_han(text):
            return ()
        found = self._scan(text)
        if found and any(wrong.replacement for wrong in self._scan(apply_fixes(text, found))):
            return tuple(wrong._replace(replacement=None) for wrong in found)
        return found

    def find_mentions(self, text: str) -> tuple[TermMention, ...]:
        """Names and abbreviations in order; of two that overlap, the longer."""
        haystack = Haystack(text)
        found = []
        for phrase, term, exact in self._names:
            if phrase not in haystack.folded:
                continue
            exceptions = [form for form in map(fold, term.exceptions) if form != phrase]
            for span in haystack.find(phrase):
                start, end = place = haystack.locate(span)
                if exact in (None, narrow(text[start:end])) and not haystack.is_within(
                    span, exceptions
                ):
                    found.append(TermMention(place, term))
        return _longest(found)

    def _scan(self, text: str) -> tuple[WrongTerm, ...]:
        haystack = Haystack(text)
        folded = haystack.folded
        corrections = self._corrections if self._any_correction.search(folded) else ()
        found = [
            _describe(text, haystack.locate(span), term, right)
            for phrase, term, right in corrections
            if phrase in folded
            for span in self._unexcused(haystack, phrase, term)
            if not is_verb(folded, span)
        ]
        found += [
            _describe(text, haystack.locate(span), term, term.zh)
            for phrase, term, cues in self._short_forms
            if phrase in folded and any(cue in folded for cue in cues)
            for span in self._unexcused(haystack, phrase, term)
            if is_cued(folded, span, cues, self._short_words)
        ]
        return _longest(found) if found else ()

    def _unexcused(self, haystack: Haystack, phrase: str, term: Term) -> Iterator[Span]:
        """Occurrences that are part of no correct name or exception, in a text on our subject."""
        if haystack.has_any(map(fold, term.unless)):
            return
        innocent = (*self._chinese_names, *map(fold, term.exceptions))
        longer = [other for other in innocent if phrase in other]
        for span in haystack.find(phrase):
            if not (haystack.is_within(span, longer) or haystack.is_cited(span)):
                yield span

    @cached_property
    def _any_correction(self) -> re.Pattern[str]:
        return re.compile("|".join(re.escape(phrase) for phrase, _, _ in self._corrections))

    @cached_property
    def _corrections(self) -> list[tuple[str, Term, str | None]]:
        return [
            (fold(wrong), term, right)
            for term in self.terms
            for wrong, right in term.corrections.items()
        ]

    @cached_property
    def _short_forms(self) -> list[tuple[str, Term, tuple[str, ...]]]:
        return [
            (fold(word), term, tuple(map(fold, term.cues)))
            for term in self.terms
            for word in term.short
        ]

    @cached_property
    def _short_words(self) -> list[str]:
        """With the full names, so that a half-corrected list is still a list."""
        return [name for word, term, _ in self._short_forms for name in (word, fold(term.zh))]

    @cached_property
    def _chinese_names(self) -> list[str]:
        return [fold(name) for term in self.terms for name in term.full_names if has_han(name)]

    @cached_property
    def _names(self) -> list[tuple[str, Term, str | None]]:
        """Each folded name, its term, and its exact spelling if case matters."""
        names: list[tuple[str, Term, str | None]] = []
        for term in self.terms:
            spellings = {fold(name) for name in term.full_names}
            spellings |= {name.replace("-", " ") for name in spellings}
            names += [(name, term, None) for name in sorted(spellings)]
            if term.abbreviation:
                names.append((fold(term.abbreviation), term, narrow(term.abbreviation)))
        return names


def apply_fixes(text: str, found: Iterable[WrongTerm]) -> str:
    pieces, done = [], 0
    for wrong in found:
        if wrong.replacement is not None:
            pieces += [text[done : wrong.fix_span.start], wrong.replacement]
            done = wrong.fix_span.end
    return "".join(pieces) + text[done:]


def _loose(text: str) -> str:
    return fold(text).replace(" ", "").replace("-", "").replace("_", "")


def _longest(found: list[_Found]) -> tuple[_Found, ...]:
    kept, taken = [], set[int]()
    for item in sorted(found, key=lambda item: (item.span.start - item.span.end, item.span.start)):
        if taken.isdisjoint(range(*item.span)):
            taken.update(range(*item.span))
            kept.append(item)
    return tuple(sorted(kept, key=lambda item: item.span))


def _describe(text: str, span: Span, term: Term, right: str | None) -> WrongTerm:
    if right is None or _is_gloss(text, span, right):
        return WrongTerm(span, term, right or term.zh, None, span)
    start, end = span
    before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
    drop_left, pad_left = _respace(before, text[start], right[0])
    drop_right, pad_right = _respace(after, text[end - 1], right[-1])
    fix_span = Span(start - drop_left, end + drop_right)
    return WrongTerm(span, term, right, pad_left + right + pad_right, fix_span)


def _is_gloss(text: str, span: Span, right: str) -> bool:
    """`键值缓存（即 KV 缓存）`, where a fix would explain a word by itself."""
    reach = len(right) + 8
    before = fold(text[max(span.start - reach, 0) : span.start])
    after = fold(text[span.end : span.end + reach])
    name = fold(right)
    return f"{name}(" in before or (after.startswith("(") and f"{name})" in after)


def _respace(outward: str, old_edge: str, new_edge: str) -> tuple[int, str]:
    """How many spaces to drop on one side of a fix, and what to add.

    `更新 KV 缓存` needs its first space no longer, and `变压器模型` needs a new one.
    """
    if is_latin(new_edge):
        return 0, " " if is_latin(outward[:1]) or is_han(outward[:1]) else ""
    was_set_off = is_latin(narrow(old_edge)) and outward[:1] == " " and is_han(outward[1:])
    return int(was_set_off), ""
