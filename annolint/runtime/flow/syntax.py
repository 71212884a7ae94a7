"""What the interpreter needs to know of a file before it runs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from annolint.runtime.instrument import own_nodes

CACHE = re.compile("cache|past", re.IGNORECASE)
_FOLLOWED = (
    ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare,
    ast.BoolOp, ast.IfExp, ast.Tuple, ast.List, ast.Dict,
)  # fmt: skip


def operands(node: ast.expr) -> list[ast.expr]:
    """The parts whose values go into an expression, a call's in the order of their evaluation."""
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return list(_unwrapped(node.elt))
    if not isinstance(node, _FOLLOWED):
        return []
    return [operand for part in ast.iter_child_nodes(node) for operand in _unwrapped(part)]


def _unwrapped(node: ast.AST) -> Iterator[ast.expr]:
    """Slices, stars and keywords are no values by themselves, and constants need no probe."""
    holds_slice = isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts)
    if holds_slice or isinstance(node, ast.Slice | ast.Starred | ast.keyword):
        for child in ast.iter_child_nodes(node):
            yield from _unwrapped(child)
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Constant):
        yield node


def mapped(node: ast.expr) -> list[ast.expr]:
    """The body in `map(lambda t: …, ts)`. Other lambdas may run under any call, so none is followed."""
    is_map = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "map"
    functions = node.args[:1] if isinstance(node, ast.Call) and is_map else []
    return [part for f in functions if isinstance(f, ast.Lambda) for part in _unwrapped(f.body)]


def appended(loop: ast.For) -> list[str]:
    """The lists that gain an element in every turn of a loop."""
    if any(isinstance(node, ast.Break | ast.Continue) for node in own_nodes(loop.body)):
        return []
    calls = (s.value for s in loop.body if isinstance(s, ast.Expr))
    methods = (call.func for call in calls if isinstance(call, ast.Call))
    owners = (m.value for m in methods if isinstance(m, ast.Attribute) and m.attr == "append")
    return [owner.id for owner in owners if isinstance(owner, ast.Name)]


def is_in_place(node: ast.expr) -> bool:
    return str(getattr(getattr(node, "func", None), "attr", "")).endswith("_")


def reference(node: ast.expr) -> str | None:
    """`x` or `self.x`, if a note can name the target."""
    if isinstance(node, ast.Attribute):
        owner = reference(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) and node.id != "_" else None


def targets(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.Tuple | ast.List):
        for element in node.elts:
            yield from targets(element)
    else:
        yield node


@lru_cache(maxsize=4096)
def mentions_cache(node: ast.expr) -> bool:
    words = (getattr(n, "id", "") or getattr(n, "attr", "") for n in own_nodes([node]))
    return any(CACHE.search(word) for word in words)
