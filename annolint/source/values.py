"""The constants that a name stands for, by the code and the defaults that it reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from annolint.notes.expressions import Number, parse_expression
from annolint.source.configs import Configs, Preset, Site, code_of
from annolint.source.document import Document, Scope, Statement
from annolint.source.names import lineage
from annolint.source.syntax import dotted_name

Constant = bool | int | float | str | None

_MAX_HOPS = 12
_KEYWORDS: dict[str, Constant] = {"True": True, "False": False, "None": None}
_CONFIG_VARIABLE = re.compile(r"(?:^|[._])(?:config|cfg|conf|args|params|hparams|opts?)$")


class Value(NamedTuple):
    constant: Constant
    is_default: bool = False
    """It rests on a default or a preset, which a caller can override."""


class Bindings:
    """Where each name of a file and of its config modules gets its value."""

    def __init__(self, document: Document, configs: Configs) -> None:
        self.document = document
        self.configs = configs
        self._assigned: dict[Scope, dict[str, list[Statement]]] = {}

    def assigning(self, name: str, scope: Scope) -> list[Statement]:
        if scope not in self._assigned:
            index = self._assigned[scope] = {}
            for statement in scope.statements:
                for assigned in statement.syntax.assigns:
                    index.setdefault(assigned, []).append(statement)
        return self._assigned[scope].get(name, [])

    def members(self, name: str, owner: Scope) -> list[Statement]:
        """What defines an attribute, in the class or else in a base class from the same file."""
        for current in lineage(owner, self._beside):
            found = self.assigning(name, current) + [
                statement
                for method in current.children
                for statement in self.assigning(f"self.{name}", method)
            ]
            if found:
                return found
        return []

    def _beside(self, name: str, heir: Scope) -> Scope | None:
        definitions = self.assigning(name, heir.parent) if heir.parent else []
        return definitions[0].opens if definitions else None

    @cached_property
    def calls(self) -> dict[str, list[tuple[cst.Call, Scope]]]:
        """By the last word of what is called."""
        found: dict[str, list[tuple[cst.Call, Scope]]] = {}
        for statement in self.document.statements:
            for node in statement.syntax.nodes:
                if type(node) is cst.Call and (name := dotted_name(node.func)):
                    found.setdefault(name.rpartition(".")[2], []).append((node, statement.scope))
        return found


class Values:
    """Works names out under one preset, or under the defaults. Unknown is None."""

    def __init__(self, bindings: Bindings, preset: Preset | None, caller: int | None) -> None:
        self.bindings = bindings
        self.preset = preset
        self.caller = caller
        """Which of the file's calls gives a parameter its value; None for the default."""
        self._known: dict[tuple[str, Scope], Value | None] = {}
        self._hops = 0

    def mentioned(self, name: str, scope: Scope) -> Value | None:
        """A name as a note spells it, which may leave out `self.` or `config.`."""
        if "." in name or (scope.kind == "def" and name in scope.bound_names):
            return self.variable(name, scope)
        owner = scope.enclosing_class
        if owner and self.bindings.members(name, owner):
            return self._member(name, owner)
        for method in owner.children if owner else ():
            if method.name == "__init__" and name in method.bound_names:
                return self.variable(name, method)
        return self.variable(name, scope) or self._field(name, None)

    def variable(self, name: str, scope: Scope) -> Value | None:
        key = (name, scope)
        if key not in self._known and self._hops < _MAX_HOPS:
            self._known[key] = None
            self._hops += 1
            self._known[key] = self._variable(name, scope)
            self._hops -= 1
        return self._known.get(key)

    def of(self, site: Site | None) -> Value | None:
        if site is None:
            return None
        node = site.node
        if type(node) is cst.SimpleString:
            return Value(node.raw_value)
        if type(node) is cst.Call and (dotted_name(node.func) or "").lower().endswith("field"):
            default = next(
                (a for a in node.args if a.keyword and a.keyword.value == "default"), None
            )
            return self.of(Site(default.value, site.scope)) if default else None
        if name := dotted_name(node):
            return Value(_KEYWORDS[name]) if name in _KEYWORDS else self.variable(name, site.scope)
        expression = parse_expression(code_of(node))
        if expression is None:
            return None
        inputs = {name: self.variable(name, site.scope) for name in expression.names}
        known = {name: value for name, value in inputs.items() if value}
        result = expression.evaluate({n: as_number(v.constant) for n, v in known.items()}.get)
        return None if result is None else Value(result, any(v.is_default for v in known.values()))

    def _variable(self, name: str, scope: Scope) -> Value | None:
        holder, _, attribute = name.rpartition(".")
        if holder == "self":
            owner = scope.enclosing_class
            return self._member(attribute, owner) if owner else None
        if holder:
            annotation = _annotation(holder.removeprefix("self."), scope)
            is_overwritten = bool(self.bindings.assigning(name, scope))
            is_config = annotation or _CONFIG_VARIABLE.search(holder)
            return self._field(attribute, annotation) if is_config and not is_overwritten else None
        statements = self.bindings.assigning(name, scope)
        if name in scope.parameters:
            return None if statements else self._parameter(name, scope)
        if statements:
            return self._assigned(name, statements)
        return self.variable(name, scope.parent) if scope.parent else None

    def _assigned(self, name: str, statements: list[Statement]) -> Value | None:
        statement, *others = statements
        if others:
            return None
        if statement.opens:
            return self._property(statement.opens)
        if statement.scope.kind == "class":
            return self._overridable(name, assigned_site(name, statement))
        return self.of(assigned_site(name, statement))

    def _member(self, name: str, owner: Scope) -> Value | None:
        statements = self.bindings.members(name, owner)
        if not statements:
            return None
        is_attribute = statements[0].scope.kind == "def"
        return self._assigned(f"self.{name}" if is_attribute else name, statements)

    def _property(self, method: Scope) -> Value | None:
        returns = [s.syntax.node for s in method.statements if s.kind == "return"]
        if (
            method.parameters != ("self",)
            or len(returns) != 1
            or type(returns[0]) is not cst.Return
        ):
            return None
        return self.of(Site(returns[0].value, method)) if returns[0].value else None

    def _field(self, name: str, annotation: str | None) -> Value | None:
        classes = self.bindings.configs.classes
        owners = [
            owner
            for label, owner in classes.items()
            if annotation in (None, label) and self.bindings.members(name, owner)
        ]
        return self._member(name, owners[0]) if len(owners) == 1 else None

    def _parameter(self, name: str, function: Scope) -> Value | None:
        parameter = _parameter(name, function)
        default = parameter.default if parameter else None
        uses_default = self.caller is None and default is not None
        if passed := [] if uses_default else list(self._arguments(name, function)):
            value = self.of(passed[(self.caller or 0) % len(passed)])
            return value._replace(is_default=True) if value else None
        site = Site(default, function.parent or function) if default else None
        return self._overridable(name, site)

    def _overridable(self, name: str, default: Site | None) -> Value | None:
        site = default
        if self.preset and (name in self.preset.fields or not self.preset.is_complete):
            site = self.preset.fields.get(name)
        value = self.of(site)
        return Value(value.constant, True) if value and value.constant is not None else None

    def _arguments(self, name: str, function: Scope) -> Iterator[Site]:
        is_method = function.parameters[0] in ("self", "cls")
        called = function.parent if function.name == "__init__" and function.parent else function
        position = function.parameters.index(name) - is_method
        for call, scope in self.bindings.calls.get(called.name, ()):
            if node := argument(call, name, position):
                yield Site(node, scope)


def as_number(constant: Constant) -> Number | None:
    return (
        constant if isinstance(constant, (int, float)) and not isinstance(constant, bool) else None
    )


def argument(call: cst.Call, name: str, position: int | None) -> cst.BaseExpression | None:
    for index, given in enumerate(call.args):
        if given.keyword.value == name if given.keyword else index == position and not given.star:
            return given.value
    return None


def assigned_site(name: str, statement: Statement) -> Site | None:
    """The right side of `name = …`, or its part of `name, other = …, …`."""
    node = statement.syntax.node
    if type(node) is cst.AnnAssign and node.value and dotted_name(node.target) == name:
        return Site(node.value, statement.scope)
    if type(node) is not cst.Assign:
        return None
    for target in (given.target for given in node.targets):
        if dotted_name(target) == name:
            return Site(node.value, statement.scope)
        if type(target) is cst.Tuple and type(node.value) is cst.Tuple:
            for left, right in zip(target.elements, node.value.elements, strict=False):
                if dotted_name(left.value) == name and len(target.elements) == len(
                    node.value.elements
                ):
                    return Site(right.value, statement.scope)
    return None


def _parameter(name: str, function: Scope) -> cst.Param | None:
    node = function.header.syntax.node if function.header else None
    if type(node) is not cst.FunctionDef:
        return None
    listed = (*node.params.posonly_params, *node.params.params, *node.params.kwonly_params)
    return next((parameter for parameter in listed if parameter.name.value == name), None)


def _annotation(name: str, scope: Scope) -> str | None:
    """The class that annotates a parameter, here or in `__init__`."""
    owner = scope.enclosing_class
    for function in (
        scope,
        *(m for m in (owner.children if owner else ()) if m.name == "__init__"),
    ):
        parameter = _parameter(name, function)
        if parameter and parameter.annotation:
            written = re.findall(r"\w+", code_of(parameter.annotation.annotation))
            return next((word for word in reversed(written) if word != "None"), None)
    return None
