"""The shadows of one call's variables, and how arguments and results pass between calls."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from annolint.runtime.calls import Call
from annolint.runtime.flow.indexing import Equate
from annolint.runtime.flow.layers import through, torch_class
from annolint.runtime.flow.results import ODD_ARGUMENTS
from annolint.runtime.flow.shadows import (
    OPAQUE,
    Array,
    Memory,
    Precision,
    Shadow,
    Source,
    Thing,
    arrays_in,
    elements_of,
    fields,
    is_module,
    is_sequence,
    map_terms,
    storable,
    tensor_facts,
)
from annolint.runtime.flow.terms import Atom, InputAxis, Origin, Term, number, symbol
from annolint.runtime.flow.uses import Use
from annolint.runtime.instrument import Definition, parameters_of
from annolint.runtime.objects import is_a
from annolint.runtime.tape import MISSING

_TURNS = count(1)


class Method(NamedTuple):
    """A tensor's method, not yet called."""

    name: str
    array: Array


class Return(NamedTuple):
    function: str
    receiver: int
    shadow: Shadow


def callee_name(callee: object) -> str:
    """The name of the function that calling the object runs."""
    if is_module(callee):
        return "forward"
    if issubclass(type(callee), type):
        return "__init__"
    is_routine = type(callee).__module__ == "builtins"
    return str(getattr(callee, "__name__", "")) if is_routine else "__call__"


class Frame:
    def __init__(self, call: Call, memory: Memory, equate: Equate) -> None:
        self.memory, self.equate = memory, equate
        self.caller: Frame | None = call.parent.state.get(Frame) if call.parent else None
        self.variables: dict[str, Shadow] = {}
        self.operands: dict[ast.AST, Shadow] = {}
        self.coincidences: dict[ast.Compare, Term] = {}
        """The comparisons that found a size at a special value, each with that size."""
        self.yielded: dict[ast.expr, list[Shadow]] = {}
        """What each comprehension has given so far."""
        self.loops: dict[ast.For, Shadow] = {}
        """What each loop runs over; for `range(n)`, the `n`."""
        self.counts: dict[str, Term] = {}
        """For a list that a loop has filled, the number of turns."""
        self.calling: ast.Call | None = None
        """The call whose arguments are all evaluated."""
        self.returned: Return | None = None
        self.function, self.receiver = "", 0
        self.parameters: list[str] = []
        self.given: dict[Atom, Term] = {}
        """For a call that receives the inputs, what its caller calls their axes."""
        caller = self.caller
        self.is_building: bool = caller is not None and caller.is_building
        self.has_inputs: bool = caller is not None and caller.has_inputs
        self.is_in_model: bool = caller is not None and caller.is_in_model
        site = caller.calling if caller else None
        self.path: int = (
            hash((caller.path, site.lineno, site.end_col_offset)) if caller and site else 0
        )
        """Tells apart the places that one function is called from."""

    @property
    def origin(self) -> Origin:
        """Of a size that cannot be traced; before there are inputs, it can only be a setting."""
        return Origin.UNKNOWN if self.has_inputs and not self.is_building else Origin.SETTING

    def label(self, node: ast.expr | ast.stmt) -> int:
        """While a model is built, each turn of a loop makes settings of its own."""
        turn = next(_TURNS) if self.is_building else 0
        return hash((self.path, turn, node.lineno, node.col_offset, node.end_col_offset or 0))

    def operand(self, node: ast.expr | None) -> Shadow:
        if node is None:
            return None
        if isinstance(node, ast.Constant):
            return number(node.value) if type(node.value) is int else node.value
        if isinstance(node, ast.Slice):
            return slice(*map(self.operand, (node.lower, node.upper, node.step)))
        if isinstance(node, ast.Tuple) and node not in self.operands:
            return tuple(self.elements(node.elts))
        return self.operands.get(node, OPAQUE)

    def elements(self, nodes: list[ast.expr]) -> list[Shadow]:
        found: list[Shadow] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                spread = self.operand(node.value)
                found += spread if is_sequence(spread) else [OPAQUE]
            else:
                found.append(self.operand(node))
        return found

    def arguments(self, node: ast.Call) -> tuple[list[Shadow], dict[str, Shadow]]:
        keywords = {given.arg: self.operand(given.value) for given in node.keywords if given.arg}
        for spread in (self.operand(given.value) for given in node.keywords if not given.arg):
            for name, value in spread.value.items() if type(spread.value) is dict else ():
                keywords[name] = self.memory.known(value) or OPAQUE
        return self.elements(node.args), keywords

    def read(self, call: Call, name: str, value: object) -> Shadow:
        """A tensor takes this shadow along, should it now be put in a container."""
        shadow = self.shadow(call, name, value)
        if isinstance(shadow, Array):
            self.memory.tag(value, shadow)
        return shadow

    def shadow(self, call: Call, name: str, value: object) -> Shadow:
        if name not in call.variables and (type(value) is int or name not in self.variables):
            # A comprehension's variable is neither local nor global.
            is_passing = self.is_building and name not in globals_of(call)
            label = next(_TURNS) if is_passing else ("global", name)
            return self.memory.fit(None, value, label, Origin.SETTING)
        shadow = self.variables.get(name)
        if isinstance(shadow, Array) and shadow.identity != id(value):
            shadow = None
        return self.memory.fit(shadow, value, (self.path, self.function, name), self.origin)

    def named(self, shadow: Shadow, label: object, is_fixed: bool) -> Shadow:
        """A number that is given a name is a size that could have been another."""
        if not isinstance(shadow, Term) or not shadow.is_number:
            return shadow
        origin = Origin.FIXED if is_fixed and shadow.size > 0 else Origin.SETTING
        return symbol(origin, (self.path, label), shadow.size)

    def enter(self, call: Call, node: Definition) -> None:
        self.function = node.name
        self.parameters = [parameter.arg for parameter in parameters_of(node)]
        values = {name: variable(call, name) for name in self.parameters}
        receiver = values.get(call.function.receiver or "")
        self.receiver = id(receiver)
        is_fixed = self.is_building
        self.is_building |= node.name == "__init__" and is_module(receiver)
        positional = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
        passed = self._passed([name for name in positional if name != call.function.receiver])
        # A decorator may stand between, and then only a tensor's identity tells.
        waiting = list(self.caller.operands.values()) if self.caller else []
        pending = {array.identity: array for array in arrays_in(waiting)}
        for name, value in values.items():
            shadow = (passed or {}).get(name) or pending.get(id(value))
            if isinstance(shadow, Array) and shadow.identity not in (id(value), None):
                shadow = None
            if passed is not None and name not in passed and type(value) is int:
                shadow = number(value)
            shadow = self.named(shadow, name, is_fixed)
            label = (self.path, node.lineno, name)
            self.variables[name] = storable(self.memory.fit(shadow, value, label, _origin(value)))
        is_model = node.name == "forward" and not self.is_in_model
        self.is_in_model |= is_model
        if not self.is_building and (not self.has_inputs or (is_model and self._is_one_step())):
            self._take_inputs(values, f"{type(receiver).__name__}.{node.name}")
        if self.caller and node.name == "__init__":
            self.give_back(None)

    def _is_one_step(self) -> bool:
        """Whether the caller has cut or grown its input, as a decoding loop does."""
        first = arrays_in(list(self.variables.values()))[:1]
        return any(
            axis.lone_atom is None or axis.is_grown for array in first for axis in array.axes[:2]
        )

    def _passed(self, positional: list[str]) -> dict[str, Shadow] | None:
        """The arguments of the caller's pending call, if this is the call that it makes."""
        caller = self.caller
        if caller is None or caller.calling is None:
            return None
        callee = caller.operand(caller.calling.func)
        if not isinstance(callee, Thing) or callee_name(callee.value) != self.function:
            return None
        args, keywords = caller.arguments(caller.calling)
        if is_module(callee.value) and id(callee.value) != self.receiver:
            array = caller.in_sequence(
                callee.value, self.receiver, Use("", args, {}, (), self.equate)
            )
            args, keywords = [array and replace(array, identity=None)], {}
        return dict(zip(positional, args, strict=False)) | keywords

    def in_sequence(self, module: object, until: int | None, use: Use) -> Array | None:
        """What a `Sequential` hands to one of its layers, or with None what it returns."""
        if torch_class(module) != "Sequential":
            return None
        layers = list(fields(module)["_modules"].values())
        identities = [*map(id, layers), None]
        start = 0
        if self.returned and self.returned.receiver in identities:
            start = identities.index(self.returned.receiver) + 1
            use = use._replace(args=[self.returned.shadow])
        with contextlib.suppress(*ODD_ARGUMENTS):
            return through(self.memory, layers[start : identities.index(until)], use)
        return None

    def _take_inputs(self, values: dict[str, Any], function: str) -> None:
        """The first call that is handed tensors has the model's inputs, whatever made them."""
        inputs = {n: v for n, v in values.items() if not is_a(v, "torch.nn", "Parameter")}
        for name, value in values.items():
            for key, element in value.items() if type(value) is dict else ():
                if tensor_facts(element) and type(key) is str:
                    inputs[f"{name}[{key}]"] = element
                    self.variables[f"{name}[{key}]"] = self.memory.fit(None, element, key)
        if not any(arrays_in(self.variables[name]) for name in inputs):
            return
        self.has_inputs = True
        self.memory.epoch += 1
        seen: dict[int, Array] = {}
        for name, value in inputs.items():
            # What `attend(x, x)` shows to be equal need not be so in `attend(x, memory)`.
            aliases = "=".join(other for other, given in inputs.items() if given is value)
            shadow = self._as_input(f"{function}.{aliases}", self.variables.pop(name), value, seen)
            self.variables |= {name: shadow} if name in values else {}

    def take_batch(self, call: Call, names: Iterable[str]) -> None:
        """What a loop outside the model hands out, as a data loader does, is an input too."""
        for name in self.variables.keys() & names:
            value = variable(call, name)
            if not is_a(value, "torch.nn", "Parameter"):
                label = f"{self.function} loop {name}"
                self.variables[name] = self._as_input(label, self.variables[name], value, {})
        self.given.clear()

    def _as_input(self, name: str, shadow: Shadow, value: Any, seen: dict[int, Array]) -> Shadow:
        if is_sequence(shadow):
            pairs = enumerate(zip(shadow, value, strict=False))
            return type(shadow)(self._as_input(f"{name}[{i}]", *pair, seen) for i, pair in pairs)
        if not isinstance(shadow, Array) or shadow.precision is None:
            return shadow
        if id(value) not in seen:
            rank, dtype = len(shadow.axes), shadow.precision.dtype
            labels = (InputAxis(name, axis, rank) for axis in range(rank))
            atoms = [Atom(Origin.INPUT, *pair) for pair in zip(labels, shadow.shape, strict=True)]
            self.given |= zip(atoms, shadow.axes, strict=True)
            source = Source.INPUT if shadow.precision.is_floating else Source.WRITTEN
            axes = tuple(symbol(*atom) for atom in atoms)
            seen[id(value)] = Array(axes, Precision(dtype, source), id(value))
            self.memory.tag(value, seen[id(value)])
        return seen[id(value)]

    def give_back(self, shadow: Shadow) -> None:
        if self.given:
            rename = partial(map_terms, change=lambda term: term.substitute(self.given.get))
            if isinstance(shadow, Thing):
                held = shadow.value if type(shadow.value) is dict else fields(shadow.value)
                for value in held.values():
                    if known := self.memory.known(value):
                        self.memory.tag(value, rename(known))
            shadow = rename(shadow)
        if self.caller:
            self.caller.returned = Return(self.function, self.receiver, storable(shadow))


def _origin(value: object) -> Origin:
    is_sizes = all(type(size) is int for size in elements_of(value) or [value])
    return Origin.SETTING if is_sizes else Origin.UNKNOWN


def variable(call: Call, name: str) -> Any:
    index = call.variables.get(name)
    return globals_of(call).get(name, MISSING) if index is None else call.cell(index, MISSING)


def globals_of(call: Call) -> dict[str, Any]:
    closure: Any = call.closure
    found: dict[str, Any] = closure.__globals__
    return found
