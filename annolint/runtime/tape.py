"""Why probes are cheap: a computation over a call's variables is only redone on new inputs.

The computation reads through a `Tape`, which lists each read. That list becomes a straight-line
function that repeats the reads, checks their types, and looks the values up among those seen
before. Its source holds templates and indices only: names from comments are passed as data.

Sizes keep changing, so a computation can also tell the tape what it relied on about them, such as
"this axis equals that attribute". That makes a rule, which gives the result at any other sizes.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Generic, NamedTuple, TypeVar

from annolint.runtime.calls import Call

MAX_ROUTES = 24
MAX_RESULTS = 256
MAX_RULES = 32
RULES_IN_USE = 4
_REPLAY_GLOBALS = {"type": type, "len": len, "Exception": Exception}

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
    SIZES = enum.auto()
    """A fact that is a tuple of sizes, or None."""


class Read:
    """One way to read a value `v` with a constant `k`: as a function and as its inlined source."""

    def __init__(self, function: Callable[[Any, Any], Any], yields: Yields, source: str = ""):
        self.function, self.yields = function, yields
        self.source = source or "{f}({v}, {k})"


class Term(NamedTuple):
    """How to compute a value from the reads: a template, filled with terms and with constants."""

    source: str
    operands: tuple[object, ...] = ()

    @classmethod
    def call(cls, function: Callable[..., object], *arguments: object) -> Term:
        return cls("{}(" + "{}, " * len(arguments) + ")", (function, *arguments))


class Slot(NamedTuple):
    value: Any
    number: int | None = None
    """None for a value that follows from facts already on the tape."""
    term: Term | None = None
    """How it follows, if it changes with sizes."""

    @property
    def origin(self) -> object:
        """As an operand of a term."""
        if self.number is not None:
            return Term(f"v{self.number}")
        return self.value if self.term is None else self.term

    def size_at(self, index: int) -> Slot:
        return Slot(self.value[index], None, Term("{}[{}]", (self.origin, index)))

    def sizes(self) -> tuple[Slot, ...]:
        return tuple(map(self.size_at, range(len(self.value))))


class _Step(NamedTuple):
    read: Read
    source: int | None
    constant: Any
    kind: type | None

    @property
    def is_fact(self) -> bool:
        return self.kind is int or self.read.yields in (Yields.FACT, Yields.SIZES)


class _Rule(NamedTuple):
    conditions: tuple[Term, ...]
    result: tuple[object, ...]


class Tape:
    def __init__(self, call: Call, value: object = None) -> None:
        self.call = Slot(call, 0)
        self.argument = Slot(value, 1)
        self.steps: list[_Step] = []
        self.facts: list[Slot] = []
        self.outcome: Sequence[Slot] | None = None
        """Set to make a rule: at any sizes that meet the assumptions, these are the result."""
        self._assumptions: list[Term] = []
        self._known: dict[tuple[Read, int | None, Any], Slot] = {}

    def read(self, read: Read, source: Slot, constant: Any = None) -> Slot:
        if source.number is None:
            return Slot(read.function(source.value, constant))
        key = (read, source.number, constant)
        slot = self._known.get(key)
        if slot is None:
            value = read.function(source.value, constant)
            kind = type(value) if read.yields is Yields.ANYTHING else None
            slot = self._known[key] = Slot(value, len(self.steps) + 2)
            self.steps.append(step := _Step(*key, kind))
            if step.is_fact:
                self.facts.append(slot)
        return slot

    def assume(self, test: str, *operands: object) -> None:
        """For each decision that rests on a size, beyond its sign and the rank of its shape."""
        self._assumptions.append(Term(test, operands))

    def pin(self, slot: Slot) -> None:
        if type(slot.origin) is Term:
            self.assume("{} == {}", slot.origin, slot.value)

    def rule(self, outcome: Sequence[Slot]) -> _Rule:
        conditions = dict.fromkeys([*self._guards(), *self._assumptions])
        return _Rule(tuple(conditions), tuple(slot.origin for slot in outcome))

    def _guards(self) -> Iterator[Term]:
        """A size may be any other size, and all other facts stay as they are."""
        for step, slot in zip((s for s in self.steps if s.is_fact), self.facts, strict=True):
            if step.kind is int:
                yield Term("{} >= 0" if slot.value >= 0 else "{} < 0", (slot.origin,))
            elif step.read.yields is Yields.SIZES and slot.value is not None:
                yield Term("{0} is not None and len({0}) == {1}", (slot.origin, len(slot.value)))
            else:
                yield Term("{} == {}", (slot.origin, slot.value))


class Bypass(NamedTuple):
    """Turns a replay into a function of the value alone, which gives that value back."""

    call: Term
    if_empty: Term
    """A statement to run where the result is known to be empty."""
    otherwise: Callable[[object], object]


class _Route:
    """The results that were computed with one list of reads."""

    def __init__(self, steps: tuple[_Step, ...]) -> None:
        self.steps = steps
        self.results: dict[tuple[object, ...], Any] = {}
        self.usual: tuple[object, ...] | None = None
        """Facts whose result is empty."""
        self.rules: list[_Rule] = []


def _unknown(call: Call, value: object) -> None:
    return None


class Memo(Generic[Result]):
    """`compute` never returns None, and its side effects need happen only once for an input."""

    __slots__ = ("compute", "latest", "replays", "routes")

    def __init__(self, compute: Callable[[Tape], Result]) -> None:
        self.compute = compute
        self.routes: dict[tuple[_Step, ...], _Route] = {}
        self.replays: dict[_Route, Callable[[Call, object], Any]] = {}
        self.latest: Callable[[Call, object], Result | None] = _unknown
        """Try this first: it gives the result, or None."""

    def search(self, call: Call, value: object = None) -> Result:
        result: Result
        for replay in tuple(self.replays.values()):
            if replay is not self.latest and (result := replay(call, value)) is not None:
                self.latest = replay
                return result
        tape = Tape(call, value)
        result = self.compute(tape)
        self._remember(tape, result)
        return result

    def bypass(self, bypass: Bypass) -> Callable[[object], object]:
        """`latest` as it is now, with no Python call in between."""
        for route, replay in tuple(self.replays.items()):
            if replay is self.latest:
                return _build_replay(route, bypass)
        return bypass.otherwise

    def _remember(self, tape: Tape, result: Result) -> None:
        steps, facts = tuple(tape.steps), tuple(slot.value for slot in tape.facts)
        route = self.routes.get(steps)
        if route is None:
            if len(self.routes) == MAX_ROUTES:
                self.routes, self.replays = {}, {}
            route = self.routes[steps] = _Route(steps)
        elif route not in self.replays:
            # Only now, as code that runs once would not repay it.
            route.usual = facts if result == () else None
            self.replays[route] = self.latest = _build_replay(route)
        elif tape.outcome is not None and len(route.rules) < MAX_RULES:
            route.rules.insert(0, tape.rule(tape.outcome))
            self.replays[route] = self.latest = _build_replay(route)
        if len(route.results) == MAX_RESULTS:
            route.results.clear()
        route.results[facts] = result


def _build_replay(route: _Route, bypass: Bypass | None = None) -> Callable[..., Any]:
    constants: list[object] = []

    def embedded(constant: object) -> str:
        constants.append(constant)
        # A bare literal would make the compiler warn of `is` and of a call.
        return f'("#{len(constants) - 1}" if 1 else 0)'

    def written(term: object) -> str:
        if type(term) is not Term:
            return embedded(term)
        return term.source.format(*map(written, term.operands))

    parameters, lines, empty, unknown = "v0, v1", [], "return ()", "return None"
    if bypass:
        parameters, lines = "v1", [f"v0 = {written(bypass.call)}"]
        empty = f"{written(bypass.if_empty)}; return v1"
        unknown = f"return {embedded(bypass.otherwise)}(v1)"
    facts, tests = [], []
    usual = iter(route.usual or ())
    for n, step in enumerate(route.steps, start=2):
        read, source, constant, kind = step
        parts = {"f": read.function, "k": constant, "missing": MISSING}
        fields = {name: embedded(part) for name, part in parts.items()}
        lines.append(f"v{n} = " + read.source.format(v=f"v{source}", **fields))
        if kind is not None:
            lines.append(f"if type(v{n}) is not {embedded(kind)}: {unknown}")
        if step.is_fact:
            facts.append(f"v{n}")
            fact = embedded(_shared(next(usual, None)))
            is_unique = read.yields is Yields.FACT
            tests.append(f"(v{n} is {fact} or v{n} == {fact})" if is_unique else f"v{n} == {fact}")
    if route.usual is not None:
        # Sizes seldom change, and comparing them is cheaper than hashing them.
        lines.append(f"if {' and '.join(tests) or 1}: {empty}")
    for conditions, result in route.rules[:RULES_IN_USE]:
        test = " and ".join(map(written, conditions)) or "1"
        answer = f"return {_tuple_of(map(written, result))}" if result else empty
        lines.append(f"if {test}: {answer}")
    known = f"{embedded(route.results.get)}({_tuple_of(facts)})"
    lines.append(f"if {known} == (): {empty}" if bypass else f"return {known}")
    body = "".join(f"  {line}\n" for line in lines)
    code = _compiled(f"def replay({parameters}):\n try:\n{body} except Exception: pass\n {unknown}")
    # Each tensor operation flushes the CPU's caches, and constants are the fewest bytes to reload.
    filled = (constants[int(c[1:])] if isinstance(c, str) else c for c in code.co_consts)
    return FunctionType(code.replace(co_consts=tuple(filled)), _REPLAY_GLOBALS)


def _tuple_of(sources: Iterable[str]) -> str:
    return f"({''.join(f'{source}, ' for source in sources)})"


@lru_cache(maxsize=1024, typed=True)
def _shared(fact: object) -> object:
    return fact


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    module = compile(source, "<annolint probe>", "exec")
    return next(code for code in module.co_consts if isinstance(code, CodeType))
