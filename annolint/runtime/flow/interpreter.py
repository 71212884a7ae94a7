"""Works out the shadow of each expression from those of its operands, as the program runs."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

from annolint.runtime.calls import Call
from annolint.runtime.flow.branches import grown, notice, read_choice
from annolint.runtime.flow.frames import Frame, Method, variable
from annolint.runtime.flow.indexing import Equate, index
from annolint.runtime.flow.invocations import Invocation
from annolint.runtime.flow.results import ODD_ARGUMENTS
from annolint.runtime.flow.shadows import (
    MAX_ELEMENTS,
    Array,
    Memory,
    Precision,
    Shadow,
    Source,
    arrays_in,
    is_sequence,
    storable,
    tensor_facts,
)
from annolint.runtime.flow.syntax import mapped, operands
from annolint.runtime.flow.terms import Origin, Term, number, product, symbol
from annolint.runtime.objects import dtype_name, is_a
from annolint.runtime.plan import Moment, Point, Probe

Probes = Iterator[tuple[Point, Probe]]

_ARITHMETIC: dict[type, Callable[[Term, Term], Term | None]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda dividend, divisor: dividend - dividend // divisor * divisor,
    ast.Pow: lambda base, power: product([base] * min(power.size, 4)) if power.is_number else None,
}


class Interpreter:
    def __init__(self, equate: Equate) -> None:
        self.memory = Memory()
        self.equate = equate

    def frame(self, call: Call) -> Frame:
        frame: Frame | None = call.state.get(Frame)
        if frame is None:
            frame = call.state[Frame] = Frame(call, self.memory, self.equate)
        return frame

    def probes(self, node: ast.expr, pending: ast.Call | None = None) -> Probes:
        """Each leaves a shadow among the frame's operands. `pending` is a call that comes next."""
        parts = operands(node)
        for part in parts:
            is_last = part is parts[-1]
            yield from self.probes(part, node if isinstance(node, ast.Call) and is_last else None)
        # Its results are found again by their identity.
        for body in mapped(node):
            yield from self.probes(body)
        if isinstance(node, ast.ListComp | ast.GeneratorExp) and parts:
            yield Point.at(Moment.VALUE, node.elt), partial(self._collect, node)
        yield Point.at(Moment.VALUE, node), partial(self._evaluate, node, parts, pending)

    def _collect(self, node: ast.ListComp | ast.GeneratorExp, call: Call, _: object) -> None:
        frame = self.frame(call)
        found = frame.yielded.setdefault(node, [])
        shadow = frame.operands.pop(node.elt, None)
        # The untraced integers of different turns would share one label, and so pass for equal.
        found[MAX_ELEMENTS:] = [shadow if isinstance(shadow, Array) else None]

    def _evaluate(
        self, node: ast.expr, parts: list[ast.expr], pending: ast.Call | None, call: Call,
        value: object,
    ) -> None:  # fmt: skip
        frame = self.frame(call)
        if isinstance(node, ast.Name):
            shadow = frame.read(call, node.id, value)
        elif isinstance(node, ast.GeneratorExp):
            # It fills up as the generator is consumed.
            shadow = frame.yielded[node] = []
        else:
            try:
                shadow = _RULES[type(node)](frame, node, value)
            except ODD_ARGUMENTS:
                shadow = None
            if type(shadow) is not Method:
                shadow = self.memory.fit(shadow, value, frame.label(node), _origin(frame, node))
        for part in parts:
            frame.operands.pop(part, None)
        frame.operands[node] = shadow
        frame.calling, frame.returned = pending, None


def assign(frame: Frame, call: Call, target: ast.expr, shadow: Shadow, is_literal: bool) -> None:
    """Once Python has made the assignment."""
    if isinstance(target, ast.Tuple | ast.List):
        for element, part in zip(target.elts, _unpacked(shadow, target.elts), strict=True):
            inner = element.value if isinstance(element, ast.Starred) else element
            assign(frame, call, inner, part, is_literal)
        return
    label = frame.label(target)
    if is_literal or frame.is_building:
        shadow = frame.named(shadow, label, frame.is_building)
    if isinstance(target, ast.Name):
        value = variable(call, target.id)
        frame.counts.pop(target.id, None)
        frame.variables[target.id] = storable(frame.memory.fit(shadow, value, label, frame.origin))
    elif isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
        frame.memory.store(variable(call, target.value.id), target.attr, shadow)


def _unpacked(shadow: Shadow, targets: list[ast.expr]) -> list[Shadow]:
    if isinstance(shadow, Array):
        return [Array(shadow.axes[1:], shadow.precision)] * len(targets)
    parts = list(shadow) if is_sequence(shadow) else []
    for place, target in enumerate(targets):
        if isinstance(target, ast.Starred):
            end = len(parts) - (len(targets) - place - 1)
            parts[place:end] = [tuple(parts[place:end])]
    return parts if len(parts) == len(targets) else [None] * len(targets)


def updated(frame: Frame, target: Shadow, op: ast.operator, operand: Shadow) -> Shadow:
    """After `target += operand`, which leaves a tensor's shape and dtype as they were."""
    with contextlib.suppress(*ODD_ARGUMENTS):
        tensors = [shadow for shadow in (target, operand) if isinstance(shadow, Array)]
        return tensors[0] if tensors else _combine(frame, target, op, operand, None)
    return None


def _origin(frame: Frame, node: ast.expr) -> Origin:
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("item", "tolist"):
        return Origin.DATA
    return frame.origin


def _display(frame: Frame, node: ast.Tuple | ast.List, value: object) -> Shadow:
    return tuple(frame.elements(node.elts))


def _alternative(frame: Frame, node: ast.BoolOp | ast.IfExp, value: object) -> Shadow:
    """A number that a condition picks is no constant."""
    arms = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
    reached = [frame.operands[arm] for arm in arms if arm in frame.operands]
    shadow = reached[-1] if reached else None
    if type(value) is int and not (isinstance(shadow, Term) and shadow.size == value):
        return symbol(Origin.SETTING, frame.label(node), value)
    if isinstance(node, ast.IfExp):
        axes, shortcut = read_choice(node)
        shadow = shortcut.blur(frame, shadow, frame.label(node))
        for axis in axes:
            shadow = grown(shadow, axis, frame.label(node))
    return shadow


def _unary(frame: Frame, node: ast.UnaryOp, value: object) -> Shadow:
    operand = frame.operand(node.operand)
    return -operand if isinstance(operand, Term) and isinstance(node.op, ast.USub) else operand


def _compare(frame: Frame, node: ast.Compare, value: object) -> Shadow:
    compared = frame.elements([node.left, *node.comparators])
    notice(frame, node, *compared[:2])
    return Invocation(frame, compared, {}, value).operation("eq")


def _binary(frame: Frame, node: ast.BinOp, value: object) -> Shadow:
    return _combine(frame, frame.operand(node.left), node.op, frame.operand(node.right), value)


def _combine(frame: Frame, left: Shadow, op: ast.operator, right: Shadow, value: object) -> Shadow:
    if isinstance(left, Array) or isinstance(right, Array):
        name = "matmul" if isinstance(op, ast.MatMult) else "add"
        return Invocation(frame, [left, right], {}, value).operation(name)
    if is_sequence(left) and is_sequence(right):
        return left + right if type(left) is type(right) else [*left, *right]
    if is_sequence(left):
        return list(left) * min(right.size, MAX_ELEMENTS)
    is_sizes = isinstance(left, Term) and isinstance(right, Term)
    return _ARITHMETIC[type(op)](left, right) if is_sizes else None


def _attribute(frame: Frame, node: ast.Attribute, value: object) -> Shadow:
    owner, name = frame.operand(node.value), node.attr
    if isinstance(owner, Array):
        return Method(name, owner) if callable(value) else _tensor_attribute(owner, name)
    if is_sequence(owner):
        return next((array for array in arrays_in(owner) if array.identity == id(value)), None)
    if is_a(value, "torch", "dtype") and type(owner.value) is ModuleType:
        return Precision(dtype_name(value), Source.WRITTEN)
    return frame.memory.attribute(owner.value, name, value)


def _tensor_attribute(array: Array, name: str) -> Shadow:
    axes = array.axes
    if name in ("T", "mT", "H", "mH"):
        kept = axes[:-2] if name[0] == "m" else ()
        return replace(array, axes=(*kept, *axes[len(kept) :][::-1]))
    return {"shape": axes, "ndim": number(len(axes)), "dtype": array.precision}.get(name, array)


def _subscript(frame: Frame, node: ast.Subscript, value: object) -> Shadow:
    owner, key = frame.operand(node.value), frame.operand(node.slice)
    if isinstance(owner, Array) and (facts := tensor_facts(value)):
        axes = [None] * len(facts.shape)
        with contextlib.suppress(*ODD_ARGUMENTS):
            axes = index(owner, (key,) if isinstance(node.slice, ast.List) else key, frame.equate)
        return Array(tuple(axes), owner.precision)
    if type(key) is str and type(value) is int:
        return frame.memory.attribute(owner.value, key, value)
    if type(key) is slice:
        return owner[slice(*(part and part.size for part in (key.start, key.stop, key.step)))]
    return owner[key.size]


def _call(frame: Frame, node: ast.Call, value: object) -> Shadow:
    return Invocation(frame, *frame.arguments(node), value).of(node)


_RULES: dict[type, Callable[[Frame, Any, object], Shadow]] = {
    ast.Attribute: _attribute,
    ast.BinOp: _binary,
    ast.BoolOp: _alternative,
    ast.Call: _call,
    ast.Compare: _compare,
    ast.IfExp: _alternative,
    ast.List: _display,
    ast.ListComp: lambda frame, node, _: frame.yielded.pop(node),
    ast.Subscript: _subscript,
    ast.Tuple: _display,
    ast.UnaryOp: _unary,
}
