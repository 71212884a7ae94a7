"""One call of an operation, as its rule sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annolint.runtime.flow.indexing import Axes, Equate
from annolint.runtime.flow.shadows import Array, Shadow, arrays_in, flatten
from annolint.runtime.flow.terms import Term, term_of


class Use(NamedTuple):
    """One call; a method's tensor is its first argument."""

    name: str
    args: Sequence[Shadow]
    keywords: dict[str, Shadow]
    shapes: Sequence[tuple[int, ...]]
    """Of the tensors that it returned."""
    equate: Equate
    turns: Term | None = None
    """The length of the list that is the first argument, where a loop decided it."""

    @property
    def arrays(self) -> list[Array]:
        return arrays_in([*self.args, *self.keywords.values()])

    @property
    def axes(self) -> Axes:
        return list(self.arrays[0].axes)

    def get(self, position: int, *names: str, default: Shadow = None) -> Shadow:
        given = (self.keywords[name] for name in names if name in self.keywords)
        return self.args[position] if position < len(self.args) else next(given, default)

    def dim(self, position: int, *names: str, default: int = 0, extra: int = 0) -> int:
        given = term_of(self.get(position, "dim", "axis", *names, default=default))
        return given.size % max(len(self.axes) + extra, 1)

    def sizes(self, position: int) -> list[Shadow]:
        """Given one by one, or as one sequence."""
        named = [self.keywords[n] for n in ("size", "shape", "dims") if n in self.keywords]
        return list(flatten(list(self.args[position:]) or named))
