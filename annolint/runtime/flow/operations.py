"""The axes that torch's functions and tensor methods give. A rule may raise on odd arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from annolint.runtime.flow.indexing import ONE, Axes, agree, broadcast
from annolint.runtime.flow.shadows import Array, Shadow, flatten, is_sequence
from annolint.runtime.flow.terms import Origin, Term, number, product, term_of, total
from annolint.runtime.flow.uses import Use

Rule = Callable[[Use], Axes | tuple[Axes, ...]]
"""Gives the axes of every result, or a tuple with those of each."""
AnyRule = TypeVar("AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[AnyRule], AnyRule]:
    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _with(axes: Axes, dim: int, *new: Any) -> Axes:
    return [*axes[:dim], *new, *axes[dim + 1 :]]


def _size(given: Shadow) -> Any:
    return Origin.DATA if isinstance(given, Array) else term_of(given)


def _is_open(size: Shadow) -> bool:
    return isinstance(size, Term) and size.size == -1


def _solved(sizes: Axes, whole: Term) -> Axes:
    known = [size for size in sizes if not _is_open(size)]
    if not all(isinstance(size, Term) and size.size for size in known):
        return [None if _is_open(size) else _size(size) for size in sizes]
    return [whole / product(known) if _is_open(size) else size for size in sizes]


@rule(
    """add sub subtract mul multiply div divide true_divide floor_divide remainder fmod pow atan2
    maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or
    masked_fill lerp addcmul addcdiv isclose complex polar clamp clip broadcast_tensors"""
)
def _elementwise(use: Use) -> Axes:
    return broadcast([array.axes for array in use.arrays], use.equate)


@rule("where nonzero argwhere")
def _positions(use: Use) -> Axes:
    if use.name == "where" and len(use.args) + len(use.keywords) > 1:
        return _elementwise(use)
    return [Origin.DATA, number(len(use.axes))][: len(use.shapes[0])]


@rule("masked_select unique unique_consecutive")
def _selection(use: Use) -> Axes:
    return [Origin.DATA]


@rule("view reshape")
def _reshape(use: Use) -> Axes:
    return _solved(use.sizes(1), product(use.axes))


@rule("view_as reshape_as expand_as")
def _like_other(use: Use) -> Axes:
    return list(use.arrays[1].axes)


@rule("flatten ravel")
def _flatten(use: Use) -> Axes:
    start, end = use.dim(1, "start_dim"), use.dim(2, "end_dim", default=-1) + 1
    return [*use.axes[:start], product(use.axes[start:end]), *use.axes[end:]]


@rule("unflatten")
def _unflatten(use: Use) -> Axes:
    dim = use.dim(1)
    return _with(use.axes, dim, *_solved(list(use.get(2, "sizes")), use.axes[dim]))


@rule("transpose swapaxes swapdims t")
def _transpose(use: Use) -> Axes:
    axes, first, second = use.axes, use.dim(1, "dim0"), use.dim(2, "dim1", default=-1)
    axes[first], axes[second] = axes[second], axes[first]
    return axes


@rule("permute")
def _permute(use: Use) -> Axes:
    return [use.axes[dim.size] for dim in use.sizes(1)]


@rule("movedim moveaxis")
def _move(use: Use) -> Axes:
    axes = use.axes
    axes.insert(use.dim(2, "destination"), axes.pop(use.dim(1, "source")))
    return axes


@rule("unsqueeze")
def _unsqueeze(use: Use) -> Axes:
    dim = use.dim(1, extra=1)
    return [*use.axes[:dim], ONE, *use.axes[dim:]]


@rule("squeeze")
def _squeeze(use: Use) -> Axes:
    dims = _dims(use)
    return [axis for dim, axis in enumerate(use.axes) if axis.size != 1 or dim not in dims]


def _dims(use: Use, position: int = 1) -> Sequence[int]:
    given, rank = use.get(position, "dim", "axis"), len(use.axes)
    return range(rank) if given is None else [dim.size % max(rank, 1) for dim in flatten(given)]


@rule("sum mean prod amax amin argmax argmin any all logsumexp var std var_mean std_mean max min")
@rule("median nansum nanmean norm linalg_norm linalg_vector_norm count_nonzero")
def _reduce(use: Use) -> Axes:
    if len(use.arrays) > 1:
        return _elementwise(use)
    if not use.shapes[0]:
        return []
    dims = _dims(use, 2 if "norm" in use.name else 1)
    if len(use.shapes[0]) == len(use.axes):
        return [ONE if dim in dims else axis for dim, axis in enumerate(use.axes)]
    return [axis for dim, axis in enumerate(use.axes) if dim not in dims]


@rule("unbind select")
def _drop(use: Use) -> Axes:
    return _with(use.axes, use.dim(1))


@rule("expand broadcast_to")
def _expand(use: Use) -> Axes:
    sizes = use.sizes(1)
    old = [ONE] * (len(sizes) - len(use.axes)) + use.axes
    return [axis if _is_open(size) else _size(size) for axis, size in zip(old, sizes, strict=True)]


@rule("repeat tile")
def _repeat(use: Use) -> Axes:
    rank = len(use.shapes[0])
    old, times = ([ONE] * (rank - len(terms)) + terms for terms in (use.axes, use.sizes(1)))
    return [axis * count for axis, count in zip(old, times, strict=True)]


@rule("repeat_interleave")
def _interleave(use: Use) -> Axes:
    axes = use.axes if use.get(2, "dim") else [product(use.axes)]
    dim, times = use.dim(2), use.get(1, "repeats")
    return _with(axes, dim, axes[dim] * times if isinstance(times, Term) else Origin.DATA)


@rule("cat concat concatenate stack hstack vstack")
def _join(use: Use) -> Axes:
    given = use.get(0, "tensors")
    # A cache starts from an empty tensor of any rank.
    shapes = [array.axes for array in given if use.name == "stack" or array.shape != (0,)]
    rank = len(use.shapes[0])
    default = int(use.name == "hstack" and rank > 1)
    dim = term_of(use.get(1, "dim", "axis", default=default)).size % rank
    columns = list(zip(*shapes, strict=True))
    lengths = [ONE] * len(given) if use.name == "stack" else columns.pop(dim)
    joined = total(lengths) if type(given) is tuple else None
    if use.turns and use.turns.size == len(given) and len(set(lengths)) == 1:
        # With one turn, nothing shows whether all pieces are alike.
        joined = use.turns * lengths[0] if len(given) > 1 or use.name == "stack" else None
    axes: Axes = [agree(column, use.equate) for column in columns]
    return [*axes[:dim], joined, *axes[dim:]]


@rule("chunk")
def _chunk(use: Use) -> Axes | tuple[Axes, ...]:
    dim, count = use.dim(2), use.get(1, "chunks")
    length = use.axes[dim]
    if length.is_settled and not length.size % count.size:
        return _with(use.axes, dim, length // count)
    return _pieces(use, dim, (length + count - 1) // count, count - 1)


@rule("split split_with_sizes")
def _split(use: Use) -> tuple[Axes, ...]:
    dim, sizes = use.dim(2), use.get(1, "split_size", "split_size_or_sections", "split_sizes")
    if isinstance(sizes, Term):
        return _pieces(use, dim, sizes, (use.axes[dim] - 1) // sizes)
    return tuple(_with(use.axes, dim, size) for size in sizes)


def _pieces(use: Use, dim: int, size: Term, whole: Term) -> tuple[Axes, ...]:
    """So many whole pieces, and the rest."""
    last = use.axes[dim] - size * whole
    is_even = last.is_settled and last.size == size.size
    lengths = [*[size] * (len(use.shapes) - 1), size if is_even else last]
    return tuple(_with(use.axes, dim, length) for length in lengths)


@rule("narrow")
def _narrow(use: Use) -> Axes:
    return _with(use.axes, use.dim(1), use.get(3, "length"))


@rule("topk")
def _top(use: Use) -> Axes:
    return _with(use.axes, use.dim(2, default=-1), use.get(1, "k"))


@rule("multinomial")
def _draw(use: Use) -> Axes:
    return [*use.axes[:-1], use.get(1, "num_samples")]


@rule("gather take_along_dim")
def _gather(use: Use) -> Axes:
    return list(use.arrays[1].axes) if use.name == "gather" else _select(use, use.dim(2))


@rule("index_select")
def _select(use: Use, dim: int | None = None) -> Axes:
    picks = use.arrays[1].axes
    return (
        _with(use.axes, use.dim(1), product(picks))
        if dim is None
        else _with(use.axes, dim, picks[dim])
    )


@rule("matmul mm bmm baddbmm addmm")
def _matmul(use: Use) -> Axes:
    left, right = (array.axes for array in use.arrays[-2:])
    use.equate(left[-1], right[-2:][0])
    batch = broadcast([left[:-2], right[:-2]], use.equate)
    return [*batch, *left[-2:-1], *right[1:][-1:]]


@rule("outer")
def _outer(use: Use) -> Axes:
    return [array.axes[0] for array in use.arrays]


@rule("tensordot")
def _contract(use: Use) -> Axes:
    left, right = (array.axes for array in use.arrays)
    dims = use.get(2, "dims", default=number(2))
    if isinstance(dims, Term):
        return [*left[: len(left) - dims.size], *right[dims.size :]]
    return [
        axis
        for axes, summed in zip((left, right), dims, strict=True)
        for place, axis in enumerate(axes)
        if place not in [dim.size % len(axes) for dim in summed]
    ]


@rule("cdist")
def _distances(use: Use) -> Axes:
    left, right = (array.axes for array in use.arrays)
    return [*broadcast([left[:-2], right[:-2]], use.equate), left[-2], right[-2]]


@rule("diag_embed")
def _diagonal(use: Use) -> Axes:
    return [*use.axes, use.axes[-1]] if len(use.args) + len(use.keywords) == 1 else []


@rule("rot90")
def _rotate(use: Use) -> Axes:
    axes, (first, second) = (
        use.axes,
        (dim.size for dim in use.get(2, "dims", default=(0 * ONE, ONE))),
    )
    if use.get(1, "k", default=ONE).size % 2:
        axes[first], axes[second] = axes[second], axes[first]
    return axes


@rule("meshgrid")
def _grid(use: Use) -> Axes:
    axes = [array.axes[0] for array in use.arrays]
    return [*axes[1::-1], *axes[2:]] if use.keywords.get("indexing") == "xy" else axes


@rule("one_hot")
def _one_hot(use: Use) -> Axes:
    classes = use.get(1, "num_classes", default=number(-1))
    return [*use.axes, Origin.DATA if _is_open(classes) else classes]


@rule("bincount")
def _count(use: Use) -> Axes:
    return [use.get(2, "minlength", default=Origin.DATA)]


@rule("histc")
def _histogram(use: Use) -> Axes:
    return [use.get(1, "bins")]


@rule("view_as_real")
def _real(use: Use) -> Axes:
    return [*use.axes, number(2)]


@rule("view_as_complex")
def _complex(use: Use) -> Axes:
    return use.axes[:-1]


@rule("unfold")
def _unfold(use: Use) -> Axes:
    if len(use.shapes[0]) < len(use.axes):  # `F.unfold`, which cuts patches out of images.
        return [use.axes[0], None, None]
    dim, size, step = use.dim(1, "dimension"), use.get(2, "size"), use.get(3, "step")
    return [*_with(use.axes, dim, (use.axes[dim] - size) // step + 1), size]


@rule("zeros ones empty rand randn new_zeros new_ones new_empty")
def _create(use: Use) -> Axes:
    return [_size(size) for size in use.sizes(int(use.name.startswith("new_")))]


@rule("full new_full randint normal")
def _fill(use: Use) -> Axes:
    sizes: list[Shadow] = [
        given for given in (*use.args, use.keywords.get("size")) if is_sequence(given)
    ]
    return [_size(size) for size in sizes[0]] if sizes else _elementwise(use)


@rule("tensor as_tensor new_tensor Tensor FloatTensor LongTensor")
def _literal(use: Use) -> Axes:
    data = use.args[int(use.name == "new_tensor")]
    if isinstance(data, Term) and use.name.endswith("Tensor"):
        return _create(use)
    if isinstance(data, Array):
        return list(data.axes)
    axes: Axes = []
    for _ in use.shapes[0]:
        axes.append(number(len(data)) if type(data) is tuple else None)
        data = data[0] if is_sequence(data) and data else None
    return axes


@rule("arange")
def _range(use: Use) -> Axes:
    bounds = [*use.args, *(use.keywords[n] for n in ("start", "end") if n in use.keywords)]
    if any(isinstance(bound, Array) for bound in bounds):
        return [Origin.DATA]
    start, end = (number(0), *bounds[:2])[-2:]
    given = use.get(2, "step", default=1)
    span, step = term_of(end) - start, term_of(int(given) if given in (1.0, 2.0) else given)
    is_even = span.is_settled and not span.size % step.size
    return [span // step if is_even else (span + step - 1) // step]


@rule("linspace logspace")
def _space(use: Use) -> Axes:
    return [use.get(2, "steps")]


@rule("randperm eye")
def _square(use: Use) -> Axes:
    return [use.args[0], use.args[-1]][: len(use.shapes[0])]


@rule("einsum")
def _einsum(use: Use) -> Axes:
    # torch's pattern comes first and has letters; that of einops comes last and has words.
    is_torch = type(use.args[0]) is str
    pattern, axis = (use.args[0], r"\w|\.") if is_torch else (use.args[-1], r"\w+|\.")
    *inputs, output = (
        re.findall(axis, side) for side in re.split(",|->", pattern.replace("...", "."))
    )
    seen: dict[str, list[Sequence[Term]]] = {}
    for letters, array in zip(inputs, use.arrays, strict=True):
        axes, extra = list(array.axes), len(array.axes) - len(letters) + 1
        for letter in letters:
            taken = [axes.pop(0) for _ in range(extra if letter == "." else 1)]
            seen.setdefault(letter, []).append(taken)
    agreed = {letter: broadcast(shapes, use.equate) for letter, shapes in seen.items()}
    return [axis for letter in output for axis in agreed[letter]]


@rule("einops")
def _einops(use: Use) -> Axes:
    before, after = (re.findall(r"\([^()]*\)|[\w.]+", side) for side in use.args[1].split("->"))
    sizes = {name: [size] for name, size in use.keywords.items()}

    def factors(group: str) -> list[Term]:
        names = re.findall(r"[\w.]+", group)
        given = (sizes.get(n, [number(int(n) if n.isdecimal() else -1)]) for n in names)
        return [term for terms in given for term in terms]

    axes, extra = use.axes, len(use.axes) - len(before) + 1
    for group in before:
        if group == "...":
            sizes[group] = [axes.pop(0) for _ in range(extra)]
        else:
            solved = _solved(factors(group), axes.pop(0))
            sizes |= {n: [s] for n, s in zip(re.findall(r"\w+", group), solved, strict=True)}
    return [n for g in after for n in (sizes[g] if g == "..." else [product(factors(g))])]
