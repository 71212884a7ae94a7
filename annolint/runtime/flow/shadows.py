"""What is known of each value of a run. Nothing here keeps a tensor alive."""

from __future__ import annotations

import enum
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar, cast

from annolint.runtime.flow.terms import Origin, Term, symbol
from annolint.runtime.objects import Facts, attribute, dtype_name, facts_of, is_a
from annolint.runtime.tape import Slot, Tape

MAX_ELEMENTS = 64
MAX_DEPTH = 3

Shadow = Any
"""A `Term`, `Array`, `Precision`, `slice` of shadows or `Thing`; None, a bool, float or string as
itself; a tuple of shadows if the code fixes their number, else a list."""
Entry = TypeVar("Entry")


class Source(str, enum.Enum):
    """What decides a dtype. Any other source is a label, which only equals itself."""

    WRITTEN = "written"
    MODEL = "model"
    DEFAULT = "default"
    INPUT = "input"
    BUFFER = "buffer"


@dataclass(frozen=True)
class Precision:
    dtype: str
    source: Hashable

    @property
    def is_floating(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


@dataclass(frozen=True)
class Array:
    axes: tuple[Any, ...]
    """Terms. Until `Memory.fit` has seen it, an axis may also be None or the `Origin` to give it."""
    precision: Precision | None = None
    identity: int | None = field(default=None, compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)


@dataclass(frozen=True, eq=False)
class Thing:
    """Any other object, held only while the expression around it is being evaluated."""

    value: Any = None


OPAQUE = Thing()


def is_sequence(shadow: Shadow) -> bool:
    return type(shadow) in (tuple, list)


def elements_of(value: Any) -> list[Any] | None:
    """Of a tuple or list, without running a subclass's code; None for anything else."""
    base: Any = next((kind for kind in (tuple, list) if issubclass(type(value), kind)), None)
    return base and list(islice(base.__iter__(value), MAX_ELEMENTS + 1))


def storable(shadow: Shadow) -> Shadow:
    if is_sequence(shadow):
        return type(shadow)(map(storable, shadow))
    return shadow if isinstance(shadow, Term | Array | Precision | slice) else OPAQUE


def flatten(shadow: Shadow) -> Iterator[Shadow]:
    if is_sequence(shadow):
        for element in shadow:
            yield from flatten(element)
    else:
        yield shadow


def arrays_in(shadow: Shadow) -> list[Array]:
    return [part for part in flatten(shadow) if isinstance(part, Array)]


def map_terms(shadow: Shadow, change: Callable[[Term], Term]) -> Shadow:
    if is_sequence(shadow):
        return type(shadow)(map_terms(element, change) for element in shadow)
    if isinstance(shadow, Array):
        return replace(shadow, axes=tuple(map(change, shadow.axes)))
    return change(shadow) if isinstance(shadow, Term) else shadow


def tensor_facts(value: Any) -> Facts | None:
    """NumPy's methods share torch's names and not always their meaning, so arrays are left out."""
    if type(value) is getattr(sys.modules.get("torch"), "Tensor", None) and not value.is_nested:
        return Facts(tuple(value.shape), dtype_name(value.dtype), "", False)  # Five times as fast.
    return facts_of(value) if is_a(value, "torch", "Tensor") else None


def is_module(value: object) -> bool:
    return is_a(value, "torch.nn", "Module")


def fields(owner: object) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], object.__getattribute__(owner, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def peek(owner: object, name: str) -> Any:
    """An attribute as `verify` would read it, or `MISSING`."""
    return attribute(Tape(cast(Any, None)), Slot(owner), name).value


class ByIdentity(Generic[Entry]):
    """An entry for each object, gone with it; `WeakKeyDictionary` would compare tensors."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, Entry]] = {}

    def get(self, owner: object) -> Entry | None:
        found = self._entries.get(id(owner))
        return None if found is None else found[1]

    def put(self, owner: object, entry: Entry) -> Entry:
        if found := self._entries.get(id(owner)):
            self._entries[id(owner)] = found[0], entry
        elif type(owner).__weakrefoffset__:
            forget = partial(self._entries.pop, id(owner))
            self._entries[id(owner)] = weakref.ref(owner, forget), entry
        return entry


class Memory:
    """The shadows of tensors and attributes, which outlast calls and cross unwatched code."""

    def __init__(self) -> None:
        self.epoch = 0
        """Counts the times that the model was given new inputs."""
        self._tensors = ByIdentity[tuple[Shadow, int]]()
        self._attributes = ByIdentity[dict[str, tuple[Shadow, int]]]()

    def fit(
        self, shadow: Shadow, value: Any, label: Hashable, origin: Origin = Origin.UNKNOWN,
        depth: int = 0,
    ) -> Shadow:  # fmt: skip
        """The value's shadow: as much of the proposed one as is true, and new atoms for the rest."""
        kind = type(value)
        if array := self._fit_array(shadow, value, label, origin):
            return array
        if kind is int or is_a(value, "numpy", "integer"):
            is_right = isinstance(shadow, Term) and shadow.size == value
            return shadow if is_right else symbol(origin, label, int(value))
        if value is None or value is ... or kind in (bool, float, str):
            return value
        if (elements := elements_of(value)) is not None:
            return self._fit_sequence(shadow, elements, label, origin, depth)
        if kind is slice:
            parts = _parts(shadow) if type(shadow) is slice else None
            return slice(*self._fit_sequence(parts, _parts(value), label, origin, depth))
        if is_a(value, "torch", "dtype"):
            is_right = isinstance(shadow, Precision) and shadow.dtype == dtype_name(value)
            return shadow if is_right else Precision(dtype_name(value), label)
        return Thing(value)

    def _fit_sequence(
        self, shadow: Shadow, elements: Sequence[Any], label: Hashable, origin: Origin, depth: int
    ) -> Shadow:
        length = len(elements)
        if length > MAX_ELEMENTS or depth == MAX_DEPTH:
            return OPAQUE
        is_matched = is_sequence(shadow) and len(shadow) == length
        # A layer given `3` keeps `(3, 3)`, and every piece of a `chunk` has one shape.
        proposed = shadow if is_matched else [shadow] * length
        fitted = (
            self.fit(
                part, element, label if origin is Origin.DATA else (label, index), origin, depth + 1
            )
            for index, (part, element) in enumerate(zip(proposed, elements, strict=True))
        )
        return tuple(fitted) if is_matched and type(shadow) is tuple else list(fitted)

    def _fit_array(self, shadow: Shadow, value: Any, label: Any, origin: Origin) -> Array | None:
        facts = tensor_facts(value)
        if facts is None:
            return None
        rank = len(facts.shape)
        if not (isinstance(shadow, Array) and len(shadow.axes) == rank):
            shadow = self.known(value)
        if shadow is None or len(shadow.axes) != rank:
            shadow = Array((None,) * rank)
        axes = tuple(
            axis
            if isinstance(axis, Term) and axis.size == size
            else symbol(axis, (_stem(label), index), size)
            if isinstance(axis, Origin)
            else symbol(origin, (label, index), size)
            for index, (axis, size) in enumerate(zip(shadow.axes, facts.shape, strict=True))
        )
        precision = shadow.precision
        if precision is None or precision.dtype != facts.dtype:
            is_parameter = is_a(value, "torch.nn", "Parameter")
            precision = Precision(facts.dtype, Source.MODEL if is_parameter else label)
        fitted = Array(axes, precision, id(value))
        # In a float32 run `x.float()` is `x` itself, which must not pass for float32 ever after.
        is_news = shadow.identity is None and precision.source is not Source.WRITTEN
        if is_news or self._tensors.get(value) is None:
            self.tag(value, fitted)
        return fitted

    def tag(self, tensor: object, shadow: Array) -> None:
        self._tensors.put(tensor, (shadow, self.epoch))

    def known(self, tensor: object) -> Shadow:
        return self._recall(self._tensors.get(tensor), id(tensor))

    def store(self, owner: object, name: str, shadow: Shadow) -> None:
        table = self._attributes.get(owner)
        (table or self._attributes.put(owner, {}))[name] = storable(shadow), self.epoch

    def stored(self, owner: object, name: str) -> Shadow:
        return self._recall((self._attributes.get(owner) or {}).get(name), (id(owner), name))

    def stored_names(self, owner: object) -> list[str]:
        return list(self._attributes.get(owner) or ())

    def attribute(self, owner: object, name: str, value: object) -> Shadow:
        """One that no watched code has set is a setting of its own."""
        # Models copy their configuration, so there it is the class that counts.
        holder = id(owner) if is_module(owner) else type(owner).__name__
        aliases = vars(type(owner)).get("attribute_map")
        label = holder, aliases.get(name, name) if type(aliases) is dict else name
        shadow = self.stored(owner, name)
        if name == "dtype" and shadow is None and is_module(owner):
            shadow = Precision(dtype_name(value), Source.MODEL)
        shadow = self.fit(shadow, value, label, Origin.SETTING)
        precision = shadow.precision if isinstance(shadow, Array) else None
        # `model.half()` casts these, whatever dtype they were made with.
        for table, source in (("_parameters", Source.MODEL), ("_buffers", Source.BUFFER)):
            if precision and precision.is_floating and name in fields(owner).get(table, ()):
                shadow = replace(shadow, precision=Precision(precision.dtype, source))
        return shadow

    def _recall(self, entry: tuple[Shadow, int] | None, label: Hashable) -> Shadow:
        """What an earlier input left behind, as in a cache, says nothing of today's lengths."""
        if entry is None or entry[1] == self.epoch:
            return entry and entry[0]

        def age(term: Term) -> Term:
            is_lasting = term.is_settled or term.is_batch
            return term if is_lasting else symbol(Origin.GROWN, label, term.size)

        return map_terms(entry[0], age)


def _parts(cut: slice) -> tuple[Any, Any, Any]:
    return cut.start, cut.stop, cut.step


def _stem(label: Any) -> Hashable:
    """The label of a whole result, so that the keys and values from a cache share one length."""
    while type(label) is tuple:
        label = label[0]
    stem: Hashable = label
    return stem
