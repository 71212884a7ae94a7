"""The values that a statement's calls give to a keyword: by name, by position or by default."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from annolint.source.configs import Site
from annolint.source.document import Statement
from annolint.source.syntax import dotted_name
from annolint.source.values import Value, Values, argument


class _Parameter(NamedTuple):
    position: int
    default: Value | None = None


_CONVOLUTION = {
    "kernel_size": _Parameter(2),
    "stride": _Parameter(3, Value(1)),
    "padding": _Parameter(4, Value(0)),
    "dilation": _Parameter(5, Value(1)),
    "groups": _Parameter(6, Value(1)),
    "bias": _Parameter(7, Value(True)),
}
_NORM = {"eps": _Parameter(1, Value(1e-5))}
_DROPOUT = {"p": _Parameter(0, Value(0.5))}
_DROPOUTS = ("Dropout", "Dropout1d", "Dropout2d", "Dropout3d")
_POOLING = {"kernel_size": _Parameter(0), "stride": _Parameter(1), "padding": _Parameter(2)}
_POOLS = (f"{kind}Pool{rank}d" for kind in ("Max", "Avg") for rank in (1, 2, 3))
_LAYERS = {
    "Linear": {
        "in_features": _Parameter(0),
        "out_features": _Parameter(1),
        "bias": _Parameter(2, Value(True)),
    },
    **dict.fromkeys(_POOLS, _POOLING),
    **dict.fromkeys(_DROPOUTS, _DROPOUT),
    "Softmax": {"dim": _Parameter(0)},
    "LogSoftmax": {"dim": _Parameter(0)},
    "LeakyReLU": {"negative_slope": _Parameter(0, Value(0.01))},
    "GroupNorm": {"num_groups": _Parameter(0), "eps": _Parameter(2, Value(1e-5))},
    **dict.fromkeys(("LayerNorm", "BatchNorm1d", "BatchNorm2d", "BatchNorm3d"), _NORM),
    **dict.fromkeys(("Conv1d", "Conv2d", "Conv3d"), _CONVOLUTION),
}
# Positions count from the argument after the tensor.
_REDUCTION = {"dim": _Parameter(0), "keepdim": _Parameter(1, Value(False))}
_ALONG = {"dim": _Parameter(0)}
_TRIANGLE = {"diagonal": _Parameter(0, Value(0))}
_NORMAL = {"mean": _Parameter(0), "std": _Parameter(1)}
_BOUNDS = {"min": _Parameter(0), "max": _Parameter(1)}
_OPERATIONS = {
    **dict.fromkeys(("mean", "sum", "amax", "amin", "argmax", "argmin", "logsumexp"), _REDUCTION),
    **dict.fromkeys(("softmax", "log_softmax", "cumsum", "cat", "stack"), _ALONG),
    **dict.fromkeys(("triu", "tril"), _TRIANGLE),
    **dict.fromkeys(("normal_", "trunc_normal_"), _NORMAL),
    **dict.fromkeys(("clamp", "clamp_", "clip"), _BOUNDS),
    "dropout": _DROPOUT,
    "leaky_relu": _LAYERS["LeakyReLU"],
    "topk": {"k": _Parameter(0), "dim": _Parameter(1, Value(-1))},
    "chunk": {"dim": _Parameter(1, Value(0))},
    "split": {"dim": _Parameter(1, Value(0))},
    "scaled_dot_product_attention": {"is_causal": _Parameter(4, Value(False))},
}
_NAMESPACES = ("torch", "F", "functional", "init", "np", "numpy", "jnp")


def keyword_values(name: str, statement: Statement, values: Values) -> Iterator[Value | None]:
    """One for each call that takes the keyword, None if unknown. A tiny constant is an `eps`."""
    if name in ("eps", "epsilon") and not any("eps" in w for w in statement.syntax.words):
        yield from (Value(number) for number in literals(statement) if 0 < number < 1e-3)
    for node in statement.syntax.nodes:
        if type(node) is not cst.Call:
            continue
        is_rate = name == "dropout" and (dotted_name(node.func) or "").endswith(_DROPOUTS)
        keyword = "p" if is_rate else name
        parameter = _torch_parameter(node, keyword)
        if given := argument(node, keyword, parameter.position if parameter else None):
            yield values.of(Site(given, statement.scope))
        elif parameter:
            yield None if any(given.star for given in node.args) else parameter.default


def literals(statement: Statement) -> list[float]:
    return [
        node.evaluated_value
        for node in statement.syntax.nodes
        if type(node) is cst.Float or (type(node) is cst.Integer and len(node.value) < 30)
    ]


def _torch_parameter(call: cst.Call, name: str) -> _Parameter | None:
    if type(call.func) is not cst.Attribute:
        return None
    called, holder = call.func.attr.value, dotted_name(call.func.value)
    if holder in ("nn", "torch.nn"):
        return _LAYERS.get(called, {}).get(name)
    parameter = _OPERATIONS.get(called, {}).get(name)
    if parameter is None or holder == "self":
        return None
    is_function = (holder or "").rpartition(".")[2] in _NAMESPACES
    return parameter._replace(position=parameter.position + is_function)
