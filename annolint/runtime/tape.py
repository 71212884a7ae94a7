"""Why probes are cheap: a computation over a call's variables is only redone on new inputs.

The computation reads through a `Tape`, which lists each read. That list becomes a straight-line
function that repeats the reads, checks their types, and looks the values up among those seen
before. Its source holds templates and indices only: names from comments are passed as data.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Generic, NamedTuple, TypeVar

from annolint.runtime.calls import Call

MAX_ROUTES = 24
MAX_RESULTS = 256
_REPLAY_GLOBALS = {"type": type, "Exception": Exception}

Result = TypeVar("Result")


class Missing:
    """The type of what a failed read gives."""


MISSING = Missing()


class Yields(enum.Enum):
    ANYTHING = enum.auto()
    """Only the type of the value matters, unless it is an `int`."""
    CONTAINER = enum.auto()
    FACT = enum.auto()
    """A small hashable value that holds no tensor."""


class Read:
    """One way to read a value `v` with a constant `k`: as a function and as its inlined source."""

    def __init__(self, function: Callable[[Any, Any], Any], yields: Yields, source: str = ""):
        self.function, self.yields = function, yields
        self.source = source or "{f}({v}, {k})"


class Slot(NamedTuple):
    value: Any
    number: int | None = None
    """None for a value that follows from facts already on the tape."""


class _Step(NamedTuple):
    read: Read
    source: int | None
    constant: Any
    kind: type | None


class Tape:
    def __init__(self, call: Call, value: object = None) -> None:
        self.call = Slot(call, 0)
        self.argument = Slot(value, 1)
        self.steps: list[_Step] = []
        self.facts: list[object] = []
        self._known: dict[tuple[Read, int | None, Any], Slot] = {}

    def read(self, read: Read, source: Slot, constant: Any = None) -> Slot:
        if source.number is None:
            return Slot(read.function(source.value, constant))
        key = (read, source.number, constant)
        slot = self._known.get(key)
        if slot is None:
            value = read.function(source.value, constant)
            kind = type(value) if read.yields is Yields.ANYTHING else None
            if kind is int or read.yields is Yields.FACT:
                self.facts.append(value)
            slot = self._known[key] = Slot(value, len(self.steps) + 2)
            self.steps.append(_Step(*key, kind))
        return slot


class _Route:
    """The results that were computed with one list of reads."""

    def __init__(self) -> None:
        self.results: dict[tuple[object, ...], Any] = {}
        self.replay: Callable[[Call, object], Any] | None = None


def _unknown(call: Call, value: object) -> None:
    return None


class Memo(Generic[Result]):
    """`compute` never returns None, and its side effects need happen only once for an input."""

    __slots__ = ("compute", "latest", "replays", "routes")

    def __init__(self, compute: Callable[[Tape], Result]) -> None:
        self.compute = compute
        self.routes: dict[tuple[_Step, ...], _Route] = {}
        self.replays: list[Callable[[Call, object], Any]] = []
        self.latest: Callable[[Call, object], Result | None] = _unknown
        """Try this first: it gives the result, or None."""

    def search(self, call: Call, value: object = None) -> Result:
        result: Result
        for replay in self.replays:
            if replay is not self.latest and (result := replay(call, value)) is not None:
                self.latest = replay
                return result
        tape = Tape(call, value)
        result = self.compute(tape)
        self._remember(tuple(tape.steps), tuple(tape.facts), result)
        return result

    def _remember(
        self, steps: tuple[_Step, ...], facts: tuple[object, ...], result: Result
    ) -> None:
        route = self.routes.get(steps)
        if route is None:
            if len(self.routes) == MAX_ROUTES:
                self.routes, self.replays = {}, []
            route = self.routes[steps] = _Route()
        elif route.replay is None:
            # Only now, as code that runs once would not repay it.
            route.replay = self.latest = _build_replay(steps, route.results, facts, result)
            self.replays.append(route.replay)
        if len(route.results) == MAX_RESULTS:
            route.results.clear()
        route.results[facts] = result


def _build_replay(
    steps: tuple[_Step, ...],
    results: dict[tuple[object, ...], Any],
    usual: tuple[object, ...],
    usual_result: object,
) -> Callable[[Call, object], Any]:
    constants: list[object] = []

    def embedded(constant: object) -> str:
        constants.append(constant)
        # A bare literal would make the compiler warn of `is` and of a call.
        return f'("#{len(constants) - 1}" if 1 else 0)'

    lines, facts = [], []
    for n, (read, source, constant, kind) in enumerate(steps, start=2):
        parts = {"f": read.function, "k": constant, "missing": MISSING}
        fields = {name: embedded(part) for name, part in parts.items()}
        lines.append(f"v{n} = " + read.source.format(v=f"v{source}", **fields))
        if kind is not None:
            lines.append(f"if type(v{n}) is not {embedded(kind)}: return None")
        if kind is int or read.yields is Yields.FACT:
            facts.append(f"v{n}")
    if usual_result == ():
        # Sizes seldom change, and comparing them is cheaper than hashing them.
        tests = (f"{v} == {embedded(_shared(fact))}" for v, fact in zip(facts, usual, strict=True))
        lines.append(f"if {' and '.join(tests) or 1}: return ()")
    lines.append(f"return {embedded(results.get)}(({''.join(f'{v}, ' for v in facts)}))")
    code = _compiled("".join(f"  {line}\n" for line in lines))
    # Each tensor operation flushes the CPU's caches, and constants are the fewest bytes to reload.
    filled = (constants[int(c[1:])] if isinstance(c, str) else c for c in code.co_consts)
    return FunctionType(code.replace(co_consts=tuple(filled)), _REPLAY_GLOBALS)


@lru_cache(maxsize=1024, typed=True)
def _shared(fact: object) -> object:
    return fact


@lru_cache(maxsize=1024)
def _compiled(body: str) -> CodeType:
    source = f"def replay(v0, v1):\n try:\n{body} except Exception:\n  return None"
    module = compile(source, "<annolint probe>", "exec")
    return next(code for code in module.co_consts if isinstance(code, CodeType))
