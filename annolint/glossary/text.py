"""Finding phrases in text that has no word boundaries, however it is spaced or typed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from annolint.notes.model import Span
from annolint.notes.writing import FULL_WIDTH

_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_FOLD = _LOWER | {wide: _LOWER.get(code, code) for wide, code in FULL_WIDTH.items()}
# Every space but a single one between two Latin words.
_NEEDLESS_SPACE = re.compile(r"(?<![a-z0-9 ]) +| +(?![a-z0-9])")
_VERBATIM = re.compile(r"`[^`\n]*`|://[^\s，。；）]*")
_QUOTED = re.compile(
    r"\"[^\"\n]*\"|(?<![A-Za-z0-9])[bfr]?'[^'\n]*'|“[^“”\n]*”|‘[^‘’\n]*’|「[^「」\n]*」|《[^《》\n]*》"
)
_UNSPACED = re.compile(r"[\w./\\~:-]+")
_PATH = re.compile(r"^(?:[.~]*|[a-z_]{2}[a-z0-9_.-]*|[A-Z]:)[/\\]|\.[a-z]+[0-9]?$|/$")
_EXTENSION = re.compile(r"[A-Za-z0-9-]{0,20}\.[a-z]")


def is_latin(character: str) -> bool:
    return character == "_" or (character.isascii() and character.isalnum())


def fold(phrase: str) -> str:
    """The form in which phrases are compared."""
    folded = phrase.translate(_FOLD)
    return _NEEDLESS_SPACE.sub("", folded) if " " in folded else folded


class Haystack:
    """A text to search. Phrases come folded, and spans index `folded` until `locate` maps them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = fold(text)

    def find(self, phrase: str) -> Iterator[Span]:
        return filter(self.is_prose, self._occurrences(phrase))

    def is_within(self, span: Span, phrases: Iterable[str]) -> bool:
        """Whether the span is all or part of one of the phrases."""
        return any(
            self.folded.find(phrase, max(span.end - len(phrase), 0), span.start + len(phrase)) >= 0
            for phrase in phrases
        )

    def has_any(self, words: Iterable[str]) -> bool:
        return not all(self._splits_word(s) for word in words for s in self._occurrences(word))

    def locate(self, span: Span) -> Span:
        return Span(self._origins[span.start], self._origins[span.end - 1] + 1)

    def _occurrences(self, phrase: str) -> Iterator[Span]:
        folded = self.folded
        start = folded.find(phrase)
        while start >= 0:
            yield Span(start, start + len(phrase))
            start = folded.find(phrase, start + 1)

    def _splits_word(self, span: Span) -> bool:
        folded = self.folded
        return any(is_latin(folded[at - 1 : at]) and is_latin(folded[at : at + 1]) for at in span)

    def is_prose(self, span: Span) -> bool:
        """Not in a longer English word, an identifier, backticks or a URL."""
        if self._splits_word(span):
            return False
        start, end = self.locate(span)
        before, after = self.text[max(start - 2, 0) : start], self.text[end : end + 2]
        is_attribute = before[1:] == "." and (before[0].isalpha() or before[0] in "_)]")
        has_attribute = is_latin(self.text[end - 1]) and after[:1] == "." and is_latin(after[1:])
        is_snake_case = before.endswith("_") or after.startswith("_")
        return not (is_attribute or has_attribute or is_snake_case or start in self._verbatim)

    def is_cited(self, span: Span) -> bool:
        """In quotes, a string, a path or a file name, where the spelling is not the author's."""
        start, end = self.locate(span)
        return start in self._cited or end in self._cited or bool(_EXTENSION.match(self.text, end))

    @cached_property
    def _cited(self) -> set[int]:
        cited: set[int] = set()
        for quoted in _QUOTED.finditer(self.text):
            cited.update(range(quoted.start() + 1, quoted.end()))
        for run in _UNSPACED.finditer(self.text):
            # What stands before the first slash may be prose that runs into the path.
            if (slash := re.search(r"[/\\]", run[0])) and _PATH.search(run[0]):
                cited.update(range(run.start() + slash.start(), run.end()))
        return cited

    @cached_property
    def _origins(self) -> list[int]:
        gaps = _NEEDLESS_SPACE.finditer(self.text.translate(_FOLD))
        dropped = _covered(gaps)
        return [index for index in range(len(self.text)) if index not in dropped]

    @cached_property
    def _verbatim(self) -> set[int]:
        return _covered(_VERBATIM.finditer(self.text))


def _covered(matches: Iterable[re.Match[str]]) -> set[int]:
    return set(chain.from_iterable(range(*match.span()) for match in matches))
