"""Decides whether the sums in a note hold, with the values that the note itself puts in."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from annolint.notes.equations import Term, find_equations
from annolint.notes.expressions import Expression, Lookup, Number, no_names, parse_expression
from annolint.notes.numbers import read_printed, show
from annolint.notes.stance import setting_of
from annolint.notes.writing import is_han

_MAX_TRIALS = 32
_MAX_NAMES = 8
_MAX_NESTING = 2
_MAX_PAIRS = 100
_SUBSCRIPTS = str.maketrans({chr(0x2080 + digit): f"_{digit}" for digit in range(10)} | {"ᵢ": "_i"})
_INDEXED = re.compile(
    r"(\w+?)(?:_\{?([0-9]{1,6}|[a-z])\}?|[(\[](-?[0-9]{1,6}(?:\.[0-9]+)?|[a-z])[)\]])"
)
_CONTINUED_BEFORE = re.compile(
    r"(?:[加减乘除模负][上去以]?|根号下?|[~～…]|不是|而非|[误错]\w{0,3}|\bnot"
    r"|[0-9两二三四五六七八九] ?[个次]|[两三]层) *$"
)
_CONTINUED_AFTER = re.compile(
    r" *(?:[加减乘除余模°度~～…<>≤≥]|的(?:一半|[平立]方|倒数| ?\S{1,3} ?次)|[(（]? ?(?:mod\b|xor\b|异或)|是错"
    r"|[毫微]?秒|分钟|小时|天|(?:[mu]?s|seconds?|minutes?|hours?|days?|deg\w*)\b)"
)
_RANGE = re.compile(r"([0-9]{1,9})[-–]([0-9]{1,9})")
_SQUARE = re.compile(r"([0-9]{1,9}) ?[×x*] ?\1")
_FINITE_PRECISION = re.compile(r"float|fp[0-9]|bf16|int[0-9]|精度|浮点|舍入|溢出|round|flow")


class Mismatch(NamedTuple):
    source: Term
    actual: str
    stated: Term


class Worked:
    """The equations of one note. A name may stand for any value that the note gives it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.equations = find_equations(text)
        self.values: dict[str, list[Number]] = defaultdict(list)
        self._formulas: dict[str, list[tuple[str, Expression]]] = defaultdict(list)
        for equation in self.equations:
            self._learn(equation.terms[0], equation.terms[1:])
        every = (pair for one in self.equations for pair in itertools.pairwise(one.terms))
        self.pairs = [pair for pair in itertools.islice(every, _MAX_PAIRS) if self._is_whole(*pair)]
        """Each term with the next one of its equation."""
        self.mismatches = {pair: wrong for pair in self.pairs if (wrong := self.mismatch(*pair))}
        """The pairs that disagree on the note's own values."""

    def _learn(self, first: Term, rest: tuple[Term, ...]) -> None:
        stem, index = _split_index(first.text)
        if not (first.name or index):
            return
        for term in rest:
            if term.expression is None or first.text in term.expression.names:
                continue
            if term.expression.names:
                self._formulas[stem].append((index, term.expression))
            elif term.number is not None:
                self.values[first.text].append(term.number)
                break

    def _is_whole(self, source: Term, stated: Term) -> bool:
        """Words can carry a sum on: `头数减 2+1=7`, `10/3=3 余 1`, `π/2=90 度`."""
        before = self.text[max(0, source.span.start - 8) : source.span.start]
        if source.text.startswith("-") and is_han(before.rstrip()[-1:]):
            return False
        if _CONTINUED_BEFORE.search(before):
            return False
        if source.name is not None:
            return True
        is_unit = stated.text == "1" and self.text.startswith(("个", " 个"), stated.span.end)
        is_no_sum = (is_unit and "/" not in source.text) or _are_extents(source, stated)
        return not (is_no_sum or _CONTINUED_AFTER.match(self.text, stated.span.end))

    def mismatch(self, source: Term, stated: Term, outer: Lookup = no_names) -> Mismatch | None:
        """None if the two agree on some reading, or if either cannot be worked out."""
        if read_printed(source, self.text):
            if read_printed(stated, self.text) or not stated.is_numeric:
                return None
            source, stated = stated, source._replace(is_approximate=stated.is_approximate)
        if source.name or (source.expression is None and _split_index(source.text)[1]):
            if not (stated.is_numeric or read_printed(stated, self.text)):
                return None
            actuals = self._derived(source.text, outer, 0)
            if actuals and not self._is_result(source):
                return None
        else:
            actuals = self._evaluations(source, outer)
        if stated.is_approximate:
            actuals = [value for value in actuals if isinstance(value, float)] or actuals
        if not actuals or any(self.agrees(actual, stated, outer) for actual in actuals):
            return None
        actual = actuals[0]
        if self._is_running_total(actual, stated) or self._is_rounding(source, actual, stated):
            return None
        return Mismatch(source, show(actual, read_printed(stated, self.text)), stated)

    def agrees(self, actual: Number, stated: Term, outer: Lookup = no_names) -> bool:
        """Also if the stated term cannot be worked out."""
        if printed := read_printed(stated, self.text):
            return printed.fits(actual)
        claimed = self._evaluations(stated, outer)
        if not claimed or stated.is_approximate:
            return True
        # A step such as `1/11.31` holds numbers that were already rounded.
        slack = 0.01 if "." in stated.text else 1e-9
        return any(math.isclose(actual, value, rel_tol=slack) for value in claimed)

    def _is_result(self, name: Term) -> bool:
        """Whether `h=0` follows from the note's formula, and is no other case of it."""
        sentence = setting_of(self.text, name.span).sentence
        is_other_case = re.search("否则|初[始值]|起初|其[他余]|else|otherwise|initial", sentence)
        return not is_other_case and ("=" in sentence or bool(_split_index(name.text)[1]))

    def _evaluations(self, term: Term, outer: Lookup) -> list[Number]:
        return [value for one in _readings(term.text) for value in self._trials(one, {}, outer, 0)]

    def _trials(
        self, expression: Expression, fixed: dict[str, Number], outer: Lookup, depth: int
    ) -> list[Number]:
        if len(expression.names) > _MAX_NAMES:
            return []
        options = []
        for name in expression.names:
            options.append([fixed[name]] if name in fixed else self._options(name, outer, depth))
            if not 0 < math.prod(map(len, options)) <= _MAX_TRIALS:
                return []
        results = (
            expression.evaluate(dict(zip(expression.names, chosen, strict=True)).get)
            for chosen in itertools.product(*options)
        )
        return [result for result in results if result is not None]

    def _options(self, name: str, outer: Lookup, depth: int) -> list[Number]:
        if given := self.values.get(name):
            return given
        if (value := outer(name)) is not None:
            return [value]
        return [math.e] if name == "e" else self._derived(name, outer, depth + 1)

    def _derived(self, name: str, outer: Lookup, depth: int) -> list[Number]:
        """`θ_1` by the note's `θ_i=…`, `f(1)` by its `f(x)=…`, and `scale` by its `scale=…`."""
        stem, index = _split_index(name)
        formulas = self._formulas.get(stem, ())
        if depth > _MAX_NESTING or len(formulas) > 2:
            return []
        found = []
        for variable, formula in formulas:
            if variable == index or (not index and variable in formula.names):
                found += self._trials(formula, {}, outer, depth)
            elif index[-1:].isdigit() and variable in formula.names:
                found += self._trials(formula, {variable: float(index)}, outer, depth)
        return found

    def _is_running_total(self, actual: Number, stated: Term) -> bool:
        """`2×3=6+1=7`, as people write when they keep on calculating."""
        goes_on = self.text[stated.span.end : stated.span.end + 3].lstrip().startswith(("=", "≈"))
        program = stated.expression.program if stated.expression else ()
        return goes_on and len(program) > 1 and program[0] == actual

    def _is_rounding(self, source: Term, actual: Number, stated: Term) -> bool:
        """`bfloat16 里 256+1=256` is the very point of its note."""
        value = stated.number
        if value is None or source.expression is None or not _FINITE_PRECISION.search(self.text):
            return False
        is_close = isinstance(value, float) and math.isclose(actual, value, rel_tol=0.01)
        is_lost = value in source.expression.program or value <= 0 < actual
        return not stated.is_approximate and (is_close or is_lost)


_NO_EQUATIONS = Worked("")


@lru_cache(maxsize=4096)
def work_out(text: str) -> Worked:
    return Worked(text) if find_equations(text) else _NO_EQUATIONS


def _are_extents(source: Term, stated: Term) -> bool:
    """A range and its count, `0-7=8`, or two squares, `3×3=5×5`."""
    if ends := _RANGE.fullmatch(source.text):
        return stated.number == int(ends[2]) - int(ends[1]) + 1 > 1
    return bool(_SQUARE.fullmatch(source.text) and _SQUARE.fullmatch(stated.text))


@lru_cache(maxsize=1024)
def _split_index(name: str) -> tuple[str, str]:
    indexed = _INDEXED.fullmatch(name.translate(_SUBSCRIPTS)) if len(name) < 40 else None
    return (indexed[1], indexed[2] or indexed[3]) if indexed else (name, "")


def _readings(text: str) -> Iterator[Expression]:
    """People write `/` for whole division, and `log` for any base."""
    spellings = [text]
    if "/" in text and not re.search(r"[.^√⌈]|[a-z]\(|\*\*", text):
        spellings.append(re.sub("/+", "//", text))
    if "log" in text:
        spellings += [re.sub(r"log(?![0-9₁₂])", base, text) for base in ("log2", "log10")]
    return filter(None, map(parse_expression, dict.fromkeys(spellings)))
