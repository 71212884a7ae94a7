"""The axes that broadcasting and indexing give."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest
from typing import Any

from annolint.runtime.flow.shadows import Array, Shadow
from annolint.runtime.flow.terms import InputAxis, Origin, Term, number, symbol, term_of

Axes = list[Any]
Equate = Callable[[Term, Term], None]
"""Hears of two sizes that an operation needs to be equal."""

ONE = number(1)
FEW = 8


def broadcast(shapes: Sequence[Sequence[Term]], equate: Equate) -> Axes:
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=ONE)
    return [agree(column, equate) for column in columns][::-1]


def agree(terms: Sequence[Term], equate: Equate) -> Term:
    """The most telling of the sizes that meet on one axis."""
    stretching = [term for term in terms if term.size != 1]
    best = min(stretching or terms, key=_obscurity)
    for term in stretching:
        equate(term, best)
    return best


def _obscurity(term: Term) -> tuple[int, ...]:
    origins = term.origins
    return (
        not term.is_grown,
        term == ONE,
        term.size == 1 and term.is_settled,
        Origin.UNKNOWN in origins,
        len(term.parts),
    )


def index(array: Array, key: Shadow, equate: Equate) -> Axes:
    parts = list(key) if type(key) is tuple else [key]
    used = sum(_width(part) for part in parts)
    position = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    parts[position : position + 1] = [slice(None)] * (len(array.axes) - used)
    remaining = list(array.axes)
    axes: Axes = []
    picks: list[Sequence[Any]] = []
    places = []
    for part in parts:
        taken = [remaining.pop(0) for _ in range(_width(part))]
        if part is None:
            axes.append(ONE)
        elif type(part) is slice:
            axes.append(sliced(taken[0], part))
        elif not isinstance(part, Term) and (picked := _picked(part)):
            picks.append(picked)
            places.append(len(axes))
    if not picks:
        return axes
    is_plain = all(isinstance(axis, Term) for picked in picks for axis in picked)
    block = broadcast(picks, equate) if is_plain else [*sorted(picks, key=len)[-1]]
    place = places[0] if len(set(places)) == 1 else 0
    return axes[:place] + block + axes[place:]


def _is_mask(part: Shadow) -> bool:
    return isinstance(part, Array) and part.precision is not None and part.precision.dtype == "bool"


def _width(part: Shadow) -> int:
    return 0 if part is None or part is ... else len(part.axes) if _is_mask(part) else 1


def _picked(part: Shadow) -> Sequence[Any]:
    if isinstance(part, Array):
        return [Origin.DATA] if _is_mask(part) else part.axes
    return [number(len(part)) if type(part) is tuple else None]


def shortened(length: Term, cause: Hashable, size: int) -> Term:
    """A part of a sequence that may be all of it. No count of equal numbers makes it the whole."""
    return symbol(Origin.INPUT, InputAxis(f"part {hash((length, cause))}", 1, 2), size)


def sliced(length: Term, cut: slice) -> Term | Origin | None:
    if any(isinstance(bound, Array) for bound in (cut.start, cut.stop)):
        return Origin.DATA
    # `x[-n:]` keeps everything while `n` is 0.
    if cut.start and not cut.start.size and any(factor < 0 for _, factor in cut.start.parts):
        return shortened(length, cut.start, length.size)
    if window := _window(length, cut):
        # It is the shorter of the two, and which that is can change with the input.
        size = min(abs(window), length.size)
        is_prefix = 0 < window.size < length.size
        return None if is_prefix else shortened(length, window, size)
    bounds = []
    for bound, default in ((cut.start, number(0)), (cut.stop, length)):
        if bound and abs(bound) > length.size:
            return None
        bounds.append(default if bound is None else length + bound if bound.size < 0 else bound)
    step = term_of(1 if cut.step is None else cut.step)
    span = bounds[1] - bounds[0]
    return (
        span // step if span.is_settled and not span.size % step.size else (span + step - 1) // step
    )


def _window(length: Term, cut: slice) -> Term | None:
    """The bound of `[:n]` or `[-n:]` on a sequence, unless it just picks a few positions."""
    bound: Term | None = cut.stop if cut.start is None else None if cut.stop else cut.start
    if bound is None or (bound.size < 0) != (bound is cut.start) or not length.is_sequence:
        return None
    return bound if bound.is_settled and (abs(bound) > FEW or not bound.is_number) else None
