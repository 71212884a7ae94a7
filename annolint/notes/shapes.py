"""Finds whatever is written like a shape. Whether it is meant as one is decided from its context."""

from __future__ import annotations

import bisect
import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from annolint.notes.axes import Look, read_axis
from annolint.notes.model import Shape, Span
from annolint.notes.properties import read_dtype

MAX_RANK = 12
MAX_SHAPE_LENGTH = 300
ARROW = r"(?:[-=—–]{1,4} ?>{1,2}|[→⇒⟶⟹➔➜↦])"


class Form(enum.Enum):
    BRACKETS = enum.auto()
    LONE = enum.auto()
    """One axis in brackets with no comma, as any aside is written: `(steps)`."""
    SUBSCRIPT = enum.auto()
    """Brackets that touch a name, as a call's or an index's do: `x[B, T]`."""
    BARE = enum.auto()
    """`B, T, C` or `b t c`."""
    CROSSED = enum.auto()
    """`B x T x C`, with no brackets."""


class Candidate(NamedTuple):
    shape: Shape
    looks: tuple[Look, ...]
    form: Form
    start: int
    end: int
    """The extent in the text, which takes in a `torch.Size(…)` around the shape."""
    is_square: bool = False
    is_size_object: bool = False


_BRACKET = re.compile(r"[()\[\]]")
_OWNER = re.compile(r"[A-Za-z0-9_.]+$")
_SCALAR = re.compile(r"(?:^|(?<=[ :=为是]))(?:标量|scalar)(?= *(?:$|[,|;]))")
_COMMA = re.compile(r"[,、]")
_CROSS = re.compile(r" +[xX] +| *[×✕] *")
_TIGHT_CROSS = re.compile(r"(?<![\w.])(?:[A-Z0-9]{1,5}(?:x[A-Z0-9]{1,5})+|[a-w](?:x[a-w]){2,})\b")
_SIZE_OBJECT = re.compile(r"(?:torch\.)?Size\($")
_GROUP = r"\([\w */+.'-]{1,40}\)"
_FACTOR = rf"(?:[A-Za-z0-9_][A-Za-z0-9_.']{{0,40}}(?:{_GROUP}|\[-?[0-9]\])?|{_GROUP}|\.\.\.)"
_ITEM = rf"(?:-1|{_FACTOR}(?: ?(?://|\*\*|[*/+^-]) ?{_FACTOR}){{0,5}})"
_BARE = re.compile(
    rf"(?<![A-Za-z0-9_.'*/+-]){_ITEM}"
    rf"(?:(?:(?: ?, *{_ITEM})(?: [x×] {_ITEM})?)+|(?:(?: +[xX] +| *[×✕] *){_ITEM})+)"
)
_LETTER = r"(?:(?:[0-9]\*?)?[A-Za-z](?:[*/]\w)?|1|\(\w+(?: \w+)+\))"
_SPACED = re.compile(rf"(?<![\w./*])(?<!\w'){_LETTER}(?: {_LETTER})+(?![\w./*])")
# Axes of several words can be told from prose only by the batch axis that opens their list.
_WORDY = re.compile(r"(?:(?<=[:=>])|^) *((?:[Bb]atch|批)[^()\[\]:=>;。|\n-]{3,120})$")
_SENTENCE_GOES_ON = re.compile(r" (?!to |into |x )[A-Za-z`]")
_LIST_BEFORE = re.compile(r"(?:[)\]] ?,|[\w)\]] ?(?:\*\*|\^)) *$|\(\w\)$")
_LIST_AFTER = re.compile(
    r"[(\[]| *\([^()]{1,40}\)\w* ?,| *, *(?:\[|\w+\(|(?P<last>\w{1,5}) *(?:$|[,)\]]))"
)
_SPACED_ITEM = re.compile(r"\([^)]*\)|\S+")


def find_candidates(text: str, with_scalars: bool) -> list[Candidate]:
    """In order and without overlap. `text` has been through `narrow`."""
    found: list[Candidate] = []
    position = 0
    calls: list[Span] = []
    for start, end in _groups(text):
        if start < position or (calls and start < calls[-1].end):
            continue
        candidate = _bracketed(text, start, end)
        if candidate is not None and not _is_factor(text, candidate):
            found += _unbracketed(text, position, candidate.start, calls)
            found.append(candidate)
            position = candidate.end
        elif _touches_name(text, start) and not _is_size_object(text, start + 1):
            calls.append(Span(start, end))
    found += _unbracketed(text, position, len(text), calls)
    if with_scalars and not found and (scalar := _SCALAR.search(text)):
        shape = Shape((), Span(*scalar.span()), ())
        return [Candidate(shape, (), Form.BRACKETS, *shape.span, is_size_object=True)]
    return found


def _groups(text: str) -> list[tuple[int, int]]:
    """Every pair of brackets, outer ones first; `[0, n)` is a pair too."""
    opened: list[int] = []
    groups = []
    for bracket in _BRACKET.finditer(text):
        if bracket[0] in "([":
            opened.append(bracket.start())
        elif opened:
            groups.append((opened.pop(), bracket.end()))
    return sorted(groups)


def _touches_name(text: str, start: int) -> bool:
    before = text[start - 1 : start]
    return before.isascii() and (before.isalnum() or before == "_")


def _is_size_object(text: str, start: int) -> re.Match[str] | None:
    return _SIZE_OBJECT.search(text, max(0, start - 11), start)


def _is_factor(text: str, candidate: Candidate) -> bool:
    """Whether brackets only group one axis of a bare list: `B x N x (H*W)`, `b (h w) c`."""
    if candidate.form is not Form.LONE or text[candidate.start] != "(":
        return False
    before = text[max(0, candidate.start - 3) : candidate.start].rstrip()
    after = text[candidate.end : candidate.end + 3].lstrip()
    return before.endswith((" x", "×", ",", "*", "/")) or after.startswith(("x ", "×", "*", "/"))


def _bracketed(text: str, start: int, end: int) -> Candidate | None:
    if end - start > MAX_SHAPE_LENGTH or text[start] + text[end - 1] not in ("()", "[]"):
        return None
    inner = Span(start + 1, end - 1)
    pieces = _split(text, inner, _COMMA)
    form = Form.BRACKETS
    if len(pieces) > 1 and not text[slice(*pieces[-1])]:
        pieces.pop()
    elif len(pieces) == 1 and not text[slice(*pieces[0])]:
        pieces, form = [], Form.LONE
    elif len(pieces) == 1:
        pieces = _split_without_commas(text, pieces[0])
        if " " in text[slice(*inner)] and _is_grouped_axis(text, start, end):
            return None
        if len(pieces) == 1:
            form = Form.LONE
    if _touches_name(text, start):
        form = Form.SUBSCRIPT
    candidate = _candidate(text, Span(start, end), pieces, form)
    size_object = _is_size_object(text, start)
    if candidate and size_object and text[end : end + 1] == ")":
        return candidate._replace(
            start=size_object.start(), end=end + 1, form=Form.BRACKETS, is_size_object=True
        )
    if candidate and form is Form.SUBSCRIPT and not _is_annotation(text, candidate):
        return None
    return candidate


def _is_annotation(text: str, candidate: Candidate) -> bool:
    """`x[B, T]`, `shape(B, T)` and `int64[B, T]`, but no call and no index."""
    owner = _OWNER.search(text, max(0, candidate.start - 40), candidate.start)
    dims = candidate.shape.dims
    if owner is None or len(dims) < 2:
        return False
    if owner[0].lower().endswith(("shape", "tensor")) or read_dtype(owner[0]):
        return not owner[0].startswith("torch.")
    is_variable = len(owner[0]) <= 2 and owner[0].islower() if not candidate.is_square else True
    return is_variable and (dims[0] == "B" or dims[0].startswith(("bs", "batch")))


def _is_grouped_axis(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 4) : start], text[end : end + 4]
    is_between = re.search(r"\b[A-Za-z] $", before) and re.match(r" [A-Za-z]\b|['\"]?$", after)
    return text[start] == "(" and bool(is_between or before.endswith((" x ", "× ")))


def _split_without_commas(text: str, span: Span) -> list[Span]:
    if _TIGHT_CROSS.fullmatch(text, *span):
        return _split(text, span, re.compile("x"))
    crossed = _split(text, span, _CROSS)
    if len(crossed) == 1 and _SPACED.fullmatch(text, *span):
        return [Span(*item.span()) for item in _SPACED_ITEM.finditer(text, *span)]
    return crossed


def _split(text: str, span: Span, separator: re.Pattern[str]) -> list[Span]:
    """The pieces between the separators that stand outside brackets, less their padding."""
    pieces = []
    start = span.start
    for match in separator.finditer(text, *span):
        piece = text[start : match.start()]
        if piece.count("(") + piece.count("[") == piece.count(")") + piece.count("]"):
            pieces.append(_stripped(text, start, match.start()))
            start = match.end()
    return [*pieces, _stripped(text, start, span.end)]


def _stripped(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return Span(start, start + len(piece.strip()))


def _candidate(text: str, span: Span, pieces: list[Span], form: Form) -> Candidate | None:
    if len(pieces) > MAX_RANK:
        return None
    dims, looks = [], []
    for piece in pieces:
        axis = read_axis(text[slice(*piece)])
        if axis is None:
            return None
        dims.append(axis[0])
        looks.append(axis[1])
    return Candidate(
        Shape(tuple(dims), span, tuple(pieces)), tuple(looks), form, *span, text[span.start] == "["
    )


def _unbracketed(text: str, start: int, end: int, calls: list[Span]) -> list[Candidate]:
    """A list may hold a call or an index, but cannot start inside one."""
    if end - start < 3:
        return []
    found: list[Candidate] = []
    for span, pieces, form in sorted(_lists(text, start, end), key=lambda listed: listed[0].start):
        nearest = bisect.bisect(calls, span.start, key=lambda call: call.start)
        if (nearest and span.start < calls[nearest - 1].end) or _is_fragment(text, span):
            continue
        candidate = _candidate(text, span, pieces, form)
        if candidate and len(pieces) > 1 and not (found and found[-1].end >= span.start - 1):
            found.append(candidate)
    return found


def _is_fragment(text: str, span: Span) -> bool:
    """Whether the list has more axes than could be read. A part of it would claim a wrong rank."""
    has_commas = "," in text[slice(*span)]
    if has_commas and _LIST_BEFORE.search(text, max(0, span.start - 8), span.start):
        return True
    # A shape that is wrapped over two lines leaves one bracket on each.
    head, tail = (
        text[max(0, span.start - MAX_SHAPE_LENGTH) : span.start],
        text[span.end : span.end + 2],
    )
    is_opened = "(" in head or "[" in head
    if (head.endswith(("(", "[")) and tail in ("", ",")) or (
        tail[:1] in (")", "]") and not is_opened
    ):
        return True
    after = _LIST_AFTER.match(text[span.end : span.end + 60])
    if after and after["last"]:
        axis = read_axis(after["last"])
        return axis is not None and axis[1] is Look.SIZE
    return after is not None


def _listed(text: str, span: Span) -> tuple[Span, list[Span], Form]:
    if "," in text[slice(*span)]:
        pieces = _split(text, span, _COMMA)
        if 1 < len(pieces) <= MAX_RANK and read_dtype(text[slice(*pieces[-1])]):
            return _listed(text, Span(span.start, pieces[-2].end))
        return span, pieces, Form.BARE
    return span, _split(text, span, _CROSS), Form.CROSSED


def _lists(text: str, start: int, end: int) -> Iterator[tuple[Span, list[Span], Form]]:
    stretch = text[start:end]
    if end == len(text) and (wordy := _WORDY.search(text, max(start, end - 130))):
        yield _listed(text, Span(*wordy.span(1)))
    if "," in stretch or " x " in stretch or " X " in stretch or "×" in stretch:
        for match in _BARE.finditer(text, start, end):
            span = Span(match.start(), match.start() + len(match[0].removesuffix(".")))
            if match[0].endswith("..."):
                span = Span(*match.span())
            is_prose = "," in match[0] and _SENTENCE_GOES_ON.match(text, span.end)
            if span.end - span.start <= MAX_SHAPE_LENGTH and not is_prose:
                yield _listed(text, span)
    for pattern, form in ((_TIGHT_CROSS, Form.CROSSED), (_SPACED, Form.BARE)):
        for match in pattern.finditer(text, start, end):
            if len(match[0]) <= MAX_SHAPE_LENGTH and " x " not in match[0]:
                span = Span(*match.span())
                yield span, _split_without_commas(text, span), form
