"""A file's config classes and presets, its own and those that it imports. Nothing is run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import libcst as cst

from annolint.errors import UnreadableSource
from annolint.files import read_source
from annolint.source.document import Document, Scope, Statement
from annolint.source.modules import CONFIG_NAME, module_paths
from annolint.source.reader import read_document
from annolint.source.syntax import dotted_name, walk

_PRINTER = cst.Module([])
_MAX_NODES = 120


class Site(NamedTuple):
    """An expression, and the scope whose names it uses."""

    node: cst.BaseExpression
    scope: Scope


class Preset(NamedTuple):
    name: str
    fields: dict[str, Site]
    is_complete: bool
    """False if it builds on something else, so that its other fields are unknown."""


def code_of(node: cst.CSTNode) -> str:
    """Empty for an expression so big that libcst's recursive printer might overflow the stack."""
    return "" if any(islice(walk(node), _MAX_NODES, None)) else _PRINTER.code_for_node(node)


class Configs:
    def __init__(
        self,
        document: Document,
        depend_on: Callable[[str], None],
        modules: Mapping[str, Document] | None = None,
    ) -> None:
        """`modules` stand in for the files on disk."""
        self._document = document
        self._depend_on = depend_on
        self._modules = modules or {}

    @cached_property
    def classes(self) -> dict[str, Scope]:
        """By the name that this file knows them by."""
        module = self._document.module
        found = {child.name: child for child in module.children if _is_config(child)}
        for statement in module.statements:
            for label, (source, name) in statement.syntax.imports.items():
                if name and CONFIG_NAME.search(name) and (imported := self._read(source)):
                    found.update((label, c) for c in imported.module.children if c.name == name)
        return found

    @cached_property
    def presets(self) -> dict[str, Preset]:
        """By lower-case name: entries of a dict, constants, and functions that build a config."""
        modules = [self._document.module, *(owner.parent for owner in self.classes.values())]
        return {
            preset.name.lower(): preset
            for module in dict.fromkeys(filter(None, modules))
            for scope in module.walk()
            if scope.name not in ("forward", "__init__")
            for statement in scope.statements
            if type(getattr(statement.syntax.node, "value", None)) in (cst.Dict, cst.Call)
            for preset in self._presets(statement)
        }

    def _presets(self, statement: Statement) -> Iterator[Preset]:
        node, scope = statement.syntax.node, statement.scope
        if not isinstance(node, (cst.Assign, cst.AnnAssign, cst.Return)) or node.value is None:
            return
        if type(node.value) is cst.Dict:
            for name, value in _entries(node.value).items():
                yield from self._preset(name, value, scope, in_table=True)
        elif type(node) is cst.Return:
            yield from self._preset(scope.name, node.value, scope, in_table=False)
        elif scope.kind != "def" and (statement.parent is None or statement.parent.opens):
            for name in statement.syntax.assigns:
                yield from self._preset(name, node.value, scope, in_table=False)

    def _preset(
        self, name: str, node: cst.BaseExpression, scope: Scope, in_table: bool
    ) -> Iterator[Preset]:
        if type(node) is cst.Dict and in_table:
            fields = _entries(node)
            is_complete = len(fields) == len(node.elements)
        elif type(node) is cst.Call:
            called = (dotted_name(node.func) or "").rpartition(".")[2]
            is_config = called in self.classes or called in ("cls", "replace")
            if not (is_config or (called == "dict" and in_table)):
                return
            fields = {given.keyword.value: given.value for given in node.args if given.keyword}
            is_complete = len(fields) == len(node.args)
        else:
            return
        yield Preset(name, {key: Site(value, scope) for key, value in fields.items()}, is_complete)

    def _read(self, module: str) -> Document | None:
        if module in self._modules:
            return self._modules[module]
        for path in module_paths(self._document.path, module):
            self._depend_on(str(path))
            if path.is_file():
                try:
                    return _parsed(read_source(path), str(path))
                except UnreadableSource:
                    return None
        return None


@lru_cache(maxsize=16)
def _parsed(data: bytes, path: str) -> Document:
    return read_document(data, path)


def _is_config(scope: Scope) -> bool:
    if scope.kind != "class" or scope.header is None:
        return False
    is_decorated = scope.header.first_line < scope.header.line
    is_dataclass = is_decorated and "dataclass" in scope.header.syntax.words
    return is_dataclass or CONFIG_NAME.search(scope.name) is not None


def _entries(table: cst.Dict) -> dict[str, cst.BaseExpression]:
    return {
        entry.key.raw_value: entry.value
        for entry in table.elements
        if type(entry) is cst.DictElement and type(entry.key) is cst.SimpleString
    }
