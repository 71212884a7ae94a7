"""Finds the tensors that a check is about."""

from __future__ import annotations

import re

from annolint.runtime import objects
from annolint.runtime.checks import Check, Gap
from annolint.runtime.compare import Tensor
from annolint.runtime.scope import Scope
from annolint.runtime.tape import MISSING, Slot

MAX_ELEMENTS = 128
_ROW = re.compile(r"(.+)\[-?\d+\]")


def find_tensors(check: Check, scope: Scope) -> tuple[list[Tensor], bool] | tuple[Gap, str]:
    """The tensors and whether they came out of a tuple or list; or else why there are none."""
    subject = check.subject
    named: list[tuple[Slot, str | None]] = [(scope.find(name), name) for name in subject.references]
    found = named or [(scope.argument(), None)]
    first, name = found[0]
    if len(found) == 1 and first.value is MISSING and name and (row := _ROW.fullmatch(name)):
        whole = _tensor(scope, scope.find(row[1]), row[1])
        if whole and whole.shape:
            return [whole._replace(axes=whole.axes[1:])], False
    is_alone = len(found) == 1 and not subject.element
    if check.dims is None and is_alone and (facts := objects.facts_of(first.value)):
        # The shape is the dearest thing to read, so it stays off the tape where it has no say.
        return [Tensor(first, tuple(map(Slot, facts.shape)), name)], False
    is_container = len(found) == 1 and _is_sequence(first.value)
    if is_container:
        count = objects.length(scope.tape, first).value or 0
        if count > MAX_ELEMENTS:
            return Gap.NO_TENSOR, type(first.value).__name__
        found = [(objects.item(scope.tape, first, index), None) for index in range(count)]
    tensors = [_tensor(scope, slot, name) for slot, name in found]
    if subject.element:
        index, count = subject.element
        tensors = tensors if len(tensors) == count else [tensor for tensor in tensors if tensor]
        tensors = [tensors[index]] if len(tensors) == count else []
    if present := [tensor for tensor in tensors if tensor]:
        return present, is_container and not subject.element
    if objects.is_a(first.value, "torch.nn", "Module"):
        return Gap.LAYER, type(first.value).__name__
    return Gap.NO_TENSOR, "" if first.value is MISSING else type(first.value).__name__


def _is_sequence(value: object) -> bool:
    return issubclass(type(value), tuple | list) and not objects.is_a(value, "torch", "Size")


def _tensor(scope: Scope, slot: Slot, name: str | None) -> Tensor | None:
    shape = objects.shape_of(scope.tape, slot)
    return None if shape is None else Tensor(slot, shape.sizes(), name)
