"""What the judge is asked to check, and the evidence that it gives back."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from annolint.runtime.objects import Facts
from annolint.runtime.plan import Point

MAX_SAMPLES = 8


class Subject(NamedTuple):
    """Where and when to find a tensor."""

    point: Point
    references: tuple[str, ...] = ()
    """Variables such as `q` or `self.weight`; with none, the point's own value."""
    rebinds: str | None = None
    """The variable that the value is about to be assigned to."""
    element: tuple[int, int] | None = None
    """`(1, 3)` is the second of three results."""


class Aspect(enum.Enum):
    SHAPE = "shape"
    DTYPE = "dtype"
    DEVICE = "device"
    REQUIRES_GRAD = "requires_grad"


class Check(NamedTuple):
    """One shape of a claim, held against one subject."""

    subject: Subject
    dims: tuple[str, ...] | None
    dtype: str | None = None
    device: str | None = None
    requires_grad: bool | None = None
    line: int = 0
    part: int = 0
    """Shared by the checks of one shape, any of which may be what the author meant."""
    pairs: tuple[tuple[str, str], ...] = ()
    """The names that some execution has to tell apart."""
    group: int | None = None
    """Within one call, the checks of a group must agree on the sizes of free names."""
    is_sole: bool = True
    """No other check stands for its part."""
    is_aside: bool = False
    """Only whether it always fits is wanted, as of a reading that may excuse a mismatch."""
    is_plain: bool = False

    @property
    def aspects(self) -> set[Aspect]:
        stated = (self.dims, self.dtype, self.device, self.requires_grad)
        return {aspect for aspect, value in zip(Aspect, stated, strict=True) if value is not None}

    @property
    def is_numeric(self) -> bool:
        return bool(self.dims) and all(dim.isdecimal() for dim in self.dims or ())


class Gap(enum.Enum):
    """Why an execution fell short of a proof."""

    FREE = enum.auto()
    CIRCULAR = enum.auto()
    ROUNDED = enum.auto()
    UNRESOLVED = enum.auto()
    """The `model` or `x.dtype` of a claim."""
    OTHER_DEVICE = enum.auto()
    NO_GRADIENTS = enum.auto()
    OTHER_SIZES = enum.auto()
    LAYER = enum.auto()
    NO_TENSOR = enum.auto()


class Excuse(enum.Enum):
    """Why a mismatch refutes nothing."""

    FOREIGN = enum.auto()
    SEVERAL = enum.auto()
    CONTAINER = enum.auto()


class Sample(NamedTuple):
    facts: Facts
    sizes: dict[str, int]
    """Every name that was an integer there, legend symbols first."""
    model_dtype: str | None = None


class Counterexample(NamedTuple):
    sample: Sample
    wrong: frozenset[Aspect]
    axes: tuple[tuple[str, float | None, int], ...] = ()
    """Each stated axis with its claimed and actual size; empty if the rank is wrong."""
    expected: str | None = None
    """What `model` or `x.dtype` stood for."""
    conflict: tuple[str, int, int] | None = None
    """A free name, with its size and line elsewhere."""
    excuse: Excuse | None = None
    time: int = 0


@dataclass
class Evidence:
    """Of one check. Its size does not depend on how often the check ran."""

    executions: int = 0
    matched: set[Aspect] = field(default_factory=set)
    proved: set[Aspect] = field(default_factory=set)
    apart: set[tuple[str, str]] = field(default_factory=set)
    gaps: set[tuple[Gap, str]] = field(default_factory=set)
    samples: list[Sample] = field(default_factory=list)
    counterexample: Counterexample | None = None

    def absorb(self, other: Evidence) -> None:
        self.executions += other.executions
        self.matched |= other.matched
        self.proved |= other.proved
        self.apart |= other.apart
        self.gaps |= other.gaps
        self.samples += [sample for sample in other.samples if sample not in self.samples]
        if other.counterexample:
            self.refute(other.counterexample)

    def refute(self, new: Counterexample) -> bool:
        """Keeps the first that has no excuse. True if this one is kept."""
        old = self.counterexample
        if old is None or (bool(new.excuse), new.time) < (bool(old.excuse), old.time):
            self.counterexample = new
        return self.counterexample is new
