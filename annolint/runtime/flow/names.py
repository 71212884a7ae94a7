"""Every way to spell a size in a running call, each with its term."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

from annolint.runtime.calls import Call
from annolint.runtime.flow.frames import Frame, globals_of, variable
from annolint.runtime.flow.layers import torch_class
from annolint.runtime.flow.shadows import (
    Array,
    Memory,
    Precision,
    Shadow,
    fields,
    is_module,
    is_sequence,
    peek,
)
from annolint.runtime.flow.terms import Origin, Term
from annolint.runtime.objects import is_array
from annolint.runtime.scope import MAX_SETTINGS, SETTINGS_NAMES, attribute_names

MAX_CHILDREN = 24
MAX_ROW = 8
_WIDTHS = ("out_features", "in_features", "out_channels", "embedding_dim", "hidden_size")
_MEASURE = re.compile(
    r"(?:len\((?P<whole>.+)\)|(?P<name>.+)\.(?:size\(|shape\[)(?P<axis>-?\d+)[)\]])"
)


class Names(NamedTuple):
    sizes: dict[str, Term]
    precisions: dict[str, Precision]

    def add(self, name: str, shadow: Shadow, depth: int = 0) -> None:
        if isinstance(shadow, Term):
            self.sizes[name] = shadow
        elif isinstance(shadow, Array):
            self.sizes.update({f"{name}.shape[{i}]": axis for i, axis in enumerate(shadow.axes)})
            self.sizes.update({f"{name}.shape[-1]": axis for axis in shadow.axes[-1:]})
            if shadow.precision:
                self.precisions[name] = shadow.precision
        elif is_sequence(shadow) and len(shadow) <= 6 and not depth:
            for index, element in enumerate(shadow):
                self.add(f"{name}[{index}]", element, 1)


def own_names(call: Call, memory: Memory) -> Names:
    """Locals, then what `self` and the settings hold. A bare name is given where it is certain."""
    frame: Frame | None = call.state.get(Frame)
    names = Names({}, {})
    holders: dict[str, object] = {}
    # Parameters come first, which makes them the first choice for `dtype=x.dtype`.
    for name in dict.fromkeys([*(frame.variables if frame else ()), *call.variables]):
        value = variable(call, name)
        if frame and name != "_":
            names.add(name, frame.shadow(call, name, value))
        if is_module(value) or name in (*SETTINGS_NAMES, call.function.receiver):
            holders[name] = value
    for name, holder in list(holders.items()):
        present = set(SETTINGS_NAMES).intersection(attribute_names(holder))
        holders |= {f"{name}.{key}": peek(holder, key) for key in sorted(present)}
    members = Names({}, {})
    for prefix, holder in holders.items():
        for name, shadow in _members(holder, memory):
            members.add(f"{prefix}.{name}", shadow)
    for name, value in list(globals_of(call).items()):
        if type(value) is int and name not in call.variables:
            members.add(name, memory.fit(None, value, ("global", name), Origin.SETTING))
    bare = _bare(members.sizes, call)
    return Names(bare | members.sizes | names.sizes, names.precisions | members.precisions)


def _bare(sizes: dict[str, Term], call: Call) -> dict[str, Term]:
    """`head_dim` for `self.head_dim`, if all that `verify` could take it for are one size."""
    receiver = call.function.receiver or "self"
    searched = {"", receiver, *SETTINGS_NAMES, *(f"{receiver}.{name}" for name in SETTINGS_NAMES)}
    meanings: dict[str, set[Term]] = {}
    for reference, term in sizes.items():
        holder, _, name = reference.rpartition(".")
        if holder in searched and name.isidentifier() and name not in call.variables:
            meanings.setdefault(name, set()).add(term)
    return {name: terms.pop() for name, terms in meanings.items() if len(terms) == 1}


def _members(holder: object, memory: Memory, depth: int = 0) -> Iterator[tuple[str, Shadow]]:
    if issubclass(type(holder), dict):
        keys = islice(dict.keys(cast(dict[object, object], holder)), MAX_SETTINGS)
        values = {key: peek(holder, key) for key in keys if type(key) is str and key.isidentifier()}
    elif not attribute_names(holder):
        slots = getattr(type(holder), "_fields", None) or getattr(type(holder), "__slots__", ())
        values = {name: peek(holder, name) for name in slots}
    else:
        values = dict(list(fields(holder).items())[:MAX_SETTINGS])
    for kind in () if is_module(holder) else type(holder).__mro__[:2]:
        declared = (name for name, value in vars(kind).items() if type(value) in (int, property))
        values = {name: peek(holder, name) for name in declared if name not in values} | values
    if is_module(holder) and not depth:
        values |= values.get("_parameters", {}) | values.get("_buffers", {})
    if depth and torch_class(holder):
        values = {name: values[name] for name in _WIDTHS if name in values}
    for name, value in values.items():
        if name[:1] != "_" and (type(value) in (int, tuple) or (is_array(value) and not depth)):
            yield name, memory.attribute(holder, name, value)
    if is_module(holder) and depth < 2:
        for path, child in _children(holder):
            for name, shadow in _members(child, memory, depth + 1):
                yield f"{path}.{name}", shadow


def _children(module: object) -> Iterator[tuple[str, Any]]:
    for name, child in list(fields(module).get("_modules", {}).items())[:MAX_CHILDREN]:
        if "0" in (row := fields(child).get("_modules", {})):
            yield from ((f"{name}[{i}]", row.get(str(i))) for i in range(min(len(row), MAX_ROW)))
        elif child is not None and name.isidentifier():
            yield name, child


@dataclass(frozen=True)
class Visible:
    """A question for `Call.borrow`: what a legend's references would mean in a callee."""

    memory: Memory

    def __call__(self, call: Call) -> dict[str, Term]:
        if not call.variables:
            return {}
        return self.under(call, own_names(call, self.memory))

    def under(self, call: Call, own: Names) -> dict[str, Term]:
        borrowed: dict[str, Term] = call.borrow(self) or {}
        return borrowed | own.sizes


def look_up(sizes: dict[str, Term], reference: str) -> Term | None:
    """Also under the spellings `x.size(1)`, `x.shape[-1]` and `len(x)`."""
    if not (match := _MEASURE.fullmatch(reference)):
        return sizes.get(reference)
    name, axis = match["whole"] or match["name"], int(match["axis"] or 0)
    rank = next(n for n in range(len(sizes) + 1) if f"{name}.shape[{n}]" not in sizes)
    return sizes.get(f"{name}.shape[{axis + rank * (axis < 0)}]")
