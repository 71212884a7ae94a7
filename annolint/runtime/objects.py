"""Reads attributes, items and tensor metadata without running any code of the user's."""

from __future__ import annotations

import collections
import dis
import sys
from functools import lru_cache
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from annolint.runtime.tape import MISSING, Read, Slot, Tape, Term, Yields

NOTHING = Slot(MISSING)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_FIELD_TYPES = (MemberDescriptorType, type(collections.namedtuple("_", "field").field))  # type: ignore[attr-defined]
_ARITHMETIC = ("RESUME", "LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_ATTR", "BINARY_", "RETURN_")  # fmt: skip


class Facts(NamedTuple):
    """All that is kept of a tensor or a NumPy array."""

    shape: tuple[int, ...]
    dtype: str
    device: str
    requires_grad: bool


def is_a(value: object, module: str, name: str) -> bool:
    """Unlike `isinstance`, it imports nothing and never asks the object for its `__class__`."""
    try:
        return issubclass(type(value), sys.modules[module].__dict__[name])
    except (AttributeError, KeyError):
        return False


def is_array(value: object) -> bool:
    return is_a(value, "torch", "Tensor") or is_a(value, "numpy", "ndarray")


def _metadata(array: Any, name: str) -> Any:
    """None where there is no plain answer: a nested, lazy or symbolic tensor."""
    if not is_a(array, "torch", "Tensor"):
        known = {"device": "cpu", "requires_grad": False}
        return known[name] if name in known else getattr(sys.modules["numpy"].ndarray, name).__get__(array)  # fmt: skip
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(array):
        return None
    with torch._C.DisableTorchFunction():
        if array.is_nested:
            return None
        value = getattr(torch.Tensor, name).__get__(array)
    return None if name == "shape" and any(type(size) is not int for size in value) else value


def _field(value: object, descriptor: Any) -> object:
    try:
        return descriptor.__get__(value)
    except AttributeError:
        return MISSING


def _element(sequence: Any, index: int) -> object:
    base: Any = tuple if issubclass(type(sequence), tuple) else list
    length = base.__len__(sequence)
    return base.__getitem__(sequence, index) if -length <= index < length else MISSING


def _gradient(tensor: Any, _: None) -> object:
    # Asking any other tensor makes torch warn.
    return tensor.grad if tensor.is_leaf or tensor.retains_grad else None


_KINDS = {name: Yields.SIZES if name == "shape" else Yields.FACT for name in Facts._fields}
_METADATA = {name: Read(_metadata, kind) for name, kind in _KINDS.items()}
_PLAIN_METADATA = {name: Read(_metadata, kind, "{v}." + name) for name, kind in _KINDS.items()}
_ITEM = Read(lambda v, k: dict.get(v, k, MISSING), Yields.ANYTHING)
_PRESENT_ENTRY = Read(_ITEM.function, Yields.ANYTHING, "{v}[{k}]")
_ABSENT_ENTRY = Read(_ITEM.function, Yields.ANYTHING, "{missing} if {k} not in {v} else None")
_VARS = Read(lambda v, k: object.__getattribute__(v, "__dict__"), Yields.CONTAINER)
_PLAIN_VARS = Read(_VARS.function, Yields.CONTAINER, "{v}.__dict__")
_TABLE = Read(lambda v, k: v[k], Yields.CONTAINER, "{v}[{k}]")
_CLASS_VALUE = Read(lambda v, k: vars(k[0]).get(k[1], MISSING), Yields.ANYTHING)
_FIELD = Read(_field, Yields.ANYTHING)
_ELEMENT = Read(_element, Yields.ANYTHING)
_LENGTH = Read(lambda v, k: k.__len__(v), Yields.FACT)
_GRADIENT = Read(_gradient, Yields.ANYTHING)


def metadata(tape: Tape, array: Slot, name: str) -> Any:
    """One field of `Facts`, as torch gives it; None for what is no array."""
    return _read_metadata(tape, array, name).value


def shape_of(tape: Tape, array: Slot) -> Slot | None:
    shape = _read_metadata(tape, array, "shape")
    return None if shape.value is None else shape


def _read_metadata(tape: Tape, array: Slot, name: str) -> Slot:
    if not is_array(array.value):
        return Slot(None)
    torch = sys.modules.get("torch")
    is_plain = torch and type(array.value) in (torch.Tensor, torch.nn.Parameter)
    return tape.read((_PLAIN_METADATA if is_plain else _METADATA)[name], array, name)


def facts_of(value: object) -> Facts | None:
    shape = _metadata(value, "shape") if is_array(value) else None
    if shape is None:
        return None
    dtype, device, requires_grad = (_metadata(value, name) for name in Facts._fields[1:])
    return Facts(tuple(shape), dtype_name(dtype), str(device), requires_grad)


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def length(tape: Tape, owner: Slot) -> Slot:
    """Its value is None for what has no length."""
    if (shape := shape_of(tape, owner)) and shape.value:
        return shape.size_at(0)
    if is_a(owner.value, "torch.nn", "ModuleList") or is_a(owner.value, "torch.nn", "Sequential"):
        owner = attribute(tape, owner, "_modules")
    for base in (tuple, list, dict):
        if issubclass(type(owner.value), base):
            return tape.read(_LENGTH, owner, base)
    return Slot(None)


def item(tape: Tape, owner: Slot, key: int | str) -> Slot:
    kind = type(owner.value)
    if issubclass(kind, tuple | list) and isinstance(key, int):
        element = tape.read(_ELEMENT, owner, key)
        return owner.size_at(key) if owner.term and element.value is not MISSING else element
    if issubclass(kind, dict):
        return tape.read(_ITEM, owner, key)
    if is_a(owner.value, "torch.nn", "Module"):
        if isinstance(key, int) and key < 0:
            key += length(tape, owner).value or 0
        return attribute(tape, owner, str(key))
    return NOTHING


def attribute(tape: Tape, owner: Slot, name: str) -> Slot:
    kind = type(owner.value)
    if name in ("shape", "ndim", "data", "grad") and is_array(owner.value):
        return _array_attribute(tape, owner, name)
    # transformers' configurations have aliases, such as `hidden_size` for `d_model`.
    aliases = _declaration(kind, "attribute_map")[1]
    name = aliases.get(name, name) if type(aliases) is dict else name
    holder, declared = _declaration(kind, name)
    if isinstance(declared, _FIELD_TYPES):
        return tape.read(_FIELD, owner, declared)
    if isinstance(declared, property):
        return _property(tape, owner, declared)
    if (own := _own_attribute(tape, owner, name)).value is not MISSING:
        return own
    if holder is None:
        # Settings are often a dictionary, or one whose keys read as attributes.
        return item(tape, owner, name) if issubclass(kind, dict) else NOTHING
    if hasattr(type(declared), "__get__"):
        return NOTHING
    return tape.read(_CLASS_VALUE, owner, (holder, name))


def _own_attribute(tape: Tape, owner: Slot, name: str) -> Slot:
    kind = type(owner.value)
    descriptor = _declaration(kind, "__dict__")[1]
    if descriptor is MISSING or isinstance(descriptor, property) or issubclass(kind, type):
        return NOTHING
    is_plain = not isinstance(_declaration(kind, "__getattribute__")[1], FunctionType)
    attributes = tape.read(_PLAIN_VARS if is_plain else _VARS, owner)
    if type(attributes.value) is not dict:
        return NOTHING
    if name not in attributes.value and is_a(owner.value, "torch.nn", "Module"):
        for table in _MODULE_TABLES:
            if name in attributes.value.get(table, ()):
                return entry(tape, tape.read(_TABLE, attributes, table), name)
    return entry(tape, attributes, name)


def entry(tape: Tape, namespace: Slot, name: str) -> Slot:
    is_present = dict.__contains__(namespace.value, name)
    return tape.read(_PRESENT_ENTRY if is_present else _ABSENT_ENTRY, namespace, name)


def _array_attribute(tape: Tape, array: Slot, name: str) -> Slot:
    if name in ("data", "grad"):
        if not is_a(array.value, "torch", "Tensor"):
            return NOTHING
        return array if name == "data" else tape.read(_GRADIENT, array)
    shape = shape_of(tape, array)
    if shape is None:
        return NOTHING
    if name == "ndim":
        return Slot(len(shape.value))
    return Slot(tuple(shape.value), None, Term("{}", (shape.origin,)))


def _declaration(kind: type, name: str) -> tuple[type | None, Any]:
    for holder in kind.__mro__:
        if name in holder.__dict__:
            return holder, holder.__dict__[name]
    return None, MISSING


class _StandIn:
    """The `self` of a property, so that what it reads goes through `attribute` too."""

    def __init__(self, tape: Tape, slot: Slot) -> None:
        self.parts = tape, slot

    def __getattribute__(self, name: str) -> Any:
        tape, owner = object.__getattribute__(self, "parts")
        slot = attribute(tape, owner, name)
        is_fact = type(slot.value) is int or (name == "shape" and is_array(owner.value))
        if not is_fact:
            return _StandIn(tape, slot)
        tape.pin(slot)
        return slot.value


def _property(tape: Tape, owner: Slot, declared: property) -> Slot:
    """Only one that is plain arithmetic on attributes, as in `return self.dim // self.heads`."""
    getter = declared.fget
    if not isinstance(getter, FunctionType) or not _is_arithmetic(getter.__code__):
        return NOTHING
    try:
        result = getter(_StandIn(tape, owner))
    except (ArithmeticError, LookupError, RecursionError, TypeError):
        return NOTHING
    if type(result) is _StandIn:
        return Slot(*object.__getattribute__(result, "parts")[1])
    return Slot(result)


@lru_cache(maxsize=1024)
def _is_arithmetic(code: CodeType) -> bool:
    return all(step.opname.startswith(_ARITHMETIC) for step in dis.get_instructions(code))
