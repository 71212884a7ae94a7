"""What a refuted claim should say, and the edit that says it where nothing else could be meant."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from annolint.edits import Edit
from annolint.notes.axes import is_variadic, is_wildcard
from annolint.notes.claims import parse_claims
from annolint.notes.expressions import parse_expression
from annolint.notes.model import MODEL_DTYPE, Shape, Span
from annolint.runtime.checks import Aspect, Sample
from annolint.runtime.compare import align, fits
from annolint.verify.verdicts import ClaimResult

Dims = tuple[str, ...]
_MAX_FACTOR = 4


class Correction(NamedTuple):
    dims: Dims | None
    dtype: str | None
    edits: tuple[Edit, ...]
    """Empty unless the correction is the only one that fits every sample."""


def correct(result: ClaimResult, legend: Collection[str]) -> Correction:
    assert result.refutation is not None
    shape, example, samples = result.refutation
    is_certain = example.wrong <= {Aspect.SHAPE, Aspect.DTYPE} and not example.conflict
    dims = dtype = None
    changes: list[tuple[Span, str]] = []
    if shape and Aspect.SHAPE in example.wrong and not example.conflict:
        dims, is_only = _correct_dims(shape.dims, samples, legend)
        is_certain &= is_only
        changes += _shape_changes(result.note.text, shape, dims) if is_certain else ()
    if Aspect.DTYPE in example.wrong:
        dtype, is_only = _correct_dtype(samples)
        span = result.claim.dtype_span
        is_certain &= is_only and span is not None
        if span:
            has_prefix = result.note.text.startswith("torch.", span.start) and dtype != MODEL_DTYPE
            changes.append((span, "torch." * has_prefix + dtype))
    if not (is_certain and _reads_back(result, changes, dims, dtype)):
        changes = []
    return Correction(dims, dtype, tuple(Edit(result.note.range(s), text) for s, text in changes))


def _size(axis: str, sample: Sample) -> float | None:
    expression = parse_expression(axis.rpartition("=")[2])
    return expression.evaluate(sample.sizes.get) if expression else None


def _fits_all(dims: Dims, samples: Sequence[Sample]) -> bool:
    """A free axis fits any size."""
    for sample in samples:
        axes = align(dims, sample.facts.shape)
        if axes is None:
            return False
        sizes = ((None if is_wildcard(dim) else _size(dim, sample), actual) for dim, actual in axes)
        if not all(size is None or fits(size, actual) for size, actual in sizes):
            return False
    return True


def _rearrangements(dims: Dims) -> Iterator[Dims]:
    for first, second in itertools.combinations(range(len(dims)), 2):
        swapped = list(dims)
        swapped[first], swapped[second] = dims[second], dims[first]
        yield tuple(swapped)
    for index in range(len(dims)):
        yield dims[:index] + dims[index + 1 :]


def _correct_dims(
    dims: Dims, samples: Sequence[Sample], legend: Collection[str]
) -> tuple[Dims, bool]:
    """The best guess, and whether it is the only one."""
    example = samples[-1]
    rank = len(example.facts.shape)
    if all(dim.isdecimal() for dim in dims) and dims:
        return tuple(map(str, example.facts.shape)), False
    if any(len(sample.facts.shape) != rank for sample in samples):
        return _correct_dims(dims, [example], legend)[0], False
    rearranged = [other for other in set(_rearrangements(dims)) if _fits_all(other, samples)]
    if rearranged and not _fits_all(dims, samples):
        return min(rearranged), len(rearranged) == 1
    named = [_name_axis(index, dims, samples, legend) for index in range(rank)]
    is_only = all(is_only for _, is_only in named) and not any(map(is_variadic, dims))
    corrected = tuple(name for name, _ in named)
    return corrected, is_only and corrected != dims and bool(corrected)


def _name_axis(
    index: int, dims: Dims, samples: Sequence[Sample], legend: Collection[str]
) -> tuple[str, bool]:
    def fitting(axes: Collection[str]) -> list[str]:
        return [a for a in axes if all(_size(a, s) == s.facts.shape[index] for s in samples)]

    example = samples[-1]
    if len(dims) == len(example.facts.shape):
        stated = dims[index]
        if is_wildcard(stated) or _size(stated, example) is None or fitting([stated]):
            return stated, True
    own = fitting(dict.fromkeys(dims))
    symbols = fitting([name for name in example.sizes if name in legend])
    # The claim's own names win only if the legend has no rival for them.
    for names in (list(dict.fromkeys([*own, *symbols])), fitting(example.sizes)):
        if names:
            # Whatever happens to be 1 fits an axis that is 1 by design.
            is_one = all(sample.facts.shape[index] == 1 for sample in samples)
            return ("1", "1" in own) if is_one else (names[0], len(names) == 1)
    factors = [*(dim for dim in dims if dim.isidentifier()), *legend]
    larger = [name for name in (*factors, *example.sizes) if example.sizes.get(name, 0) > 1]
    multiples = [f"{k}*{name}" for name in larger for k in range(2, _MAX_FACTOR + 1)]
    products = [f"{a}*{b}" for a, b in itertools.combinations(factors, 2)]
    return next(iter(fitting([*products, *multiples])), str(example.facts.shape[index])), False


def _correct_dtype(samples: Sequence[Sample]) -> tuple[str, bool]:
    actual = {sample.facts.dtype for sample in samples}
    if actual != {"float32"} and all(s.facts.dtype == s.model_dtype for s in samples):
        return MODEL_DTYPE, True
    return samples[-1].facts.dtype, len(actual) == 1


def _shape_changes(text: str, shape: Shape, dims: Dims) -> list[tuple[Span, str]]:
    """Each axis keeps its spelling, and the list its separator."""
    spans = shape.dim_spans
    if not spans or not dims:
        return []
    written = {dim: text[slice(*span)] for dim, span in zip(shape.dims, spans, strict=True)}
    spelled = [written.get(dim, dim) for dim in dims]
    if len(dims) == len(spans):
        changed = zip(spans, spelled, dims, shape.dims, strict=True)
        return [(span, new) for span, new, dim, old in changed if dim != old]
    separator = text[spans[0].end : spans[1].start] if len(spans) > 1 else ", "
    end = spans[-1].end + (len(spans) == 1 and text.startswith(",", spans[-1].end))
    comma = "," * (len(dims) == 1 and text.startswith(")", end))
    return [(Span(spans[0].start, end), separator.join(spelled) + comma)]


def _reads_back(
    result: ClaimResult, changes: list[tuple[Span, str]], dims: Dims | None, dtype: str | None
) -> bool:
    """The new text must make the corrected claim, and leave every other as it was."""
    assert result.refutation is not None
    note, at_fault = result.note, result.refutation.shape
    text = note.text
    for span, new in sorted(changes, reverse=True):
        if "\n" in text[slice(*span)]:
            return False
        text = text[: span.start] + new + text[span.end :]
    expected, found = [], []
    for claim in note.claims:
        is_this = claim is result.claim
        shapes = (*claim.inputs, claim.shape)
        axes = [dims if is_this and dims and s is at_fault else s and s.dims for s in shapes]
        expected.append((claim.target, axes, dtype if is_this and dtype else claim.dtype))
    for claim in parse_claims(text, note.layer):
        found.append(
            (claim.target, [s and s.dims for s in (*claim.inputs, claim.shape)], claim.dtype)
        )
    return bool(changes) and found == expected
