"""Allows for the arm of an `if` that a run with other inputs would take."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from annolint.runtime.calls import Call
from annolint.runtime.flow.frames import Frame, variable
from annolint.runtime.flow.indexing import FEW, ONE, shortened
from annolint.runtime.flow.shadows import Array, Precision, Shadow, Source, is_sequence
from annolint.runtime.flow.syntax import mentions_cache, reference, targets
from annolint.runtime.flow.terms import InputAxis, Origin, Term, of_atom, product, symbol
from annolint.runtime.instrument import own_nodes

_SIZE_TESTS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_REPEATING = re.compile("repeat|expand|tile")
_JOINS = ("cat", "concat", "concatenate")


class Shortcut(NamedTuple):
    """A test of sizes, as in `if n_rep == 1: return x`: what came of it holds at these sizes only."""

    comparisons: list[ast.Compare]
    repeats: bool
    """Whether the code that it may skip repeats a tensor."""

    def blur(self, frame: Frame, shadow: Shadow, label: int) -> Shadow:
        """Forgets the axes that the tested sizes have a part in."""
        tested = [term for node in self.comparisons if (term := frame.coincidences.get(node))]
        if tested and is_sequence(shadow):
            return type(shadow)(self.blur(frame, element, label) for element in shadow)
        if not tested or not isinstance(shadow, Array):
            return shadow
        leaves = {atom for term in tested for atom in term.leaves}
        if not all(term.is_settled for term in tested):
            leaves = {atom for atom in leaves if not of_atom(atom).is_settled}
        axes = shadow.axes
        doubted = [place for place, axis in enumerate(axes) if not leaves.isdisjoint(axis.leaves)]
        if self.repeats and all(term.is_settled and term.size == 1 for term in tested):
            inner = [place for place, axis in enumerate(axes[:-1]) if axis.is_settled]
            doubted = [place for place in doubted if place in inner] or inner or doubted
        blurred = list(axes)
        for place in doubted:
            axis = axes[place]
            lost = symbol(Origin.UNKNOWN, (label, place), axis.size)
            blurred[place] = shortened(axis, label, axis.size) if axis.is_sequence else lost
        return replace(shadow, axes=tuple(blurred))


def notice(frame: Frame, node: ast.Compare, left: Shadow, right: Shadow) -> None:
    """Sizes that are equal, and a size held against a limit, may compare otherwise next time."""
    if isinstance(left, Term) and isinstance(right, Term):
        frame.coincidences.pop(node, None)
        sizes = [term for term in (left, right) if not term.is_number]
        is_limit = all(term.size > FEW for term in (left, right) if term.is_number)
        is_order = not isinstance(node.ops[0], ast.Eq | ast.NotEq)
        if sizes and left != right and (left.size == right.size or (is_limit and is_order)):
            frame.coincidences[node] = product(sizes)


def read_shortcut(tests: Iterable[ast.expr], skipped: Sequence[ast.AST]) -> Shortcut:
    comparisons = [
        node
        for test in tests
        for node in own_nodes([test])
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], _SIZE_TESTS)
    ]
    words = (getattr(n, "attr", "") or getattr(n, "id", "") for n in own_nodes(skipped))
    return Shortcut(comparisons, bool(comparisons) and any(map(_REPEATING.match, words)))


def read_exits(body: list[ast.stmt]) -> Shortcut:
    """The tests that decide which of a function's returns it takes."""
    branches = (node for node in own_nodes(body) if isinstance(node, ast.If))
    exits = (n.test for n in branches if any(isinstance(s, ast.Return) for s in n.body))
    return read_shortcut(exits, body)


class Branch(NamedTuple):
    """The variables that an `if` leaves in doubt."""

    lengthened: list[tuple[str, int | None]]
    """As by `if past is not None: k = cat((past, k), 2)`; with the axis, if the code gives it."""
    recast: set[str]
    """Assigned only under some dtypes."""
    defaulted: set[str]
    """Filled in if they are None."""
    optional: set[str]
    """Assigned under a test of sizes."""
    shortcut: Shortcut

    @property
    def matters(self) -> bool:
        return bool(self.lengthened or self.recast or self.defaulted or self.optional)

    def allow_for(self, frame: Frame, call: Call, label: int) -> None:
        arrays = {name: a for name, a in frame.variables.items() if isinstance(a, Array)}
        for name in self.optional & arrays.keys():
            arrays[name] = self.shortcut.blur(frame, arrays[name], label)
        for name, axis in self.lengthened:
            if name in arrays:
                arrays[name] = grown(arrays[name], axis, label)
            elif name.count(".") == 1:
                holder, member = name.split(".")
                owner = variable(call, holder)
                frame.memory.store(
                    owner, member, grown(frame.memory.stored(owner, member), axis, label)
                )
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
        (name, axis)
        for statement in (own_nodes(arms) if _hangs_on_state(node.test) else ())
        if isinstance(statement, ast.Assign)
        for name in filter(None, map(reference, targets(statement.targets[0])))
        for axis in _lengthened_axes(statement.value, name)
    ]
    recast = _stored(arms) if "dtype" in ast.unparse(node.test) else set()
    defaulted = (_stored(node.body) - _stored(node.orelse)) & _compared(node.test, ast.Is)
    shortcut = read_shortcut([node.test], arms)
    optional = _stored(arms) if shortcut.comparisons else set()
    return Branch(lengthened, recast, defaulted, optional, shortcut)


@lru_cache(maxsize=4096)
def read_choice(node: ast.IfExp) -> tuple[list[int | None], Shortcut]:
    """The axes that one arm lengthens, and the test."""
    arms = [node.body, node.orelse]
    axes = [axis for arm in arms for axis in _lengthened_axes(arm, None)]
    return axes * _hangs_on_state(node.test), read_shortcut([node.test], arms)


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
