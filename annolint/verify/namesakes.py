"""Variables that tend to share their name with an axis that means something else."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Sequence

from annolint.verify.tree import called, targets_of

_ALONG_AN_AXIS = {"cat", "concatenate", "stack", "softmax", "sum", "mean", "squeeze", "unsqueeze"}
_SHAPING = {"view", "reshape", "expand", "repeat", "zeros", "ones", "empty", "randn", "arange"}
_LAYOUT_WORDS = {"height", "width", "channels", "num_channels"}
_BATCH_WORDS = {"batch_size", "BATCH_SIZE", "batchsize"}
_SHAPE = re.compile(r"shape\b|\.size\(|\blen\(")
_IMAGE = re.compile(r"^(?:pixel_values|images?|imgs?)\.(?:shape|size)\b")


@functools.lru_cache(maxsize=16)
def namesakes_in(function: ast.stmt) -> frozenset[str]:
    measured = _measured(function, _SHAPE)
    # `height` is the input image's in the code, and often any feature map's in a comment.
    image = _measured(function, _IMAGE) & _LAYOUT_WORDS
    # An epoch's last batch is smaller than the `batch_size` of the settings.
    batch = _BATCH_WORDS - measured
    # `H` is the height in the code, and often the number of heads in a comment.
    has_heads = "heads" in ast.unparse(function)
    heads = {height for height, width in ("HW", "hw") if has_heads and {height, width} <= measured}
    return frozenset(_indices(function) | image | batch | heads)


def _indices(function: ast.stmt) -> set[str]:
    """The `t` of `for t in range(…)` and the `dim` of `x.sum(dim)`, unless they size something."""
    indices: list[ast.AST] = []
    sizing: list[ast.AST] = []
    for node in ast.walk(function):
        if isinstance(node, ast.For) and called(node.iter) in ("range", "enumerate"):
            indices += targets_of(node)[:1]
        elif isinstance(node, ast.Call) and called(node) in _ALONG_AN_AXIS:
            indices += [*node.args[-1:], *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.Slice) or (
            isinstance(node, ast.Call) and called(node) in _SHAPING
        ):
            sizing += ast.walk(node)
    return _names(indices) - _names(sizing)


def _measured(function: ast.stmt, shape: re.Pattern[str]) -> set[str]:
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    measuring = (node for node in assignments if shape.search(ast.unparse(node.value)))
    return _names([target for node in measuring for target in targets_of(node)])


def _names(nodes: Sequence[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}
