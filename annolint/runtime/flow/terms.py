"""Sizes as polynomials over the sizes that a run starts from."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple, cast

from annolint.notes.expressions import Lookup, parse_expression

MAX_PARTS = 12
MAX_NESTING = 8


class Origin(str, enum.Enum):
    SETTING = "setting"
    FIXED = "fixed"
    """A number that a module's constructor spells out."""
    INPUT = "input"
    """An axis of a tensor that the model was given; its label is an `InputAxis`."""
    GROWN = "grown"
    """A length that a cache can add to."""
    DATA = "data"
    """It depends on the values in a tensor."""
    UNKNOWN = "unknown"
    QUOTIENT = "quotient"
    """A division that rounds down; its label is the two terms."""


class InputAxis(NamedTuple):
    parameter: str
    axis: int
    rank: int


class Atom(NamedTuple):
    origin: Origin
    label: Any
    size: int


Monomial = frozenset[tuple[Atom, int]]
"""Atoms with their powers, which are negative after an exact division."""
Coefficient = int | Fraction


@dataclass(frozen=True)
class Term:
    size: int
    parts: frozenset[tuple[Monomial, Coefficient]]

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial, _ in self.parts for atom, _ in monomial)

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        """The atoms, with each quotient taken apart."""
        quotients = {atom for atom in self.atoms if atom.origin is Origin.QUOTIENT}
        inner = (term.leaves for atom in quotients for term in atom.label)
        return (self.atoms - quotients).union(*inner)

    @cached_property
    def origins(self) -> frozenset[Origin]:
        return frozenset(atom.origin for atom in self.leaves)

    @cached_property
    def nesting(self) -> int:
        inner = (t for atom in self.atoms if atom.origin is Origin.QUOTIENT for t in atom.label)
        return max((term.nesting + 1 for term in inner), default=0)

    @cached_property
    def lone_atom(self) -> Atom | None:
        return next((atom for atom in self.atoms if self == of_atom(atom)), None)

    @property
    def is_number(self) -> bool:
        return not self.atoms

    @property
    def is_settled(self) -> bool:
        """Whether the model's settings alone decide it."""
        return self.origins <= {Origin.SETTING, Origin.FIXED}

    @property
    def is_whole(self) -> bool:
        return all(
            factor.denominator == 1 and all(power > 0 for _, power in monomial)
            for monomial, factor in self.parts
        )

    @property
    def is_batch(self) -> bool:
        atom = self.lone_atom
        return atom is not None and atom.origin is Origin.INPUT and atom.label.axis == 0

    @property
    def is_grown(self) -> bool:
        """Not so `total - cached`, which is the new part alone."""
        return Origin.GROWN in self.origins and all(n > 0 for atoms, n in self.parts if atoms)

    @property
    def is_sequence(self) -> bool:
        return Origin.GROWN in self.origins or any(
            atom.origin is Origin.INPUT and atom.label.axis == 1 for atom in self.leaves
        )

    def __reduce__(self) -> tuple[type[Term], tuple[object, ...]]:
        return Term, (self.size, self.parts)

    def __abs__(self) -> int:
        """With the operators below, it lets the notes' evaluator compute with terms."""
        return abs(self.size)

    def __add__(self, other: Term | int) -> Term:
        return _add(self, term_of(other))

    def __mul__(self, other: Term | int) -> Term:
        return _multiply(self, term_of(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Term:
        return self * -1

    def __sub__(self, other: Term | int) -> Term:
        return self + -other

    def __rsub__(self, other: int) -> Term:
        return -self + other

    def __truediv__(self, other: Term | int) -> Term:
        """A division that is known to leave nothing over, as in a reshape."""
        return exact_quotient(self, term_of(other)) or self // other

    def __floordiv__(self, other: Term | int) -> Term:
        return _floor(self, term_of(other))

    def __rfloordiv__(self, other: int) -> Term:
        return term_of(other) // self

    __rtruediv__ = __rfloordiv__

    def substitute(self, replace: Callable[[Atom], Term | None]) -> Term:
        """Each replacement must have its atom's size."""
        if not any(map(replace, self.leaves)):
            return self
        meanings = {atom: replace(atom) or of_atom(atom) for atom in self.atoms}
        for atom in self.atoms:
            if atom.origin is Origin.QUOTIENT:
                meanings[atom] = atom.label[0].substitute(replace) // atom.label[1].substitute(
                    replace
                )
        numerator, denominator = self.fraction()
        top, bottom = (
            total(
                product(meanings[atom] for atom, power in monomial for _ in range(power))
                * int(factor)
                for monomial, factor in term.parts
            )
            for term in (numerator, denominator)
        )
        return top / bottom

    def fraction(self) -> tuple[Term, Term]:
        """A whole numerator and a whole denominator."""
        lowest: dict[Atom, int] = {}
        for monomial, _ in self.parts:
            lowest |= {atom: min(power, lowest.get(atom, 0)) for atom, power in monomial}
        atoms = product(of_atom(atom) for atom, power in lowest.items() for _ in range(-power))
        denominator = atoms * math.lcm(*(factor.denominator for _, factor in self.parts))
        return self * denominator, denominator


@lru_cache(maxsize=4096)
def number(size: int) -> Term:
    return _term(size, {frozenset(): size})


@lru_cache(maxsize=16384)
def of_atom(atom: Atom) -> Term:
    return _term(atom.size, {frozenset([(atom, 1)]): 1})


def symbol(origin: Origin, label: Hashable, size: int) -> Term:
    return of_atom(Atom(origin, label, size))


def term_of(value: object) -> Term:
    if isinstance(value, Term):
        return value
    if type(value) is not int:
        raise TypeError
    return number(value)


def evaluate(text: str, lookup: Callable[[str], Term | None]) -> Term | None:
    """The term of an axis as a note spells it."""
    expression = parse_expression(text)
    result: object = expression and expression.evaluate(cast(Lookup, lookup))
    return term_of(result) if isinstance(result, Term | int) else None


def total(terms: Iterable[Term]) -> Term:
    return reduce(_add, terms, number(0))


def product(terms: Iterable[Term]) -> Term:
    return reduce(_multiply, terms, number(1))


def _term(size: int, parts: dict[Monomial, Coefficient]) -> Term:
    kept = frozenset(part for part in parts.items() if part[1])
    if len(kept) > MAX_PARTS:
        return symbol(Origin.UNKNOWN, hash(kept), size)
    return Term(size, kept)


def _times(first: Monomial, second: Monomial, sign: int = 1) -> Monomial:
    powers = dict(first)
    for atom, power in second:
        powers[atom] = powers.get(atom, 0) + sign * power
    return frozenset(factor for factor in powers.items() if factor[1])


@lru_cache(maxsize=16384)
def _add(first: Term, second: Term) -> Term:
    parts = dict(first.parts)
    for monomial, factor in second.parts:
        parts[monomial] = parts.get(monomial, 0) + factor
    return _term(first.size + second.size, parts)


@lru_cache(maxsize=16384)
def _multiply(first: Term, second: Term) -> Term:
    parts: dict[Monomial, Coefficient] = {}
    for left, left_factor in first.parts:
        for right, right_factor in second.parts:
            monomial = _times(left, right)
            parts[monomial] = parts.get(monomial, 0) + left_factor * right_factor
    return _term(first.size * second.size, parts)


@lru_cache(maxsize=16384)
def exact_quotient(dividend: Term, divisor: Term) -> Term | None:
    """By long division; None if something is left over, in the numbers or in the terms."""
    if not divisor.size or dividend.size % divisor.size:
        return None
    order = list(dividend.atoms | divisor.atoms)

    def rank(monomial: Monomial) -> list[int]:
        return [dict(monomial).get(atom, 0) for atom in order]

    leading, leading_factor = max(divisor.parts, key=lambda part: rank(part[0]))
    rest = dict(dividend.parts)
    quotient: dict[Monomial, Coefficient] = {}
    while rest and len(quotient) < MAX_PARTS:
        first = max(rest, key=rank)
        step = _times(first, leading, -1)
        quotient[step] = Fraction(rest[first]) / leading_factor
        for monomial, factor in divisor.parts:
            key = _times(step, monomial)
            rest[key] = rest.get(key, 0) - factor * quotient[step]
        rest = {monomial: factor for monomial, factor in rest.items() if factor}
    return None if rest else _term(dividend.size // divisor.size, quotient)


@lru_cache(maxsize=16384)
def _floor(dividend: Term, divisor: Term) -> Term:
    """Settings that divide evenly are taken to do so by design; a length may just be even."""
    size = dividend.size // divisor.size
    exact = exact_quotient(dividend, divisor)
    if exact and ((dividend.is_settled and divisor.is_settled) or exact.is_whole):
        return exact
    if dividend.is_number and divisor.is_number:
        return number(size)
    if dividend.nesting + divisor.nesting >= MAX_NESTING:
        return symbol(Origin.UNKNOWN, hash((dividend, divisor)), size)
    # `(n-k)//k + 1` is `n//k`.
    shorter = [n for n in (1, -1) if len((dividend + divisor * n).parts) < len(dividend.parts)]
    if shorter:
        return _floor(dividend + divisor * shorter[0], divisor) - shorter[0]
    return symbol(Origin.QUOTIENT, (dividend, divisor), size)
