"""The simplest ways to write a term with the names at hand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from annolint.runtime.flow.terms import (
    Origin,
    Term,
    exact_quotient,
    number,
    of_atom,
    product,
)

OPERATOR_COST = 0.4
NUMBER_COST = 0.5
FIXED_COST = 3.2
"""Of the number that a constructor spells out, where its name is out of reach."""
MAX_DEPTH = 3
MAX_OPERANDS = 12

_COUNT = re.compile(r"\b(?:n|num)_|heads\b")
_SUM, _QUOTIENT, _PRODUCT, _ATOM = range(4)


class Spelling(NamedTuple):
    cost: float
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def join(left: Spelling, operator: str, right: Spelling) -> Spelling:
    if right.text == "0" and operator in "+-":  # A constructor's numbers can cancel out.
        return left._replace(cost=left.cost + right.cost)
    binding, needs = {
        "+": (_SUM, (_SUM, _SUM)),
        "-": (_SUM, (_SUM, _QUOTIENT)),
        "*": (_PRODUCT, (_PRODUCT, _PRODUCT)),
        "//": (_QUOTIENT, (_QUOTIENT, _ATOM)),
    }[operator]
    text = f"{left.within(needs[0])}{operator}{right.within(needs[1])}"
    return Spelling(left.cost + right.cost + OPERATOR_COST, text, binding)


def literal(size: int) -> Spelling:
    return Spelling(NUMBER_COST, str(size))


class Speller:
    def __init__(self, names: Mapping[str, Term], costs: Mapping[str, float]) -> None:
        self.names: dict[Term, list[Spelling]] = {}
        for name, term in names.items():
            self.names.setdefault(term, []).append(Spelling(costs[name], name))
        self._best: dict[tuple[Term, int], Spelling | None] = {}

    def spellings(self, term: Term, depth: int = MAX_DEPTH) -> Iterator[Spelling]:
        yield from self.names.get(term, ())
        if term.is_number:
            yield from [literal(term.size)] * (term.size >= 0)
        elif term.origins == {Origin.FIXED} and term.size >= 0:
            yield Spelling(FIXED_COST, str(term.size))
        if depth and not term.is_number:
            for left, operator, right in self._splits(term):
                if (second := self.best(right, depth - 1)) and (
                    first := self.best(left, depth - 1)
                ):
                    is_count = operator == "*" and left.atoms and _COUNT.search(second.text)
                    swaps = is_count and left.is_settled and not _COUNT.search(first.text)
                    yield join(second, "*", first) if swaps else join(first, operator, second)

    def best(self, term: Term, depth: int) -> Spelling | None:
        if (term, depth) not in self._best:
            cheap = [name for name in self.names.get(term, ()) if name.cost < 2]
            self._best[term, depth] = min(cheap or self.spellings(term, depth), default=None)
        return self._best[term, depth]

    def _splits(self, term: Term) -> Iterator[tuple[Term, str, Term]]:
        """Pairs of terms, each likely to be simpler, that make up this one."""
        atom = term.lone_atom
        if atom and atom.origin is Origin.QUOTIENT:
            yield atom.label[0], "//", atom.label[1]
        numerator, denominator = term.fraction()
        if denominator != number(1):
            yield numerator, "//", denominator
        related = [known for known in self.names if not known.atoms.isdisjoint(term.atoms)]
        related.sort(key=lambda known: min(self.names[known]))
        for known in related[:MAX_OPERANDS]:
            yield from self._around(term, known)
        if denominator != number(1):
            return
        parts = sorted(
            (
                product(of_atom(a) for a, power in monomial for _ in range(power)) * int(factor)
                for monomial, factor in term.parts
            ),
            key=lambda part: (part.size < 0 or part.is_number, part.is_settled, -part.size),
        )
        last = parts[-1]
        if len(parts) > 1:
            yield (term - last, "+", last) if last.size >= 0 else (term - last, "-", -last)
        elif atom is None and (factor := int(next(iter(term.parts))[1])) > 1:
            yield number(factor), "*", term / factor
        elif atom is None and term.size:
            first = of_atom(min(term.atoms, key=lambda atom: atom.size))
            yield first, "*", term / first

    def _around(self, term: Term, known: Term) -> Iterator[tuple[Term, str, Term]]:
        if known == term:
            return
        if (factor := exact_quotient(term, known)) and self._is_simpler(factor, term):
            first, second = sorted((known, factor), key=_factor_order)
            yield first, "*", second
        if (divisor := exact_quotient(known, term)) and self._is_named(divisor):
            yield known, "//", divisor
        if self._is_named(rest := term - known) or len(rest.parts) < len(term.parts):
            yield known, "+", rest
        if self._is_named(excess := known - term):
            yield known, "-", excess

    def _is_named(self, term: Term) -> bool:
        return term in self.names or (term.is_number and term.is_whole and term.size > 0)

    def _is_simpler(self, factor: Term, term: Term) -> bool:
        return self._is_named(factor) or (factor.is_whole and factor.atoms <= term.atoms)


def _factor_order(term: Term) -> tuple[bool, ...]:
    """`2*B*S*width`."""
    return not term.is_number, not term.is_batch, term.is_settled
