"""What can only be judged across the checks of one call: free names, and all-numeric shapes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

from annolint.notes.expressions import Number, parse_expression
from annolint.runtime.calls import Call
from annolint.runtime.checks import Check
from annolint.runtime.compare import fits

Refute = Callable[[tuple[str, int, int] | None], None]
"""Records the execution as a counterexample, given the free name, size and line in conflict."""

_NUMERIC = "numeric"


class FreeNames(NamedTuple):
    """One execution's sizes for the free axes of a check."""

    check: Check
    sizes: dict[str, int]
    known: dict[str, Number]
    """The resolved names within those axes."""
    refute: Refute

    def __call__(self, call: Call) -> None:
        check = self.check
        # For each name, the sizes that each part offers; a part with several readings has several.
        offers: dict[str, dict[tuple[int, int], set[int]]] = call.state.setdefault(check.group, {})
        for name, size in self.sizes.items():
            parts = offers.setdefault(name, {})
            if check.is_sole:
                parts[check.part, check.line] = {size}
            else:
                parts.setdefault((check.part, check.line), set()).add(size)
            if check.is_sole and len(parts) > 1:
                self._compare(name, size, offers)
        if check.is_sole:
            self._compare_arithmetic(offers)

    def _compare(
        self, name: str, size: int, offers: dict[str, dict[tuple[int, int], set[int]]]
    ) -> None:
        for (_, line), sizes in offers[name].items():
            if size not in sizes:
                # Forgotten, so that one slip does not refute every later note.
                del offers[name]
                self.refute((name, min(sizes), line))
                return

    def _compare_arithmetic(self, offers: dict[str, dict[tuple[int, int], set[int]]]) -> None:
        """`(B, H, W) -> (B, H*W)`, in either order."""

        def lookup(name: str) -> Number | None:
            sizes = set.intersection(*offers[name].values()) if name in offers else set()
            return sizes.pop() if len(sizes) == 1 else self.known.get(name)

        for axis in [axis for axis in offers if not axis.isidentifier()]:
            expression, size = parse_expression(axis), lookup(axis)
            value = expression.evaluate(lookup) if expression else None
            if value is not None and size is not None and not fits(value, int(size)):
                (_, line), _ = offers.pop(axis).popitem()
                self.refute((axis, int(value), line))


class Numbers(NamedTuple):
    """One execution of an all-numeric shape of the right rank."""

    check: Check
    actual: tuple[int, ...]
    is_parameter: bool
    refute: Refute

    @property
    def claimed(self) -> tuple[int, ...]:
        return tuple(map(int, self.check.dims or ()))

    def __call__(self, call: Call) -> None:
        seen: dict[tuple[int, int], Numbers] = call.state.setdefault(_NUMERIC, {})
        earlier = seen.get(key := (self.check.part, id(self.check)))
        if earlier is None or earlier.claimed != earlier.actual:
            seen[key] = self
        call.on_leave = _settle_numbers


def _settle_numbers(call: Call) -> None:
    """A mismatch refutes if other shapes show that the call ran at the author's sizes."""
    seen: list[Numbers] = list(call.state[_NUMERIC].values())
    right = {numbers.check.part for numbers in seen if numbers.claimed == numbers.actual}
    wrong = [numbers for numbers in seen if numbers.check.part not in right]
    # A weight or a lone number matches whatever the size of the input.
    telling = [n for n in seen if len(n.actual) > 1 and not n.is_parameter]
    witnesses = [numbers.actual for numbers in telling if numbers.claimed == numbers.actual]
    if not wrong or not witnesses:
        return
    if telling[0].check.part not in right and len({n.check.part for n in wrong}) > 1:
        return
    leading = {size for shape in witnesses for size in itertools.accumulate(shape, operator.mul)}
    witnessed = leading.union(*witnesses)
    for numbers in wrong:
        # Else the batch size may be all that differs.
        if numbers.claimed[0] in witnessed or numbers.actual[0] in leading:
            numbers.refute(None)
