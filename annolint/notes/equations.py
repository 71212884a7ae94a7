"""Finds the equations in a note's prose: `eps=1e-6`, `n_heads//n_groups=32//8=4`, `θ_1≈0.75`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from annolint.notes.expressions import MAX_LENGTH, Expression, Number, no_names, parse_expression
from annolint.notes.model import Span
from annolint.notes.writing import narrow

_MARK = re.compile(
    r"(?P<thousands>(?<![\w.,])[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9]))"
    r"|(?P<stop>约等于|[-=]+>|[<>!+*/-]=|\.(?= |$)|[,;:|\n`$?<>→⇒≤≥≠∈—“”\u3001-\u9fff])"
    r"|(?P<sign>==?|[≈≃←])|(?P<open>[(\[{])|(?P<close>[)\]}])",
    re.ASCII,
)
# Unlike their ASCII twins, these never separate thousands and never multiply.
_ENDS_NUMBER = re.compile("，|(?<=[0-9%])（")
_BREAK = re.compile(r"(?<=[\w)%'\"]) +(?=[\w(√])|(?<=[0-9]) ?(?=\()")
_OPERATOR_WORDS = re.compile(r"\b(?:x|mod|times|plus|minus|over|div)\b", re.ASCII)
_SIGN_OUTSIDE_CLAIMS = re.compile("[=＝≈≃←](?<!shape=)(?<!dtype=)(?<!device=)")
# The size of one element, in a product that comes to bytes: `4096×4096×4B=64MB`.
_BYTES_EACH = re.compile(
    r"(?:(?<=[0-9]) ?(?:字节|bytes?)|(?<=[×*x ][1248])B)"
    r"(?=(?: ?[×*] ?[0-9]{1,12}){0,6} ?[=≈] ?[0-9.,]{1,20} ?[KMGT]i?B)"
)
_MAX_TRIMS = 12


class Term(NamedTuple):
    """One side of an equation."""

    text: str
    span: Span
    expression: Expression | None
    is_approximate: bool = False
    """Whether `≈` stands before it."""

    @property
    def is_numeric(self) -> bool:
        return self.expression is not None and not self.expression.names

    @property
    def number(self) -> Number | None:
        """Its value, if it needs no names."""
        return self.expression.evaluate(no_names) if self.expression else None

    @property
    def name(self) -> str | None:
        """Its text, if it is nothing but one name."""
        is_name = self.expression is not None and self.expression.program == (self.text,)
        return self.text if is_name else None


class Equation(NamedTuple):
    terms: tuple[Term, ...]
    """Two or more."""

    @property
    def span(self) -> Span:
        return Span(self.terms[0].span.start, self.terms[-1].span.end)


class _Run:
    """Formula text being read at one depth of brackets."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.signs: list[re.Match[str]] = []


@lru_cache(maxsize=4096)
def find_equations(text: str) -> tuple[Equation, ...]:
    """In order of their ends; those in brackets, such as the keywords of a call, count too."""
    if not _SIGN_OUTSIDE_CLAIMS.search(text):
        return ()
    plain = narrow(_ENDS_NUMBER.sub(";", text))
    if "B" in plain:
        plain = _BYTES_EACH.sub(lambda unit: " " * len(unit[0]), plain)
    return tuple(_equation(plain, run, end) for run, end in _runs(plain) if run.signs)


def _runs(text: str) -> Iterator[tuple[_Run, int]]:
    stack = [_Run(0)]
    for mark in _MARK.finditer(text):
        kind = mark.lastgroup
        if kind == "sign":
            stack[-1].signs.append(mark)
        elif kind == "open":
            stack.append(_Run(mark.end()))
        elif kind == "close" and len(stack) > 1:
            yield stack.pop(), mark.start()
        elif mark[0] in ",:|" and len(stack) > 1:
            yield stack[-1], mark.start()
            stack[-1] = _Run(mark.end())
        elif kind != "thousands":
            yield from _unwind(stack, mark.start())
            stack = [_Run(mark.end())]
    yield from _unwind(stack, len(text))


def _unwind(stack: list[_Run], end: int) -> Iterator[tuple[_Run, int]]:
    """Brackets still open at prose were an aside's, and end the formula before them."""
    for run in reversed(stack):
        yield run, end
        end = run.start - 1


def _equation(text: str, run: _Run, end: int) -> Equation:
    starts = [run.start, *(sign.end() for sign in run.signs)]
    ends = [*(sign.start() for sign in run.signs), end]
    terms = [_term(text, start, stop) for start, stop in zip(starts, ends, strict=True)]
    terms[0] = _without_prose(text, terms[0], leading=True)
    terms[-1] = _without_prose(text, terms[-1], leading=False)
    for index, sign in enumerate(run.signs, 1):
        terms[index] = terms[index]._replace(is_approximate=sign[0] in "≈≃")
    return Equation(tuple(terms))


def _term(text: str, start: int, end: int) -> Term:
    written = text[start : min(end, start + 2 * MAX_LENGTH)]
    start += len(written) - len(written.lstrip())
    written = written.strip()
    return Term(written, Span(start, start + len(written)), parse_expression(written))


def _without_prose(text: str, term: Term, leading: bool) -> Term:
    """Drop the English words before or after a formula: `so 2*3=6 heads`."""
    if term.expression is not None or len(term.text) > MAX_LENGTH:
        return term
    breaks = list(_BREAK.finditer(text, *term.span))
    for gap in (breaks if leading else breaks[::-1])[:_MAX_TRIMS]:
        before, after = Span(term.span.start, gap.start()), Span(gap.end(), term.span.end)
        kept, dropped = (after, before) if leading else (before, after)
        neighbours = text[slice(*dropped)].split()
        neighbour = neighbours[-1 if leading else 0]
        is_prose = neighbour.isalpha() or (not leading and neighbour.startswith("("))
        trimmed = _term(text, *kept)
        if is_prose and not _OPERATOR_WORDS.search(neighbour) and trimmed.expression is not None:
            return trimmed
    return term
