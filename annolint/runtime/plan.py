"""What annolint asks of a run. A plan is pickled, and read by each process of the run."""

from __future__ import annotations

import ast
import enum
import threading
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from annolint.runtime.calls import Call
    from annolint.runtime.journal import Journal

PLAN_VARIABLE = "ANNOLINT_PLAN"

Hit = Callable[[object], object]
"""What instrumented code calls at a point. It gives its argument back."""
Shortcut = Callable[[threading.local, Hit], Hit]
"""Makes a faster hit, given the tracer's `thread` and the hit to fall back on."""
Probe = Callable[["Call", object], "Shortcut | None"]
"""Gets the running call and, at a `VALUE` point, the value. It must keep neither."""


class Moment(enum.Enum):
    BEFORE = enum.auto()
    AFTER = enum.auto()
    BODY = enum.auto()
    """Each time the block of a `def`, `for`, `with` or `if` is entered."""
    VALUE = enum.auto()
    """When an expression has been evaluated."""


class Point(NamedTuple):
    """A moment of one node of Python's own syntax tree."""

    moment: Moment
    position: tuple[int, int, int | None, int | None]

    @classmethod
    def at(cls, moment: Moment, node: ast.stmt | ast.expr) -> Point:
        return cls(moment, (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset))


class Recorder:
    """Watches a run. Each process unpickles its own copy, so its class lives in this package."""

    journal: Journal

    def probes(self, path: str) -> Iterable[tuple[Point, Probe]]:
        """Asked once for each watched file that the process loads."""
        return ()

    def torch_imported(self, torch: ModuleType) -> None:
        """Called once, if ever."""

    def failed(self, error: BaseException) -> None:
        """An exception is leaving an instrumented function."""

    def forked(self) -> None:
        """This is now a child process, and its parent reports what happened so far."""

    def finish(self) -> None:
        """The process is exiting. A killed one never gets here, so write findings at once."""


class Plan(NamedTuple):
    sources: dict[str, bytes]
    """The watched files by real path, with the bytes that the points refer to."""
    recorders: tuple[Recorder, ...]
