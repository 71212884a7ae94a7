"""Reads which variable a formula's symbol stands for: `θ对应inv_freq`, `S→scores`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from annolint.notes.model import Mention, Span, Tie

_LETTERS = "A-Za-zα-ωΑ-Ωϵϕℓ"
# A symbol or a variable. These patterns are compiled on first use, which keeps start-up short.
_TERM = rf"(?=[^\W\d])[{_LETTERS}0-9_^{{}}'′₀-₉ᵢⱼₖₜ̂̄]{{1,60}}(?:\.[A-Za-z_][A-Za-z0-9_]*){{0,5}}"
_LIST = rf"{_TERM}(?:[$`]?\s?[、,，/和与]\s?[$`]?{_TERM}){{0,7}}"
_CLAUSE_END = r"[$`]? ?(?:$|[,，、;；。)）\n]|\.(?!\w)|and )"
_OUTRIGHT = (
    rf"(?<![{_LETTERS}0-9_^{{.])({_LIST})[$`]?\s?"
    r"(?:(分别|依次)(?:对应于?|[是为]|表示)|对应[于着]?|↔)(?:代码[中里]的)?(?:变量|参数)?"
    rf"\s?[:：]?\s?[$`]?({_LIST})"
)
# These links have other uses, so the tie must be a whole clause.
_IN_PASSING = (
    rf"(?:^|[,，、;；。:：(（\n]|其中|这里|where |and )[- ]{{0,3}}[$`]?({_TERM})[$`]? ?"
    r"(?:(?:就?是|即|为|等于|表示|代表|[:：=＝→]|->|(?<= )(?:is|denotes) )|([(（])) ?"
    rf"[$`]?({_TERM})(?(2)`?[)）])(?={_CLAUSE_END})"
)
_OUTRIGHT_CUE = re.compile("对应|↔|分别|依次")
_PASSING_CUE = re.compile(r"(?:[是即为于示表:：=＝→>(（]|is |denotes ) ?[$`]?[^\W\d](?<!dtype=.)")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_NOT_VARIABLES = ("True", "False", "None", "inf")


@lru_cache(maxsize=4096)
def find_ties(text: str) -> tuple[Tie, ...]:
    """Also lists, `Q、K 分别对应 q、k`, and the other way round, `scores 即 S`."""
    ties = list(_outright(text)) if _OUTRIGHT_CUE.search(text) else []
    if _PASSING_CUE.search(text):
        ties += _in_passing(text)
    return tuple(sorted(set(ties), key=lambda tie: tie.symbol_span)) if ties else ()


def is_outright(tie: Tie, text: str) -> bool:
    """Whether the note says in so many words that this name is the symbol's variable."""
    between = text[tie.symbol_span.end : tie.variable.span.start]
    return "对应" in between or "↔" in between


def _outright(text: str) -> Iterator[Tie]:
    pattern, term, position = re.compile(_OUTRIGHT), re.compile(_TERM), 0
    while match := pattern.search(text, position):
        lefts = list(term.finditer(text, *match.span(1)))
        rights = list(term.finditer(text, *match.span(3)))
        is_listed = match[2] or not re.search("[,，]", match[1])
        if not is_listed or len(rights) < len(lefts):
            lefts = lefts[-1:]
        for left, right in zip(lefts, rights, strict=False):
            position = right.end()
            if _abstractness(right[0]) <= _abstractness(left[0]):
                yield from _tie(_at(left), _at(right))
            elif re.match(_CLAUSE_END, text[position : position + 6]):
                yield from _tie(_at(right), _at(left))


def _in_passing(text: str) -> Iterator[Tie]:
    for match in re.finditer(_IN_PASSING, text):
        left, right = _abstractness(match[1]), _abstractness(match[3])
        if left > right and not (match[2] and match[1] in "OΘΩNUσfg"):
            yield from _tie(_at(match, 1), _at(match, 3))
        elif right > left and not re.search("[=＝:：(（>→]", text[match.end(1) : match.start(3)]):
            yield from _tie(_at(match, 3), _at(match, 1))


def _abstractness(term: str) -> int:
    """2 for `θ` and `W_q`, 1 for `d` and `d_k`, which code uses too, and 0 for a word."""
    stem, _, subscript = term.partition("_")
    if "." in term or len(stem.rstrip("0123456789")) != 1 or len(subscript) > 2:
        return 0 if _VARIABLE.fullmatch(term) else 2
    return 1 if stem.isascii() and stem.islower() else 2


def _at(match: re.Match[str], group: int = 0) -> Mention:
    return Mention(match[group], Span(*match.span(group)))


def _tie(symbol: Mention, variable: Mention) -> Iterator[Tie]:
    name, start = _VARIABLE.match(variable.name), variable.span.start
    if name and name[0] not in _NOT_VARIABLES and "." not in symbol.name:
        yield Tie(*symbol, Mention(name[0], Span(start, start + name.end())))
