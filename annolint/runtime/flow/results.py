"""The shadow of what a call returns, when its code is not watched."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from annolint.runtime.flow.indexing import ONE, Axes, shortened
from annolint.runtime.flow.layers import decided_axes, layer_axes, layer_precision
from annolint.runtime.flow.operations import RULES
from annolint.runtime.flow.shadows import Array, Memory, Precision, Source, flatten
from annolint.runtime.flow.terms import Origin, Term
from annolint.runtime.flow.uses import Use

ODD_ARGUMENTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a rule raises for a call that it was not written for."""

_CASTS = {"float", "half", "double", "bfloat16", "long", "int", "bool", "byte", "FloatTensor"}
_ATTENTION = re.compile("attention|attn|sdpa", re.IGNORECASE)


def function_axes(use: Use, is_torch: bool, has_cache: bool) -> list[Axes]:
    """For each returned tensor."""
    name = use.name.removesuffix("_") if is_torch else ""
    if name in RULES:
        with contextlib.suppress(*ODD_ARGUMENTS):
            return _for_each(RULES[name](use._replace(name=name)), use)
        return [[None] * len(shape) for shape in use.shapes]
    if _ATTENTION.search(use.name) and (attended := _attended(use)):
        return attended
    if "mask" in use.name and not is_torch and (masked := _attention_mask(use, has_cache)):
        return [masked]
    # `k, v = cache.update(k, v)`: each result is like the argument in its place.
    givers = use.arrays if len(use.arrays) >= len(use.shapes) and not is_torch else []
    results = [
        _matched(shape, use, givers[place : place + 1], ())
        for place, shape in enumerate(use.shapes)
    ]
    if is_torch:
        return results
    if has_cache:
        return [_cached(axes, use) for axes in results]
    # An amount that is 0 in this run, such as a number of positions to keep, may not be in the next.
    for given in use.args:
        if isinstance(given, Term) and not given.size and not given.is_number:
            results = [
                [shortened(a, given, a.size) if a and a.is_sequence else a for a in axes]
                for axes in results
            ]
    return results


def module_axes(memory: Memory, module: object, use: Use, is_cache: bool) -> list[Axes]:
    with contextlib.suppress(*ODD_ARGUMENTS):
        if (axes := layer_axes(memory, module, use)) is not None:
            return _for_each(axes, use)
    if is_cache:
        return function_axes(use, is_torch=False, has_cache=True)
    stored = [memory.stored(module, name) for name in memory.stored_names(module)]
    settings = [term for term in flatten(stored) if isinstance(term, Term)]
    results = [_matched(shape, use, (), settings) for shape in use.shapes]
    with contextlib.suppress(*ODD_ARGUMENTS):
        decided = decided_axes(memory, module, use.shapes[0])
        results[0] = [sure or kept for sure, kept in zip(decided, results[0], strict=True)]
    return results


def _for_each(axes: Axes | tuple[Axes, ...], use: Use) -> list[Axes]:
    return list(axes) if isinstance(axes, tuple) else [axes] * len(use.shapes)


def _attended(use: Use) -> list[Axes] | None:
    """Attention kernels take query, key and value, and differ in where they put the heads."""
    arrays = use.arrays[:3]
    if [len(array.axes) for array in arrays] != [4] * 3 or len(use.shapes[0]) != 4:
        return None
    (batch, *middle, _), key, value = (array.axes for array in arrays)
    ordered: Axes = middle if middle[0].size == use.shapes[0][1] else middle[::-1]
    if middle[0].size == middle[1].size:
        ordered = [None, None]
    return [[batch, *ordered, value[3]], [batch, *middle, key[2]]]


def _attention_mask(use: Use, has_cache: bool) -> Axes | None:
    """It has an axis for the heads to share, one for queries and one for keys."""
    shape, arrays = use.shapes[0], use.arrays
    if (
        len(shape) != 4
        or shape[1] != 1
        or not arrays
        or not all(1 < len(array.axes) < 4 for array in arrays)
    ):
        return None
    lengths = [array.axes[1] for array in sorted(arrays, key=lambda array: -len(array.axes))]
    keys = next((length for length in lengths[::-1] if length.size == shape[3]), None)
    queries = ONE if shape[2] == 1 < lengths[0].size else lengths[0]
    return [arrays[0].axes[0], ONE, queries, Origin.GROWN if has_cache else keys]


def _matched(
    shape: tuple[int, ...], use: Use, like: Sequence[Array], settings: Sequence[Term]
) -> Axes:
    """An axis keeps its name if it keeps its place, or if only one thing given has its size."""
    arrays = use.arrays
    model = next((a for a in (*like, *arrays[:1]) if len(a.axes) == len(shape)), None)
    model = model or next(iter(arrays), Array(()))
    axes: Axes = [None] * len(shape)
    unused = list(model.axes)
    for end, places in ((0, range(len(shape))), (-1, reversed(range(len(shape))))):
        for place in places:
            if axes[place] or not unused or unused[end].size != shape[place]:
                break
            # Where axes come or go, equal sizes leave open which of them stayed.
            is_shifted = end and len(shape) != len(model.axes)
            if is_shifted and len({a for a in model.axes if a.size == shape[place]}) > 1:
                break
            axes[place] = unused.pop(end)
    given = [
        term for term in flatten([*use.args, *use.keywords.values()]) if isinstance(term, Term)
    ]
    others = [axis for array in arrays if array is not model for axis in array.axes]
    offered = [*unused, *others, *(term for term in given if not term.is_number)]
    # A layer's settings give its width, and match a length only by chance.
    widths = [term for term in settings if not term.is_number]
    width = 1 if len(shape) > 3 else len(shape) - 1
    for place, size in enumerate(shape):
        fitting = {t for t in (*offered, *widths * (place == width)) if t.size == size}
        if axes[place] is None and size == 1:
            axes[place] = ONE if fitting <= {ONE} and len(shape) > len(model.axes) > 0 else None
        elif axes[place] is None and len(fitting) == 1:
            axes[place] = fitting.pop()
    # A layer may map its input to a width that happens to be the same.
    if axes and axes[-1]:
        rivals = {term for term in widths if term.size == shape[-1]} - {axes[-1]}
        axes[-1] = None if rivals else axes[-1]
    return axes


def _cached(axes: Axes, use: Use) -> Axes:
    """Even an empty cache would have added to the sequence, had it held anything."""
    first = use.arrays[0].axes if use.arrays else ()
    if len(first) != len(axes):
        is_length = len(axes) > 1 and (axes[-1] is None or axes[-1].is_sequence)
        return [*axes[:-1], Origin.GROWN] if is_length and first else axes
    return [Origin.GROWN if old.is_sequence else new for old, new in zip(first, axes, strict=True)]


def result_precision(
    use: Use, dtype: str, module: Any = None, is_torch: bool = True
) -> Precision | None:
    """None where nothing given explains the dtype."""
    written = Precision(dtype, Source.WRITTEN)
    if not written.is_floating or (is_torch and use.name in _CASTS):
        return written
    asked = [p for p in (*use.args, *use.keywords.values()) if isinstance(p, Precision)]
    arrays = use.arrays
    if asked:
        return asked[0]
    if use.name in ("to", "type_as") and len(arrays) > 1:
        return arrays[1].precision
    own = layer_precision(module, arrays[0]) if module is not None and arrays else None
    # Under autocast a layer answers in another dtype, which `model` covers.
    if own and (own.dtype == dtype or own.source is Source.MODEL):
        return Precision(dtype, own.source)
    floating = [a for a in arrays if a.precision and a.precision.is_floating]
    # A tensor with no axes gives way to the others.
    precisions = [a.precision for a in [a for a in floating if a.axes] or floating if a.precision]
    if not precisions:
        is_default = is_torch and (use.name in RULES or bool(arrays)) and dtype != "float64"
        return Precision(dtype, Source.DEFAULT) if is_default else None
    if not is_torch or use.name.endswith("_"):
        precisions = precisions[:1]
    sources = {precision.source for precision in precisions if precision.dtype == dtype}
    if len(sources) == 1:
        return Precision(dtype, sources.pop())
    for strongest in (Source.WRITTEN, Source.DEFAULT):
        if strongest in sources or {p.source for p in precisions} == {strongest}:
            return Precision(dtype, strongest)
    is_product = use.name in ("matmul", "mm", "bmm", "einsum", "linear")
    if (sources and sources <= {Source.MODEL, Source.INPUT, Source.BUFFER}) or (
        is_product and Source.MODEL in sources
    ):
        return Precision(dtype, Source.MODEL)
    return None
