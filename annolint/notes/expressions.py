"""The one evaluator of the arithmetic in notes: axes such as `2D`, formulas such as `√d × 2⁻³`."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

Number = int | float
Lookup = Callable[[str], Number | None]

MAX_LENGTH = 400
MAX_DEPTH = 40
MAX_BITS = 1000


def _divide(dividend: Number, divisor: Number) -> Number:
    exact = isinstance(dividend, int) and isinstance(divisor, int) and dividend % divisor == 0
    return dividend // divisor if exact else dividend / divisor


def _power(base: Number, exponent: Number) -> Number:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_BITS:
        raise OverflowError
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        return int(base**exponent)
    return math.pow(base, exponent)


FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "ceil": math.ceil,
    "cos": math.cos,
    "exp": math.exp,
    "floor": math.floor,
    "int": int,
    "ln": math.log,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "max": max,
    "min": min,
    "pow": _power,
    "round": lambda value: round(value),
    "sigmoid": lambda value: 1 / (1 + math.exp(-value)),
    "sin": math.sin,
    "sqrt": math.sqrt,
    "tanh": math.tanh,
}
_SUMS: dict[str, Callable[..., Number]] = {"+": operator.add, "-": operator.sub}
_PRODUCTS: dict[str, Callable[..., Number]] = {
    "*": operator.mul,
    "/": _divide,
    "//": operator.floordiv,
    "%": operator.mod,
}
_ROUNDING_BRACKETS = {"⌈": ("⌉", math.ceil), "⌊": ("⌋", math.floor)}
_BRACKETS = {"(": ")", "{": "}", "[": "]"}
_SPELLINGS = str.maketrans("×·⋅∗✕＊−–－＋÷／（），％′’", "******---+//(),%''")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+")
_LETTER_TIMES = re.compile(r"(?<=[\w)'] )x(?= +[\w(])|(?<![\w.])([0-9.]+)x(?=[0-9])")
_EINOPS_GROUP = re.compile(r"\(\w{1,2}(?: \w{1,2})+\)")
_THOUSANDS = re.compile(r"(?<![\w.,])[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9,])")
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+(?:_[0-9]{3})*(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"(?P<percent>%(?!\s*[\w(]))?"
    r"|(?P<name>len\([\w.]+(?:\[-?[0-9]+\])*\)"
    r"|[^\W\d]\w*(?:(?<=_)\{\w+\})?"
    r"(?:\.(?:size|numel|dim)\(-?[0-9]*\)|\.[^\W\d]\w*|\[-?[0-9]+\])*'*)"
    r"|\*\*|//|\S"
)


class _Apply(NamedTuple):
    function: Callable[..., Number]
    arity: int


class Expression(NamedTuple):
    names: tuple[str, ...]
    """The references it needs, as written: `H`, `self.config.dim`, `x.size(1)`, `len(x)`."""
    program: tuple[Number | str | _Apply, ...]
    """Numbers, names and operations in postfix order."""

    def evaluate(self, lookup: Lookup) -> Number | None:
        """None if a name is unresolved, or the arithmetic is undefined or too big."""
        stack: list[Number] = []
        try:
            for step in self.program:
                value: Number | None
                if isinstance(step, _Apply):
                    value = step.function(*stack[-step.arity :])
                    del stack[-step.arity :]
                else:
                    value = lookup(step) if isinstance(step, str) else step
                if value is None or not abs(value) <= _LARGEST:
                    return None
                stack.append(value)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return stack[0]


_LARGEST = 2**MAX_BITS


def no_names(name: str) -> None:
    """The lookup for plain numbers."""


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression | None:
    """None if the text is not wholly one arithmetic expression."""
    if len(text) > MAX_LENGTH:
        return None
    try:
        program = _Parser(_standardise(text)).parse()
    except SyntaxError:
        return None
    names = dict.fromkeys(step for step in program if isinstance(step, str))
    return Expression(tuple(names), tuple(program))


def _standardise(text: str) -> str:
    text = _LETTER_TIMES.sub(r"\1*", text.translate(_SPELLINGS))
    if _EINOPS_GROUP.fullmatch(text):
        return text.replace(" ", "*")
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda raised: f"^({raised[0].translate(_RAISED)})", text)
        text = text.replace("log₂", "log2").replace("log₁₀", "log10")
    # In `min(4,128)` the comma separates arguments.
    if "," in text and not any(name in text for name in ("min(", "max(", "pow(", "round(")):
        text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return text


class _Parser:
    """Recursive descent that emits postfix steps, and raises SyntaxError on anything else."""

    def __init__(self, text: str) -> None:
        self.tokens = list(_TOKEN.finditer(text))
        self.index = 0
        self.depth = 0
        self.program: list[Number | str | _Apply] = []

    def parse(self) -> list[Number | str | _Apply]:
        self.sum()
        if self.peek():
            raise SyntaxError
        return self.program

    def peek(self) -> str:
        return self.tokens[self.index][0] if self.index < len(self.tokens) else ""

    def take(self, expected: str | None = None) -> re.Match[str]:
        if not self.peek() or expected not in (None, self.peek()):
            raise SyntaxError
        self.index += 1
        return self.tokens[self.index - 1]

    def sum(self) -> None:
        self.series(_SUMS, self.product)

    def product(self) -> None:
        self.series(_PRODUCTS, self.juxtaposition)

    def series(self, table: dict[str, Callable[..., Number]], operand: Callable[[], None]) -> None:
        operand()
        while self.peek() in table:
            function = table[self.take()[0]]
            operand()
            self.program.append(_Apply(function, 2))

    def juxtaposition(self) -> None:
        """`2D`, `2(a+b)` and `2√d`, which bind tighter than a written `*` or `/`."""
        self.power()
        while self.peek():
            last, following = self.tokens[self.index - 1 : self.index + 1]
            is_factor = following["name"] or following[0] in "(√"
            if not (is_factor and (last["number"] or last[0] == ")" or following[0] == "√")):
                return
            if last.end() != following.start() and following[0] not in FUNCTIONS:
                return
            self.power()
            self.program.append(_Apply(operator.mul, 2))

    def power(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise SyntaxError
        if self.peek() == "-":
            self.take()
            self.power()
            self.program.append(_Apply(operator.neg, 1))
        else:
            self.atom()
            if self.peek() in ("^", "**"):
                self.take()
                self.power()
                self.program.append(_Apply(_power, 2))
        self.depth -= 1

    def atom(self) -> None:
        token = self.take()
        text = token[0]
        if token["number"]:
            digits = token["number"].replace("_", "")
            value = int(digits) if digits.isdigit() else float(digits)
            self.program.append(float(digits) / 100 if token["percent"] else value)
        elif token["name"]:
            self.reference(text)
        elif text == "√":
            self.power()
            self.program.append(_Apply(math.sqrt, 1))
        elif text in _BRACKETS:
            self.sum()
            self.take(_BRACKETS[text])
        elif text in _ROUNDING_BRACKETS:
            closing, function = _ROUNDING_BRACKETS[text]
            self.sum()
            self.take(closing)
            self.program.append(_Apply(function, 1))
        else:
            raise SyntaxError

    def reference(self, name: str) -> None:
        function = FUNCTIONS.get(name.removeprefix("math."))
        if function and self.peek() == "(":
            self.take()
            self.sum()
            arity = 1
            while self.peek() == ",":
                self.take()
                self.sum()
                arity += 1
            self.take(")")
            self.program.append(_Apply(function, arity))
        elif function and self.peek()[:1].isdigit():
            self.power()
            self.program.append(_Apply(function, 1))
        else:
            self.program.append(math.pi if name in ("π", "math.pi") else name)
