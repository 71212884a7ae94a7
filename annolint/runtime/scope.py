"""What a name means in a running call: a variable, an attribute, or the size of an axis."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from annolint.notes.expressions import Number, parse_expression
from annolint.runtime import objects
from annolint.runtime.calls import Call, Function, Question
from annolint.runtime.objects import NOTHING, attribute, is_a, shape_of
from annolint.runtime.tape import MISSING, Memo, Read, Slot, Tape, Term, Yields

Legend = Mapping[str, str | None]
"""Each symbol's expression; None for one that is explained in prose."""

SETTINGS_NAMES = ("config", "cfg", "args", "params", "hparams", "conf", "opt", "model_args")
MAX_SETTINGS = 200
_STEP = re.compile(r"""\.(\w+)(\((-?\d*)\))?|\[(-?\d+)\]|\[["']([^"']*)["']\]""")


_UNSET_VARIABLE = Read(lambda call, index: call.cell(index, MISSING), Yields.ANYTHING)
_VARIABLE = Read(_UNSET_VARIABLE.function, Yields.ANYTHING, "{v}.cells[{k}].cell_contents")
_GLOBALS = Read(
    lambda call, _: call.closure.__globals__, Yields.CONTAINER, "{v}.closure.__globals__"
)
_ARGUMENT = Read(lambda value, _: value, Yields.ANYTHING, "{v}")
_ITSELF = Read(_ARGUMENT.function, Yields.FACT, "{v}")
_INTEGER = Read(lambda value, _: int(value), Yields.FACT)
_BORROW = Read(Call.borrow, Yields.SIZES, "{v}.borrowed.get({k}) or {v}.borrow({k})")
_ASK = Read(lambda _, question: question(), Yields.FACT, "{k}()")


class Size(NamedTuple):
    slot: Slot
    measured: frozenset[str] = frozenset()
    """The references to this call's own variables that it was computed from."""
    is_borrowed: bool = False

    @property
    def value(self) -> Number:
        value: Number = self.slot.value
        return value


class Scope:
    def __init__(self, tape: Tape, legend: Legend, rebound: str | None = None) -> None:
        """`rebound` names a variable that is about to be assigned the probe's value."""
        self.tape, self.legend, self.rebound = tape, legend, rebound
        self.call: Call = tape.call.value
        self._sizes: dict[str, Size | None] = {}
        self._own_settings: set[str] | None = None

    def argument(self) -> Slot:
        return self.tape.read(_ARGUMENT, self.tape.argument)

    def ask(self, question: Callable[[], object]) -> Any:
        """A fact about the process, such as whether gradients are on."""
        return self.tape.read(_ASK, self.tape.call, question).value

    def borrow(self, question: Question) -> Slot:
        return self.tape.read(_BORROW, self.tape.call, question)

    def local(self, name: str) -> Slot:
        if name == self.rebound:
            return self.argument()
        index = self.call.variables.get(name)
        if index is None:
            return NOTHING
        is_set = self.call.cell(index, MISSING) is not MISSING
        return self.tape.read(_VARIABLE if is_set else _UNSET_VARIABLE, self.tape.call, index)

    def receiver(self) -> Slot:
        return self.local(self.call.function.receiver or "self")

    def find(self, reference: str) -> Slot:
        """The object behind `x`, `self.weight` or `out[0]`."""
        root, steps = _parse_reference(reference)
        if root in self.call.variables:
            return self._follow(self.local(root), steps)
        member = attribute(self.tape, self.receiver(), root)
        return self._follow(self._global(root) if member.value is MISSING else member, steps)

    def setting(self, reference: str) -> object:
        """A dtype or device that is kept in a variable, such as `self.dtype`."""
        slot = self.find(reference)
        is_setting = is_a(slot.value, "torch", "dtype") or is_a(slot.value, "torch", "device")
        return self.tape.read(_ITSELF, slot).value if is_setting else None

    def integer(self, reference: str, with_globals: bool = True) -> Slot | None:
        """The first size that the reference gives: in locals, `self`, its settings, or globals."""
        is_length = reference.startswith("len(")
        root, steps = _parse_reference(reference[4:-1] if is_length else reference)
        for start in self._meanings(root, not steps and not is_length, with_globals):
            slot = self._follow(start, steps)
            slot = objects.length(self.tape, slot) if is_length else slot
            if type(slot.value) is not int and _is_integer(slot.value):
                slot = self.tape.read(_INTEGER, slot)
            if _is_size(slot):
                return slot
        return None

    def size(self, text: str) -> Size | None:
        """An axis, through the legend and then the running call. None if a name in it is free."""
        if text not in self._sizes:
            # Set first, so that a legend that goes round in a circle ends.
            self._sizes[text] = None
            self._sizes[text] = self._size(text)
        return self._sizes[text]

    def integers(self) -> dict[str, int]:
        """Every name that an axis could be given here; the legend's symbols come first."""
        variables = (name for name in self.call.variables if _is_integer(self.local(name).value))
        names = dict.fromkeys([*self.legend, *variables])
        for holder in (self.receiver(), *self._settings()):
            attributes = list(_attributes(holder.value).items())[:MAX_SETTINGS]
            names.update((name, None) for name, value in attributes if _is_integer(value))
        constants = [n for n, v in list(self.call.closure.__globals__.items()) if type(v) is int]
        sizes = ((name, self.size(name)) for name in (*names, *constants[:MAX_SETTINGS]))
        return {name: size.value for name, size in sizes if size and isinstance(size.value, int)}

    def _size(self, text: str) -> Size | None:
        if text in self.legend:
            meaning = self.legend[text]
            if meaning is None:
                return Size(local) if _is_size(local := self.local(text)) else None
            if size := self._evaluate(meaning, defines=text):
                return size
        expression = parse_expression(text)
        if expression is None or expression.program != (text,):
            return self._evaluate(text, defines=None)
        slot = self.integer(text)
        return None if slot is None else Size(slot, frozenset([text]))

    def _evaluate(self, text: str, defines: str | None) -> Size | None:
        expression = parse_expression(text)
        if expression is None:
            return None
        names = expression.names
        references = tuple(n for n in names if defines and (n == defines or n not in self.legend))
        sizes = {name: self.size(name) for name in names if name not in references}
        sizes |= self._references(references) if references else {}
        if len(expression.program) == 1 and names:
            return sizes.get(names[0])
        known = {name: size for name, size in sizes.items() if size}
        if len(known) < len(names):
            return None
        value = _calculate(text, *(known[name].value for name in names))
        term = Term.call(_calculate, text, *(known[name].slot.origin for name in names))
        if names:
            self.tape.assume("{} is None" if value is None else "{} is not None", term)
        if value is None:
            return None
        slot = Slot(value, None, term if names else None)
        measured = frozenset[str]().union(*(size.measured for size in known.values()))
        return Size(slot, measured, any(size.is_borrowed for size in known.values()))

    def _references(self, references: tuple[str, ...]) -> dict[str, Size]:
        """Those of one definition all come from one call: this one, or else a caller.

        Globals come last, or a script's own `input_ids` would hide the model's parameter.
        """
        values = _integers(self, references)
        if not values and (borrowed := self.borrow(_question(references))).value:
            pairs = zip(references, borrowed.sizes(), strict=True)
            return {name: Size(slot, is_borrowed=True) for name, slot in pairs}
        values = values or _integers(self, references, may_all_be_global=True)
        return {n: Size(v, frozenset([n])) for n, v in zip(references, values, strict=False)}

    def _meanings(self, name: str, is_bare: bool, with_globals: bool) -> Iterator[Slot]:
        yield self.local(name)
        if name == "self" or (name in self.call.variables and not is_bare):
            return
        yield attribute(self.tape, self.receiver(), name)
        for settings in self._settings() if is_bare else ():
            yield attribute(self.tape, settings, name)
        if with_globals and name not in self.call.variables:
            yield self._global(name)

    def _settings(self) -> Iterator[Slot]:
        receiver = self.receiver()
        if self._own_settings is None:
            self._own_settings = _attributes(receiver.value).keys() & SETTINGS_NAMES
        for name in SETTINGS_NAMES:
            if name in self.call.variables:
                yield self.local(name)
            if name in self._own_settings:
                yield attribute(self.tape, receiver, name)

    def _global(self, name: str) -> Slot:
        return objects.entry(self.tape, self.tape.read(_GLOBALS, self.tape.call), name)

    def _follow(self, slot: Slot, steps: tuple[tuple[str, Any], ...]) -> Slot:
        for kind, key in steps:
            if slot.value is MISSING:
                break
            if kind == "attribute":
                slot = attribute(self.tape, slot, key)
            elif kind == "item":
                slot = objects.item(self.tape, slot, key)
            else:
                slot = _product(shape_of(self.tape, slot) if kind == "numel" else None)
        return slot


def _is_integer(value: object) -> bool:
    return type(value) is int or is_a(value, "numpy", "integer")


def _is_size(slot: Slot) -> bool:
    return type(slot.value) is int and slot.value >= 0


def _product(shape: Slot | None) -> Slot:
    if shape is None:
        return NOTHING
    return Slot(math.prod(shape.value), None, Term.call(math.prod, shape.origin))


@lru_cache(maxsize=4096, typed=True)
def _calculate(text: str, *values: Number) -> Number | None:
    """The values are those of the expression's names, in order."""
    expression = parse_expression(text)
    assert expression is not None
    return expression.evaluate(dict(zip(expression.names, values, strict=True)).get)


def _attributes(value: object) -> dict[str, object]:
    try:
        pairs = list(object.__getattribute__(value, "__dict__").items())
    except (AttributeError, TypeError):
        return {}
    return {name: member for name, member in pairs if type(name) is str}


def attribute_names(value: object) -> list[str]:
    return list(_attributes(value))


def measures(reference: str, tensor: str) -> bool:
    """Whether `x.shape[0]` or `len(x)` reads the shape of the named tensor."""
    bare = (
        reference.removeprefix("len(").removesuffix(")") if reference[:4] == "len(" else reference
    )
    name = re.sub(r"\.(shape\[.*|size\(.*|numel\(\)|ndim|dim\(\))$", "", bare)
    return name != reference and name.removeprefix("self.") == tensor.removeprefix("self.")


@lru_cache(maxsize=4096)
def _parse_reference(reference: str) -> tuple[str, tuple[tuple[str, Any], ...]]:
    root = re.split(r"[.\[]", reference, maxsplit=1)[0]
    steps: list[tuple[str, Any]] = []
    position = len(root)
    while match := _STEP.match(reference, position):
        name, call, axis, index, key = match.groups()
        if not name:
            steps.append(("item", int(index) if index else key))
        elif not call or name == "dim":
            steps.append(("attribute", "ndim" if call else name))
        elif name == "size":
            steps += [("attribute", "shape"), *([("item", int(axis))] if axis.strip("-") else [])]
        else:
            steps.append((name, None))
        position = match.end()
    return (root, tuple(steps)) if position == len(reference) else ("", ())


def _integers(
    scope: Scope, references: tuple[str, ...], may_all_be_global: bool = False
) -> tuple[Slot, ...]:
    """All of them, or none."""
    needs_local = bool(scope.call.variables) and not may_all_be_global
    found = [scope.integer(reference, with_globals=not needs_local) for reference in references]
    if None in found and any(value is not None for value in found):
        found = [scope.integer(reference) for reference in references]
    values = tuple(value for value in found if value is not None)
    return values if len(values) == len(references) else ()


@lru_cache(maxsize=4096)
def _question(references: tuple[str, ...]) -> Question:
    """Asks a call for all of these sizes; each function answers through a memo."""

    def compute(tape: Tape) -> tuple[int, ...]:
        tape.outcome = _integers(Scope(tape, {}), references)
        return tuple(slot.value for slot in tape.outcome)

    memos: dict[Function, Memo[tuple[int, ...]]] = defaultdict(lambda: Memo(compute))

    def question(call: Call) -> Any:
        memo = memos[call.function]
        answer = memo.latest(call, None)
        return (memo.search(call) if answer is None else answer) or None

    return question
