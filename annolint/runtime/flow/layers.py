"""The axes that torch's layers give, by their constructors' arguments, and their functional forms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType

from annolint.runtime.flow.indexing import FEW, Axes
from annolint.runtime.flow.operations import RULES, rule
from annolint.runtime.flow.shadows import (
    Array,
    Memory,
    Precision,
    Shadow,
    Source,
    fields,
    flatten,
    is_sequence,
)
from annolint.runtime.flow.terms import Origin, Term, number, symbol, term_of
from annolint.runtime.flow.uses import Use
from annolint.runtime.objects import dtype_name

INHERITED = "super().forward"
_KEEPS_SHAPE = re.compile(
    r".*(Norm(\dd)?|Dropout(\dd)?|LU6?|[sS]igmoid|[tT]anh|Softmax|Softplus|swish|Mish|Identity)"
    r"|.*Activation|.*GELU.*"
)
_WINDOW = ("kernel_size", "stride", "padding", "dilation")
_RECURRENT = ("RNN", "GRU", "LSTM")
_RECURRENT_ARGUMENTS = ("input_size", "hidden_size", "num_layers")
_WEIGHTS = {
    "Linear": ("out_features", "in_features"),
    "Embedding": ("num_embeddings", "embedding_dim"),
    "LayerNorm": ("normalized_shape",),
}


def torch_class(module: object) -> str:
    """The name of the torch layer whose `forward` the module uses; else empty."""
    holder = next((kind for kind in type(module).__mro__ if "forward" in vars(kind)), object)
    return _base(module) if holder.__module__.startswith("torch.nn") else ""


def _base(module: object) -> str:
    return next(kind.__name__ for kind in type(module).__mro__ if kind.__module__[:6] == "torch.")


def remember_arguments(memory: Memory, module: object, constructor: object, use: Use) -> None:
    """Most layers keep each argument under its own name."""
    if not isinstance(constructor, FunctionType):
        return
    code = constructor.__code__
    is_recurrent = torch_class(module) in _RECURRENT
    names = _RECURRENT_ARGUMENTS if is_recurrent else code.co_varnames[1 : code.co_argcount]
    defaults = zip(names[::-1], (constructor.__defaults__ or ())[::-1], strict=False)
    given: dict[str, Shadow] = {
        name: number(value) for name, value in defaults if type(value) is int
    }
    given |= dict(zip(names, use.args, strict=False)) | use.keywords
    if "Pool" in type(module).__name__ and given.get("stride") is None:
        given["stride"] = given.get("kernel_size")
    for name, shadow in given.items():
        if all(isinstance(part, Term) for part in flatten(shadow)):
            memory.store(module, name, shadow)
    for kind in type(module).__mro__:
        if sizes := _WEIGHTS.get(kind.__name__):
            axes = tuple(flatten([given.get(name) for name in sizes]))
            if all(isinstance(axis, Term) for axis in axes):
                memory.store(module, "weight", Array(axes))
                memory.store(module, "bias", Array(axes[:1]))


def layer_axes(memory: Memory, module: object, use: Use) -> Axes | tuple[Axes, ...] | None:
    """As a `Rule` gives them; None for a layer with no rule."""

    def setting(name: str, default: object = None) -> Shadow:
        return memory.attribute(module, name, fields(module).get(name, default))

    def apply(operation: str, *args: Shadow, **keywords: Shadow) -> Axes:
        given = use._replace(name=operation, args=[use.args[0], *args], keywords=keywords)
        return list(RULES[operation](given))

    kind, axes = torch_class(module), use.axes
    if not kind and use.name == INHERITED:
        kind = _base(module)
    if kind == "Sequential":
        result = through(memory, list(fields(module)["_modules"].values()), use)
        return list(result.axes) if result else None
    if kind.endswith("Linear"):
        use.equate(axes[-1], setting("in_features"))
        return [*axes[:-1], setting("out_features")]
    if kind == "Embedding":
        return [*axes, setting("embedding_dim")]
    if kind in _RECURRENT:
        use.equate(axes[-1], setting("input_size"))
        ways, is_projected = 1 + fields(module)["bidirectional"], fields(module)["proj_size"]
        width = setting("proj_size" if is_projected else "hidden_size")
        batch = axes[0 if fields(module)["batch_first"] else 1] if len(axes) == 3 else None
        state = [setting("num_layers") * ways, batch, None if is_projected else width]
        return [*axes[:-1], width * ways], state
    if kind.removesuffix("Cell") in _RECURRENT:
        return [*axes[:-1], setting("hidden_size")]
    if kind == "MultiheadAttention":
        query, key = (array.axes for array in use.arrays[:2])
        batch, length = (0, 1) if fields(module)["batch_first"] else (1, 0)
        return axes, [query[batch], query[length], key[length]] * (len(axes) == 3)
    if type(module).__module__.startswith("einops.layers") and "pattern" in fields(module):
        names = fields(module)["axes_lengths"]
        sizes = {name: memory.attribute(module, name, size) for name, size in names.items()}
        return apply("einops", fields(module)["pattern"], **sizes)
    if re.fullmatch(r"\w+Pad\dd", kind):
        return apply("pad", setting("padding"))
    if kind == "PixelShuffle":
        return apply("pixel_shuffle", setting("upscale_factor"))
    if kind == "LayerNorm":
        use.equate(axes[-1], setting("normalized_shape")[-1])
    if kind == "Flatten":
        return apply("flatten", setting("start_dim"), setting("end_dim"))
    if kind.startswith(("Adaptive", "Upsample")):
        return apply(
            "interpolate", setting("output_size") or setting("size"), setting("scale_factor")
        )
    if match := re.fullmatch(r"(Conv|ConvTranspose|MaxPool|AvgPool)(\d)d", kind):
        count = int(match[2])
        window = [setting(name, 1) for name in _WINDOW]
        if match[1] == "ConvTranspose":
            spatial = _spread(axes[-count:], *window, setting("output_padding"))
        else:
            spatial = _slide(axes[-count:], *window)
        if "Pool" in kind:
            return [*axes[:-count], *([None] * count if fields(module)["ceil_mode"] else spatial)]
        use.equate(axes[-count - 1], setting("in_channels"))
        return [*axes[: -count - 1], setting("out_channels"), *spatial]
    return axes if _KEEPS_SHAPE.fullmatch(type(module).__name__) else None


def through(memory: Memory, layers: Sequence[object], use: Use) -> Array | None:
    """What the first argument becomes in a row of layers, if each has a rule."""
    array = use.arrays[0]
    for layer in layers:
        axes = layer_axes(memory, layer, use._replace(args=[array], keywords={}))
        if axes is None or not all(isinstance(axis, Term) for axis in axes):
            return None
        array = replace(array, axes=tuple(axes), precision=layer_precision(layer, array))
    return array


def decided_axes(memory: Memory, module: object, shape: tuple[int, ...]) -> Axes:
    """The axes that the end of a `Sequential` fixes, whatever its earlier layers do."""
    is_row = torch_class(module) == "Sequential"
    layers = list(fields(module)["_modules"].values()) if is_row else []
    shaping = [layer for layer in layers if not _KEEPS_SHAPE.fullmatch(type(layer).__name__)]
    blank = Array(tuple(symbol(Origin.UNKNOWN, *pair) for pair in enumerate(shape)))
    result = shaping and through(memory, shaping[-1:], Use("", [blank], {}, (), lambda *_: None))
    return [axis if axis.is_settled else None for axis in (result or blank).axes]


def layer_precision(module: object, given: Array) -> Precision | None:
    weight = fields(module).get("_parameters", {}).get("weight")
    if weight is None or "Norm" in type(module).__name__:
        return given.precision
    return Precision(dtype_name(weight.dtype), Source.MODEL)


def _each(given: Shadow, count: int) -> Sequence[Term]:
    return [*given] * (count // len(given)) if is_sequence(given) else [term_of(given)] * count


def _slide(
    lengths: Axes, kernel: Shadow, stride: Shadow, padding: Shadow, dilation: Shadow
) -> Axes:
    if padding == "same":
        return lengths
    window = (kernel, stride, 0 if padding == "valid" else padding, dilation)
    rows = zip(lengths, *(_each(given, len(lengths)) for given in window), strict=True)
    # An odd kernel padded by `k//2` keeps the length.
    return [
        (n - 1 if p == k // 2 and k.size % 2 and d.size == 1 else n + p * 2 - d * (k - 1) - 1) // s
        + 1
        for n, k, s, p, d in rows
    ]


def _spread(lengths: Axes, *window: Shadow) -> Axes:
    rows = zip(lengths, *(_each(given, len(lengths)) for given in window), strict=True)
    return [(n - 1) * s - p * 2 + d * (k - 1) + extra + 1 for n, k, s, p, d, extra in rows]


@rule("conv1d conv2d conv3d")
def _convolve(use: Use) -> Axes:
    channels, _, *kernel = use.arrays[1].axes
    window = (use.get(3 + i, name, default=(1, 0, 1)[i]) for i, name in enumerate(_WINDOW[1:]))
    count = len(kernel)
    return [*use.axes[: -count - 1], channels, *_slide(use.axes[-count:], kernel, *window)]


@rule("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d")
def _pool(use: Use) -> Axes:
    count, kernel = int(use.name[-2]), use.get(1, "kernel_size")
    if use.keywords.get("ceil_mode"):
        return [*use.axes[:-count], *[None] * count]
    stride, padding = use.get(2, "stride") or kernel, use.get(3, "padding", default=0)
    return [*use.axes[:-count], *_slide(use.axes[-count:], kernel, stride, padding, 1)]


@rule("linear")
def _linear(use: Use) -> Axes:
    weight = use.arrays[1].axes
    use.equate(use.axes[-1], weight[-1])
    return [*use.axes[:-1], *weight[:-1]]


@rule("embedding")
def _embedding(use: Use) -> Axes:
    return [*use.axes, use.arrays[1].axes[1]]


@rule("scaled_dot_product_attention")
def _attention(use: Use) -> Axes:
    return [*use.axes[:-1], use.arrays[2].axes[-1]]


@rule("pad")
def _pad(use: Use) -> Axes:
    axes = use.axes
    for position, amount in enumerate(use.get(1, "pad")):
        axes[-1 - position // 2] += amount
    return axes


@rule("interpolate adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d")
def _resize(use: Use) -> Axes:
    spatial, size = use.axes[2:], use.get(1, "size", "output_size")
    if size is None:
        scale = use.get(2, "scale_factor")
        up, down = scale.as_integer_ratio() if type(scale) is float else (scale, 1)
        return [*use.axes[:2], *(n * up // down if down <= FEW else None for n in spatial)]
    return [*use.axes[:2], *([size] * len(spatial) if isinstance(size, Term) else size)]


@rule("grid_sample")
def _sample(use: Use) -> Axes:
    return [*use.axes[:2], *use.arrays[1].axes[1:-1]]


@rule("pixel_shuffle")
def _shuffle(use: Use) -> Axes:
    (*batch, channels, height, width), factor = use.axes, use.get(1, "upscale_factor")
    return [*batch, channels / (factor * factor), height * factor, width * factor]


@rule("pad_packed_sequence pad_sequence")
def _pad_sequences(use: Use) -> Axes:
    lengths = [None, Origin.DATA] if use.get(1, "batch_first") is True else [Origin.DATA, None]
    return [*lengths, *use.axes[1:]]
