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
from annolint.runtime.objects import Facts
from annolint.verify.planning import names_in
from annolint.verify.verdicts import ClaimResult

Dims = tuple[str, ...]
_MAX_FACTOR = 4
_MAX_PERMUTED = 6
_SMALL = 4
"""So many things have a size up to this that one run's match is as likely chance."""


class Correction(NamedTuple):
    dims: Dims | None
    dtype: str | None
    edits: tuple[Edit, ...]
    """Empty unless the correction is the only one that fits every sample."""
    variants: tuple[Facts, ...] = ()
    """What was seen, if it varies so that no one correction fits."""


def correct(result: ClaimResult, legend: Collection[str]) -> Correction:
    assert result.refutation is not None
    shape, example, samples = result.refutation
    is_certain = example.wrong <= {Aspect.SHAPE, Aspect.DTYPE} and not example.conflict
    dims = dtype = None
    changes: list[tuple[Span, str]] = []
    if shape and Aspect.SHAPE in example.wrong and not example.conflict:
        dims, is_only = _correct_dims(shape.dims, samples, legend)
        if not _fits_all(dims, samples):
            return _varying(samples)
        is_certain &= is_only
        changes += _shape_changes(result.note.text, shape, dims) if is_certain else ()
    if Aspect.DTYPE in example.wrong:
        dtype = _correct_dtype(samples)
        if dtype is None:
            return _varying(samples)
        span = result.claim.dtype_span
        is_certain &= span is not None
        if span:
            has_prefix = result.note.text.startswith("torch.", span.start) and dtype != MODEL_DTYPE
            changes.append((span, "torch." * has_prefix + dtype))
    if not (is_certain and _reads_back(result, changes, dims, dtype)):
        changes = []
    return Correction(dims, dtype, tuple(Edit(result.note.range(s), text) for s, text in changes))


def _varying(samples: Sequence[Sample]) -> Correction:
    """The counterexample, which is the last sample, comes first."""
    seen = {(sample.facts.shape, sample.facts.dtype): sample.facts for sample in samples[::-1]}
    return Correction(None, None, (), tuple(seen.values()))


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
        return dims, False
    orders = itertools.permutations(dims) if len(dims) <= _MAX_PERMUTED else ()
    for others in () if _fits_all(dims, samples) else (_rearrangements(dims), orders):
        if rearranged := [other for other in set(others) if _fits_all(other, samples)]:
            return min(rearranged), len(rearranged) == 1
    named = [_name_axis(index, dims, samples, legend) for index in range(rank)]
    is_only = all(is_only for _, is_only in named) and not any(map(is_variadic, dims))
    corrected = tuple(name for name, _ in named)
    for index, name in enumerate(corrected):
        is_new = corrected.count(name) > max(dims.count(name), 1)
        is_only &= not (is_new and max(s.facts.shape[index] for s in samples) <= _SMALL)
    return corrected, is_only and corrected != dims and bool(corrected)


def _name_axis(
    index: int, dims: Dims, samples: Sequence[Sample], legend: Collection[str]
) -> tuple[str, bool]:
    def fitting(axes: Collection[str]) -> list[str]:
        return [a for a in axes if all(_size(a, s) == s.facts.shape[index] for s in samples)]

    example = samples[-1]
    actual = example.facts.shape[index]
    is_constant = all(sample.facts.shape[index] == actual for sample in samples)
    stated = dims[index] if len(dims) == len(example.facts.shape) else None
    if stated and (is_wildcard(stated) or _size(stated, example) is None or fitting([stated])):
        return stated, True
    if stated and stated.isdecimal() and is_constant:
        return str(actual), False
    own = fitting(dict.fromkeys(dims))
    symbols = fitting([name for name in example.sizes if name in legend])
    # The claim's own names win only if the legend has no rival for them.
    used = {name for dim in dims for name in names_in(dim)}
    others = sorted(fitting(example.sizes), key=used.__contains__)
    for names in (list(dict.fromkeys([*own, *symbols])), others):
        if names:
            # Whatever happens to be 1 fits an axis that is 1 by design.
            if is_constant and actual == 1:
                return "1", "1" in own
            is_known = names[0] in (*own, *symbols) or not is_constant or actual > _SMALL
            return names[0], len(names) == 1 and is_known
    # Some product fits nearly any number, so it has to start from a name that the claim has lost.
    lost = [name for dim in ([stated] if stated else dims) for name in names_in(dim)]
    partners = [name for name in example.sizes if name in lost or name in legend]
    factors = range(2, _MAX_FACTOR + 1)
    products = [f"{a}*{b}" for a, b in itertools.combinations(lost, 2)]
    scaled = [axis for n in lost for k in factors for axis in (f"{k}*{n}", f"{n}//{k}")]
    shifted = [f"{name}{step}" for name in lost for step in ("+1", "-1")]
    wider = [f"{a}*{b}" for a in lost for b in partners]
    found = fitting([*products, *scaled, *shifted, *wider]) if stated else fitting(products)
    return next(iter(found), str(actual)), False


def _correct_dtype(samples: Sequence[Sample]) -> str | None:
    actual = {sample.facts.dtype for sample in samples}
    if actual != {"float32"} and all(s.facts.dtype == s.model_dtype for s in samples):
        return MODEL_DTYPE
    return actual.pop() if len(actual) == 1 else None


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
