"""Allows for the arm of an `if` that a run with other inputs would take."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from annolint.runtime.calls import Call
from annolint.runtime.flow.frames import Frame, variable
from annolint.runtime.flow.indexing import ONE
from annolint.runtime.flow.shadows import Array, Precision, Shadow, Source
from annolint.runtime.flow.syntax import mentions_cache, targets
from annolint.runtime.flow.terms import InputAxis, Origin, Term, symbol
from annolint.runtime.instrument import own_nodes

_JOINS = ("cat", "concat", "concatenate")


class Branch(NamedTuple):
    """The variables that an `if` leaves in doubt."""

    lengthened: list[tuple[str, int | None]]
    """As by `if past is not None: k = cat((past, k), 2)`; with the axis, if the code gives it."""
    recast: set[str]
    """Assigned only under some dtypes."""
    defaulted: set[str]
    """Filled in if they are None."""

    def allow_for(self, frame: Frame, call: Call, label: int) -> None:
        arrays = {name: a for name, a in frame.variables.items() if isinstance(a, Array)}
        for name, axis in self.lengthened:
            if name in arrays:
                arrays[name] = grown(arrays[name], axis, label)
        for name in self.recast & arrays.keys():
            precision = arrays[name].precision
            if precision and precision.source is Source.WRITTEN:
                arrays[name] = replace(arrays[name], precision=Precision(precision.dtype, label))
        for name in self.defaulted.intersection(arrays, frame.parameters):
            axes = arrays[name].axes
            # One default serves the whole batch, where a caller may give one for each row.
            if axes[:1] == (ONE,):
                batch = symbol(Origin.INPUT, InputAxis(name, 0, len(axes)), 1)
                arrays[name] = replace(arrays[name], axes=(batch, *axes[1:]))
                frame.memory.tag(variable(call, name), arrays[name])
        frame.variables |= arrays


def read_branch(node: ast.If) -> Branch:
    arms = [*node.body, *node.orelse]
    lengthened = [
        (name.id, axis)
        for statement in (own_nodes(arms) if _hangs_on_state(node.test) else ())
        if isinstance(statement, ast.Assign)
        for name in targets(statement.targets[0])
        if isinstance(name, ast.Name)
        for axis in _lengthened_axes(statement.value, name.id)
    ]
    recast = _stored(arms) if "dtype" in ast.unparse(node.test) else set()
    defaulted = (_stored(node.body) - _stored(node.orelse)) & _compared(node.test, ast.Is)
    return Branch(lengthened, recast, defaulted)


@lru_cache(maxsize=4096)
def lengthened_by(node: ast.IfExp) -> list[int | None]:
    arms = (node.body, node.orelse) if _hangs_on_state(node.test) else ()
    return [axis for arm in arms for axis in _lengthened_axes(arm, None)]


def grown(shadow: Shadow, axis: int | None, label: int) -> Shadow:
    """With no axis given, each that runs along a sequence."""
    if not isinstance(shadow, Array):
        return shadow

    def grow(place: int, term: Term) -> Term:
        is_meant = term.is_sequence if axis is None else axis in (place, place - len(shadow.axes))
        stays = term.is_settled or (term.lone_atom and term.is_grown)
        return symbol(Origin.GROWN, label, term.size) if is_meant and not stays else term

    return replace(shadow, axes=tuple(grow(*pair) for pair in enumerate(shadow.axes)))


def _lengthened_axes(value: ast.expr, name: str | None) -> list[int | None]:
    if not isinstance(value, ast.Call):
        return []
    if getattr(value.func, "attr", None) in _JOINS:
        given = [*value.args[1:], *(keyword.value for keyword in value.keywords)]
        axis = ast.unparse(given[0]) if given else "0"
        return [int(axis) if re.fullmatch(r"-?\d", axis) else None]
    is_passed = name is None or any(getattr(given, "id", None) == name for given in value.args)
    return [None] * (is_passed and mentions_cache(value.func))


def _hangs_on_state(test: ast.expr) -> bool:
    return mentions_cache(test) or bool(_compared(test, ast.Is, ast.IsNot))


def _stored(body: list[ast.stmt]) -> set[str]:
    return {n.id for n in own_nodes(body) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


def _compared(test: ast.expr, *kinds: type[ast.cmpop]) -> set[str]:
    comparisons = (node for node in ast.walk(test) if isinstance(node, ast.Compare))
    return {ast.unparse(node.left) for node in comparisons if isinstance(node.ops[0], kinds)}
