"""What one statement assigns, mentions and calls, worked out only when something asks."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import libcst as cst

_LAYOUT_FIELDS = {
    "lpar", "rpar", "comma", "semicolon", "dot", "equal", "colon", "lbracket", "rbracket",
    "lbrace", "rbrace", "leading_lines", "lines_after_decorators", "first_colon", "second_colon",
}  # fmt: skip
_BLOCK_FIELDS = {"body", "orelse", "handlers", "finalbody", "cases", "indent", "footer"}
_REGISTERING = {"self.register_buffer", "self.register_parameter", "self.add_module"}
_MUTATING = {"append", "extend", "insert", "update"}


class Import(NamedTuple):
    """`from module import name`; `name` is None for `import module`."""

    module: str
    name: str | None


@cache
def child_fields(node_type: type) -> tuple[str, ...] | None:
    """In reverse, so that a stack yields children in field order. None for what is no node."""
    if not issubclass(node_type, cst.CSTNode):
        return None
    skipped = _LAYOUT_FIELDS
    if not issubclass(node_type, cst.BaseExpression):
        skipped = skipped | _BLOCK_FIELDS
    names = (field.name for field in reversed(dataclasses.fields(node_type)))
    return tuple(name for name in names if name not in skipped and "whitespace" not in name)


def walk(root: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The nodes of a statement, or of a header, less layout. Far cheaper than a visitor."""
    stack: list[Any] = [root]
    while stack:
        item = stack.pop()
        kind: type = type(item)
        if kind is tuple or kind is list:
            stack.extend(reversed(item))
        elif (fields := child_fields(kind)) is not None:
            yield item
            stack.extend([getattr(item, name) for name in fields])


def dotted_name(node: cst.CSTNode | None) -> str | None:
    """`a.b.c` for a chain of attributes that starts at a name."""
    parts = []
    while type(node) is cst.Attribute:
        parts.append(node.attr.value)
        node = node.value
    return ".".join([node.value, *reversed(parts)]) if type(node) is cst.Name else None


def _target_names(targets: Iterable[cst.CSTNode | None]) -> Iterator[str]:
    stack = list(targets)
    while stack:
        node = stack.pop()
        if isinstance(node, (cst.Tuple, cst.List)):
            stack.extend(element.value for element in node.elements)
        elif type(node) is cst.Subscript:
            stack.append(node.value)
        elif name := dotted_name(node):
            yield name


class Syntax:
    """The libcst node of a statement. Other packages use these properties, never `node`."""

    def __init__(self, node: cst.CSTNode) -> None:
        self.node = node

    @cached_property
    def nodes(self) -> tuple[cst.CSTNode, ...]:
        return tuple(walk(self.node))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(param.name.value for param in self.parameter_nodes)

    @property
    def parameter_nodes(self) -> tuple[cst.Param, ...]:
        if type(self.node) is not cst.FunctionDef:
            return ()
        given = self.node.params
        every = (
            *given.posonly_params, *given.params, given.star_arg,
            *given.kwonly_params, given.star_kwarg,
        )  # fmt: skip
        return tuple(param for param in every if type(param) is cst.Param)

    @cached_property
    def bases(self) -> tuple[str, ...]:
        """A base that is no plain name, such as `Generic[T]`, shows as an empty string."""
        if type(self.node) is not cst.ClassDef:
            return ()
        return tuple(dotted_name(base.value) or "" for base in self.node.bases)

    @cached_property
    def imports(self) -> dict[str, Import]:
        """By the name that each binds. A relative module keeps its leading dots."""
        node = self.node
        if type(node) is cst.Import:
            return {
                a.evaluated_alias or a.evaluated_name.split(".")[0]: Import(a.evaluated_name, None)
                for a in node.names
            }
        if type(node) is not cst.ImportFrom:
            return {}
        module = "." * len(node.relative) + (dotted_name(node.module) or "")
        if isinstance(node.names, cst.ImportStar):
            return {"*": Import(module, "*")}
        return {
            a.evaluated_alias or a.evaluated_name: Import(module, a.evaluated_name)
            for a in node.names
        }

    @cached_property
    def assigns(self) -> frozenset[str]:
        """Dotted names that the statement binds or changes in place."""
        node = self.node
        if type(node) is cst.Assign:
            return frozenset(_target_names(target.target for target in node.targets))
        if isinstance(node, (cst.AnnAssign, cst.AugAssign, cst.For)):
            return frozenset(_target_names([node.target]))
        if isinstance(node, (cst.FunctionDef, cst.ClassDef)):
            return frozenset([node.name.value])
        if type(node) is cst.Expr and type(node.value) is cst.Call:
            return frozenset(_changed_by(node.value))
        return frozenset(self.imports or _target_names(map(_inner_binding, self.nodes)))

    @cached_property
    def names(self) -> frozenset[str]:
        """Every variable that it mentions, with each attribute path: `self`, `self.q_proj`."""
        labels = {id(label) for node in self.nodes if (label := _label(node))}
        found = (dotted_name(node) for node in self.nodes if id(node) not in labels)
        return self.assigns.union(filter(None, found))

    @cached_property
    def words(self) -> frozenset[str]:
        """Every identifier in it: variables, attributes, keywords and one-word strings."""
        words = {node.value for node in self.nodes if type(node) is cst.Name}
        strings = (node.raw_value for node in self.nodes if type(node) is cst.SimpleString)
        return frozenset(words.union(filter(str.isidentifier, strings)))


class Tree:
    """A file's libcst module. Versions of the file that differ only in comments share one."""

    def __init__(self, module: cst.Module, logical_lines: int) -> None:
        self.module = module
        self.logical_lines = logical_lines
        self._statements: dict[cst.CSTNode, Syntax] = {}

    def syntax(self, node: cst.CSTNode) -> Syntax:
        if node not in self._statements:
            self._statements[node] = Syntax(node)
        return self._statements[node]

    def free(self) -> None:
        for holder in (*self._statements.values(), self):
            vars(holder).clear()


def _label(node: cst.CSTNode) -> cst.Name | None:
    if type(node) is cst.Attribute:
        return node.attr
    return node.keyword if type(node) is cst.Arg else None


def _inner_binding(node: cst.CSTNode) -> cst.CSTNode | None:
    if type(node) is cst.NamedExpr:
        return node.target
    if type(node) is cst.AsName or type(node) is cst.MatchAs or type(node) is cst.MatchStar:
        return node.name
    return None


def _changed_by(call: cst.Call) -> Iterator[str]:
    first = call.args[0].value if call.args else None
    function = dotted_name(call.func) or ""
    if function in _REGISTERING and type(first) is cst.SimpleString:
        yield f"self.{first.raw_value}"
    elif type(call.func) is cst.Attribute:
        method = call.func.attr.value
        if method in _MUTATING or (method.endswith("_") and not method.endswith("__")):
            yield from _target_names([first if "init." in function else call.func.value])
