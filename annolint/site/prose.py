"""Users' text as HTML: literal, apart from formulas, glossary terms and names from the code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from annolint.glossary import Glossary, Term
from annolint.site.formulas import FORMULA, render_formula
from annolint.site.page import GLOSSARY, Place, escape


class Mark(NamedTuple):
    start: int
    end: int
    html: str


def apply_marks(text: str, marks: Iterable[Mark]) -> str:
    """Of two marks that overlap, the one given first holds."""
    taken, kept = bytearray(len(text)), []
    for mark in marks:
        if taken.find(1, mark.start, mark.end) < 0:
            taken[mark.start : mark.end] = b"\1" * (mark.end - mark.start)
            kept.append(mark)
    pieces, done = [], 0
    for start, end, html in sorted(kept):
        pieces += [escape(text[done:start]), html]
        done = end
    return "".join(pieces) + escape(text[done:])


def formula_marks(text: str, symbols: Mapping[str, str]) -> Iterator[Mark]:
    for match in FORMULA.finditer(text):
        yield Mark(*match.span(), render_formula(match, symbols))


def term_anchor(term: Term) -> str:
    """Two terms that differ only in punctuation get different anchors."""
    return re.sub(r"[^\w ]", lambda match: f"-{ord(match[0]):x}-", term.en).replace(" ", "-")


def term_names(term: Term) -> str:
    others = [name for name in (term.en, term.abbreviation) if name and name != term.zh]
    return escape(" · ".join(others))


class TermMarker:
    """Marks the glossary terms of one page, and remembers where each first stands."""

    def __init__(self, glossary: Glossary, folder: str) -> None:
        self._glossary = glossary
        self._href = Place(GLOSSARY).href(folder)
        self._in_section: set[Term] = set()
        self.first_anchors: dict[Term, str] = {}

    def begin_section(self) -> None:
        self._in_section.clear()

    def marks(self, text: str, anchor: str) -> Iterator[Mark]:
        """A term is underlined once a section; its repeats show only when pointed at."""
        for (start, end), term in self._glossary.find_mentions(text):
            if term.short and text[start:end].isascii() and text[start:end].isalpha():
                continue  # Like 值 and 键, "value" and "key" are mostly everyday words.
            self.first_anchors.setdefault(term, anchor)
            repeat = ' al-again" tabindex="-1' if term in self._in_section else ""
            self._in_section.add(term)
            opening = f'<a class="al-term{repeat}" href="{self._href}#{term_anchor(term)}">'
            yield Mark(start, end, f"{opening}{escape(text[start:end])}</a>")

    def tooltips(self) -> str:
        tips = (
            f'<p data-term="{term_anchor(term)}"><b>{escape(term.zh)}</b> '
            f"<small>{term_names(term)}</small><span>{escape(term.definition)}</span>"
            f'<a href="{self._href}#{term_anchor(term)}">在术语表中查看 →</a></p>'
            for term in self.first_anchors
        )
        return f'<aside class="al-tips" hidden data-search-exclude>{"".join(tips)}</aside>'
