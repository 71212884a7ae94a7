"""Chooses what to write for a tensor's dtype."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from annolint.notes.model import MODEL_DTYPE
from annolint.notes.properties import TORCH_DTYPES
from annolint.notes.writing import NAME
from annolint.runtime.flow.recorder import Sample
from annolint.runtime.flow.shadows import Precision, Source

_CAST_WITH_MODEL = (Source.MODEL, Source.INPUT, Source.BUFFER)


def choose_dtype(samples: Sequence[Sample], target: str | None) -> str | None:
    """A literal only where the code decides it: a float32 run says nothing of a bfloat16 one."""
    dtypes = {sample.precision.dtype for sample in samples}
    if len(dtypes) == 1 and all(map(_is_written, samples)):
        return f"torch.{min(dtypes)}" if dtypes <= TORCH_DTYPES else None
    may_be_model = all(sample.fits_model is not False for sample in samples)
    if may_be_model and all(map(_is_of_model, samples)):
        return MODEL_DTYPE
    if other := _other_tensor(samples, target, lambda first, second: first == second):
        return other
    is_model = all(sample.fits_model for sample in samples)
    if is_model and all(sample.precision.source in _CAST_WITH_MODEL for sample in samples):
        return MODEL_DTYPE
    if len(dtypes) == 1:
        return None
    return (
        MODEL_DTYPE if is_model else _other_tensor(samples, target, lambda a, b: a.dtype == b.dtype)
    )


def _is_written(sample: Sample) -> bool:
    source = sample.precision.source
    is_default = source is Source.DEFAULT and not sample.is_building
    return source is Source.WRITTEN or is_default or not sample.precision.is_floating


def _is_of_model(sample: Sample) -> bool:
    """While a model is built, the default dtype is the one that its parameters get."""
    source = sample.precision.source
    return source is Source.MODEL or (source is Source.DEFAULT and sample.is_building)


def _other_tensor(
    samples: Sequence[Sample], target: str | None, is_same: Callable[[Precision, Precision], bool]
) -> str | None:
    names = [
        name
        for name in samples[0].precisions
        if re.fullmatch(NAME, name)
        and not (name == target and samples[0].is_assigned)
        and all(name in s.precisions and is_same(s.precisions[name], s.precision) for s in samples)
    ]
    return f"{min(names, key=lambda name: name == target)}.dtype" if names else None
