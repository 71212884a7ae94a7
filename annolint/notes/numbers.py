"""A number as a note prints it, and whether it is right to its last digit."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from annolint.notes.equations import Term
from annolint.notes.expressions import Number, no_names, parse_expression

_NUMBER = re.compile(
    r"[-−]?(?P<whole>[0-9][0-9,_]*)(?:\.(?P<fraction>[0-9]+))?"
    r"(?P<scale>[eE][-+−]?[0-9]+| ?[×*x·] ?10(?:(?:\^|\*\*)[({]?[-−]?[0-9]+[)}]?|[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+))?"
    r"(?P<percent>%)?"
)
_UNIT = re.compile(r" ?(?:([KkMGTB])(?:i?B|b|FLOPs?)?(?![A-Za-z])|(万亿|百万|千万|[千万亿]))")
_BITS_OR_BYTES = re.compile(r" ?(?:字节|比特|bytes?\b|bits?\b)")
_UNIT_SIZES: dict[str, tuple[float, ...]] = {
    "K": (1e3, 2**10), "k": (1e3, 2**10), "M": (1e6, 2**20), "G": (1e9, 2**30), "B": (1e9,),
    "T": (1e12, 2**40), "千": (1e3,), "万": (1e4,), "百万": (1e6,), "千万": (1e7,), "亿": (1e8,),
    "万亿": (1e12,),
}  # fmt: skip
_TIE_BREAK = 1e-9


class Printed(NamedTuple):
    value: Number
    step: float
    """What its last digit is worth."""
    units: tuple[float, ...]
    """What it may be counted in. A sum can be in bytes or, already divided, in `GB`."""
    is_exact: bool
    """A whole number after `=`."""
    is_percent: bool

    def fits(self, actual: Number) -> bool:
        """Whether this is `actual`, rounded or cut off."""
        if self.is_exact and actual == int(actual):
            return actual == self.value
        sign = math.copysign(1, self.value or actual)
        return any(
            -0.5 - _TIE_BREAK <= (actual / unit - self.value) * sign / self.step < 1 - _TIE_BREAK
            or math.isclose(actual / unit, self.value, rel_tol=1e-12)
            for unit in self.units
        )


def read_printed(term: Term, text: str) -> Printed | None:
    """None unless the term is one number, perhaps with a unit; `text` is the note's."""
    number = _NUMBER.match(term.text)
    if number is None:
        return None
    end = term.span.start + number.end()
    unit = _UNIT.match(text, end)
    expression = parse_expression(number[0])
    value = expression.evaluate(no_names) if expression else None
    if value is None or term.span.end > (unit.end() if unit else end):
        return None
    whole, fraction = re.sub("[,_]", "", number["whole"]), number["fraction"] or ""
    is_rough = term.is_approximate or unit is not None
    places = -len(fraction)
    if is_rough and value and not fraction:
        places = len(whole) - len(whole.rstrip("0"))
    digits = float(f"{whole}.{fraction}")
    step = 10.0 ** max(min(places, 300), -300) * (abs(value) / digits if value else 1)
    units = _UNIT_SIZES[unit[1] or unit[2]] if unit else (100.0,) if number["percent"] else ()
    if _BITS_OR_BYTES.match(text, end):
        units = (8, 1 / 8)
    elif unit and re.search(r"bits?\b|比特", text[max(0, end - 60) : end + 60], re.ASCII):
        units += tuple(size * 8 for size in units)
    is_exact = not (is_rough or units or fraction or number["scale"])
    return Printed(value, step or math.ulp(0), (1.0, *units), is_exact, bool(number["percent"]))


def show(value: Number, like: Printed | None) -> str:
    """With as many decimals as the note printed, and at least enough to show a difference."""
    if like and like.is_percent:
        return f"{value * 100:.6g}%"
    if isinstance(value, int) and abs(value) < 10**24:
        return str(value)
    decimals = round(-math.log10(like.step)) if like else 0
    return (
        f"{value:.{decimals}f}" if 3 < decimals < 16 and 0.01 < abs(value) < 1e9 else f"{value:.6g}"
    )
