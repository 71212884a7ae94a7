"""Holds one check against one tensor."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from annolint.notes.axes import is_variadic, is_wildcard
from annolint.notes.expressions import Number, parse_expression
from annolint.notes.model import MODEL_DTYPE
from annolint.runtime import conditions
from annolint.runtime.checks import Aspect, Check, Excuse, Gap
from annolint.runtime.objects import dtype_name, metadata
from annolint.runtime.scope import Scope, Size, measures
from annolint.runtime.tape import Slot, Term

_IMAGE_AXIS = re.compile(r"\d+|(?:\w+_)?(?:h|w|height|width|高度?|宽度?)(?![a-z]).*", re.IGNORECASE)

Axis = TypeVar("Axis")


class Tensor(NamedTuple):
    slot: Slot
    axes: tuple[Slot, ...]
    reference: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.value for axis in self.axes)


@dataclass
class Comparison:
    tensor: Tensor
    matched: set[Aspect] = field(default_factory=set)
    proved: set[Aspect] = field(default_factory=set)
    wrong: set[Aspect] = field(default_factory=set)
    gaps: set[tuple[Gap, str]] = field(default_factory=set)
    axes: list[tuple[str, float | None, int]] = field(default_factory=list)
    free: dict[str, int] = field(default_factory=dict)
    """The actual size of each axis that has a free name in it."""
    expected: str | None = None
    excuse: Excuse | None = None

    def settle(self, aspect: Aspect, fits: bool, proves: bool = True) -> None:
        (self.matched if fits else self.wrong).add(aspect)
        if fits and proves:
            self.proved.add(aspect)


def compare(check: Check, tensor: Tensor, scope: Scope) -> Comparison:
    result = Comparison(tensor)
    if check.dims is not None:
        _compare_shape(check, check.dims, result, scope)
    if check.dtype is not None:
        _compare_dtype(check.dtype, result, scope)
    if check.device is not None:
        _compare_device(check.device, result, scope)
    if check.requires_grad is not None:
        if scope.ask(conditions.has_gradients):
            actual = metadata(scope.tape, tensor.slot, "requires_grad")
            result.settle(Aspect.REQUIRES_GRAD, actual == check.requires_grad)
        else:
            result.gaps.add((Gap.NO_GRADIENTS, ""))
    return result


def align(dims: tuple[str, ...], shape: tuple[Axis, ...]) -> list[tuple[str, Axis]] | None:
    """Each axis with its actual size, less what `...` covers. None if the rank is wrong."""
    variadic = [index for index, dim in enumerate(dims) if is_variadic(dim)]
    if not variadic:
        return list(zip(dims, shape, strict=True)) if len(dims) == len(shape) else None
    if len(dims) - len(variadic) > len(shape):
        return None
    head, tail = dims[: variadic[0]], dims[variadic[-1] + 1 :]
    last = shape[len(shape) - len(tail) :]
    return [*zip(head, shape, strict=False), *zip(tail, last, strict=True)]


def fits(claimed: Number, actual: int) -> bool:
    """`H/2` of an odd size may have been rounded either way."""
    return math.floor(claimed) <= actual <= math.ceil(claimed)


def _matches(size: Size, actual: Slot, scope: Scope) -> bool:
    """`fits`, as an assumption of the tape."""
    is_right = fits(size.value, actual.value)
    operands = size.slot.origin, actual.origin
    is_exact = size.value == actual.value
    scope.tape.assume("{} == {}" if is_exact else "{} != {}", *operands)
    if not is_exact:
        scope.tape.assume("{} == {}", Term.call(fits, *operands), is_right)
    return is_right


def _compare_shape(check: Check, dims: tuple[str, ...], result: Comparison, scope: Scope) -> None:
    shape = result.tensor.shape
    axes = align(dims, result.tensor.axes)
    if axes is None:
        result.wrong.add(Aspect.SHAPE)
        if check.is_plain and _is_image_without_batch(dims, shape, scope):
            result.excuse = Excuse.FOREIGN
        return
    for dim, axis in axes:
        if not is_wildcard(dim):
            result.axes.append((dim, _claimed_size(check, dim, axis, result, scope), axis.value))
    for index, (dim, claimed, actual) in enumerate(result.axes):
        if claimed is None and (implied := _implied_size(dim, result.free, scope)) is not None:
            result.axes[index] = (dim, implied, actual)
    is_complete = sum(not is_wildcard(dim) for dim in dims) == len(result.axes)
    states_something = bool(result.axes) or not any(map(is_variadic, dims))
    if not (is_complete and states_something):
        result.gaps.add((Gap.FREE, "..."))
    is_right = all(claimed is None or fits(claimed, actual) for _, claimed, actual in result.axes)
    result.settle(Aspect.SHAPE, is_right, proves=not result.gaps)


def _claimed_size(
    check: Check, dim: str, actual: Slot, result: Comparison, scope: Scope
) -> Number | None:
    """Both sides of `n=3` must hold, so a wrong one is preferred."""
    sizes = []
    is_proof = False
    gaps = set()
    for side in dim.split("="):
        size, is_circular = _resolve(check, side, actual, result.tensor, scope)
        if size is None:
            result.free.setdefault(side, actual.value)
            gaps.add((Gap.FREE, side))
            continue
        sizes.append(size)
        is_rounded = size.value % 1 != 0
        is_proof |= not (is_circular or is_rounded)
        gaps |= {(Gap.ROUNDED, side)} if is_rounded else set()
        gaps |= {(Gap.CIRCULAR, side)} if is_circular else set()
    if not is_proof:
        result.gaps |= gaps
    worst = min(sizes, key=lambda size: _matches(size, actual, scope), default=None)
    return None if worst is None else worst.value


def _resolve(
    check: Check, axis: str, actual: Slot, tensor: Tensor, scope: Scope
) -> tuple[Size | None, bool]:
    """The size, and whether it was measured on the very tensor that it is claimed of."""
    size = scope.size(axis)
    if size and _matches(size, actual, scope):
        name = tensor.reference
        return size, name is not None and any(measures(used, name) for used in size.measured)
    # In `x = f(x)`, a legend's `x.shape[1]` may mean the old `x` or the new.
    if rebinds := check.subject.rebinds:
        later = Scope(scope.tape, scope.legend, rebinds).size(axis)
        is_own = later is not None and any(measures(used, rebinds) for used in later.measured)
        if later and is_own and (size is None or _matches(later, actual, scope)):
            return later, True
    if size and size.is_borrowed and scope.ask(conditions.is_in_backward):
        return None, False
    return size, False


def _implied_size(axis: str, free: dict[str, int], scope: Scope) -> Number | None:
    """What the same shape says of a free axis: the second `T` of `(T, T)`, or `(D, 2*D)`."""
    expression = parse_expression(axis)
    if expression and expression.program != (axis,):
        known = known_sizes(axis, scope) | free
        if (value := expression.evaluate(known.get)) is not None:
            return value
    return free.get(axis)


def known_sizes(axis: str, scope: Scope) -> dict[str, Number]:
    expression = parse_expression(axis)
    sizes = ((name, scope.size(name)) for name in (expression.names if expression else ()))
    return {name: size.value for name, size in sizes if size}


def _is_image_without_batch(dims: tuple[str, ...], shape: tuple[int, ...], scope: Scope) -> bool:
    """`416,416,3` or `C,H,W`, said of a batch of images."""
    if (len(dims), len(shape)) != (3, 4) or not _IMAGE_AXIS.fullmatch(dims[1]):
        return False
    for edge, channels in ((dims[0], dims[2]), (dims[2], dims[0])):
        size = scope.size(channels)
        is_batch = re.fullmatch(r"b|n|bs|bsz|batch\w*", channels, re.IGNORECASE)
        has_channels = not is_batch and (size is None or size.value in (shape[1], shape[3]))
        if _IMAGE_AXIS.fullmatch(edge) and has_channels:
            return True
    return False


def _of_other_tensor(claimed: str, aspect: Aspect, result: Comparison, scope: Scope) -> None:
    """`x.dtype` or `x.device`."""
    name = claimed.removesuffix(f".{aspect.value}")
    other = scope.find(name)
    expected = metadata(scope.tape, other, aspect.value)
    if expected is None:
        expected = scope.setting(claimed)
    if expected is None:
        result.gaps.add((Gap.UNRESOLVED, claimed))
        return
    is_circular = other.number == result.tensor.slot.number
    if is_circular:
        result.gaps.add((Gap.CIRCULAR, claimed))
    is_right = str(expected) == str(metadata(scope.tape, result.tensor.slot, aspect.value))
    result.expected = result.expected if is_right else dtype_name(expected)
    result.settle(aspect, is_right, proves=not is_circular)


def _compare_dtype(claimed: str, result: Comparison, scope: Scope) -> None:
    if claimed.endswith(".dtype"):
        _of_other_tensor(claimed, Aspect.DTYPE, result, scope)
        return
    actual = dtype_name(metadata(scope.tape, result.tensor.slot, "dtype"))
    if claimed != MODEL_DTYPE:
        result.settle(Aspect.DTYPE, actual == claimed)
    elif model := conditions.model_of(scope):
        is_right = actual == model[0] or actual in scope.ask(conditions.autocast_dtypes)
        result.expected = None if is_right else model[0]
        result.settle(Aspect.DTYPE, is_right)
    else:
        result.gaps.add((Gap.UNRESOLVED, claimed))


def _compare_device(claimed: str, result: Comparison, scope: Scope) -> None:
    if claimed.endswith(".device"):
        _of_other_tensor(claimed, Aspect.DEVICE, result, scope)
        return
    actual = str(metadata(scope.tape, result.tensor.slot, "device"))
    kind, actual_kind = claimed.partition(":")[0], actual.partition(":")[0]
    if kind == actual_kind:
        result.settle(Aspect.DEVICE, claimed in (kind, actual))
    elif _runs_on(kind, scope) and actual_kind != "meta":
        result.settle(Aspect.DEVICE, False)
    else:
        result.gaps.add((Gap.OTHER_DEVICE, claimed))


def _runs_on(kind: str, scope: Scope) -> bool:
    if kind == "cpu":
        return True
    model = conditions.model_of(scope)
    return model[1] == kind if model else kind == "cuda" and scope.ask(conditions.is_using_cuda)
