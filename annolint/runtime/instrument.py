"""Rewrites a syntax tree so that it calls probes. A function becomes:

    if tracer.enter(7, lambda: (its, variables)):
        try: <body with probes>
        except: tracer.fail(); raise
        finally: tracer.leave()
    else:
        <body as written>

The second body is what `torch.compile` sees. Added code has no line number, so tracebacks,
debuggers and coverage.py do not notice it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from annolint.runtime.plan import Moment, Point
from annolint.runtime.tracer import Tracer

Definition = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
# Their compilers read bytecode, and would choke on a probe.
_COMPILING_DECORATORS = {"jit", "njit", "vectorize", "guvectorize", "cfunc", "stencil"}

Node = TypeVar("Node", bound=ast.AST)


class _Scope(NamedTuple):
    function: int
    names: tuple[str, ...]
    is_on_stack: bool
    receiver: str | None = None
    is_class: bool = False


def own_nodes(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Every node of a block, short of the insides of nested functions and classes."""
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _SCOPES):
            pending.extend(ast.iter_child_nodes(node))


def parameters_of(node: Definition) -> list[ast.arg]:
    given = node.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter for parameter in listed if parameter]


class Instrumenter:
    """Leaves the tree that it is given unchanged."""

    def __init__(self, tracer: Tracer, probes: Mapping[Point, Sequence[int]]) -> None:
        self.tracer, self.probes = tracer, probes
        self.probed_lines = {point.position[0] for point in probes}

    def module(self, tree: ast.Module) -> ast.Module:
        scope = _Scope(self.tracer.add_function(None), (), is_on_stack=True)
        head, body = _split_head(tree.body)
        guarded = self.guard(scope, self.block(body, scope), body)
        return ast.Module([*head, *guarded], tree.type_ignores)

    def definition(self, node: Definition, outer: _Scope) -> Definition:
        if any(_last_name(decorator) in _COMPILING_DECORATORS for decorator in node.decorator_list):
            return node
        nodes = list(own_nodes(node.body))
        parameters = [parameter.arg for parameter in parameters_of(node)]
        names = dict.fromkeys([*parameters, *(n.id for n in nodes if isinstance(n, ast.Name))])
        is_method = outer.is_class and "staticmethod" not in map(_last_name, node.decorator_list)
        receiver = parameters[0] if is_method and parameters else outer.receiver
        suspends = isinstance(node, ast.AsyncFunctionDef) or any(
            isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes
        )
        # One with no probe still counts as a caller, unless it calls nothing.
        matters = self.has_probes(node) or any(isinstance(n, ast.Call) for n in nodes)
        is_on_stack = matters and not suspends
        scope = _Scope(self.tracer.add_function(receiver), tuple(names), is_on_stack, receiver)
        head, body = _split_head(node.body)
        probed = [*self.statements(Moment.BODY, node, scope), *self.block(body, scope)]
        if is_on_stack:
            probed = self.guard(scope, probed, body)
        changed = copy.copy(node)
        changed.body = [*head, *probed]
        return changed

    def guard(self, scope: _Scope, probed: list[ast.stmt], plain: list[ast.stmt]) -> list[ast.stmt]:
        # Python refuses a `global` that follows a use of its name, as the second body's would.
        declarations = [n for n in own_nodes(plain) if isinstance(n, ast.Global | ast.Nonlocal)]
        if declarations:
            probed, plain = _undeclared(probed), _undeclared(plain)
        failure = [_added(ast.Expr(self.call("fail"))), _added(ast.Raise())]
        handler = _added(ast.ExceptHandler(None, None, failure))
        leave = _added(ast.Expr(self.call("leave")))
        attempt = _added(ast.Try(probed or [_added(ast.Pass())], [handler], [], [leave]))
        enter = self.call("enter", scope.function, _closure(scope))
        return [
            *(_added(copy.copy(n)) for n in declarations),
            _added(ast.If(enter, [attempt], plain)),
        ]

    def block(self, body: Sequence[ast.stmt], scope: _Scope) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in body:
            block += self.statements(Moment.BEFORE, statement, scope)
            block.append(self.statement(statement, scope))
            block += self.statements(Moment.AFTER, statement, scope)
        return block

    def statement(self, node: ast.stmt, scope: _Scope) -> ast.stmt:
        if isinstance(node, Definition):
            return self.definition(node, scope)
        if isinstance(node, ast.ClassDef):
            inner = _Scope(self.tracer.add_function(None), (), is_on_stack=False, is_class=True)
            head, body = _split_head(node.body)
            changed = copy.copy(node)
            changed.body = [*head, *self.block(body, inner)]
            return changed
        rebuilt: Any = self.children(node, scope)
        if entered := self.statements(Moment.BODY, node, scope):
            rebuilt.body = [*entered, *rebuilt.body]
        return rebuilt  # type: ignore[no-any-return]

    def children(self, node: Node, scope: _Scope) -> Node:
        changed = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(changed, field, self.block(value, scope))
            elif isinstance(value, list):
                setattr(changed, field, [self.part(item, scope) for item in value])
            else:
                setattr(changed, field, self.part(value, scope))
        return changed

    def part(self, node: Any, scope: _Scope) -> Any:
        if not isinstance(node, ast.expr):
            return (
                self.children(node, scope) if isinstance(node, ast.AST) and node._fields else node
            )
        if not self.has_probes(node):
            return node
        wrapped: ast.expr = self.children(node, scope)
        for probe in self.probes.get(Point.at(Moment.VALUE, node), ()):
            wrapped = self.hit(probe, scope, wrapped)
        return wrapped

    def has_probes(self, node: ast.stmt | ast.expr) -> bool:
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return not self.probed_lines.isdisjoint(lines)

    def statements(self, moment: Moment, node: ast.stmt, scope: _Scope) -> list[ast.stmt]:
        probes = self.probes.get(Point.at(moment, node), ())
        return [_added(ast.Expr(self.hit(probe, scope))) for probe in probes]

    def hit(self, probe: int, scope: _Scope, *value: ast.expr) -> ast.expr:
        if not scope.is_on_stack:
            return self.call("hit_alone", scope.function, _closure(scope), probe, *value)
        hit = _added(ast.Subscript(self.member("hits"), _added(ast.Constant(probe)), ast.Load()))
        return _added(ast.Call(hit, list(value) or [_added(ast.Constant(None))], []))

    def call(self, method: str, *arguments: int | ast.expr) -> ast.expr:
        nodes = [_added(ast.Constant(a)) if isinstance(a, int) else a for a in arguments]
        return _added(ast.Call(self.member(method), nodes, []))

    def member(self, name: str) -> ast.expr:
        return _added(
            ast.Attribute(_added(ast.Name(self.tracer.name, ast.Load())), name, ast.Load())
        )


def _added(node: Node) -> Node:
    for attribute in ("lineno", "col_offset", "end_lineno", "end_col_offset"):
        setattr(node, attribute, -1)
    return node


def _closure(scope: _Scope) -> ast.expr:
    """Never called: only its cells are wanted."""
    names: list[ast.expr] = [_added(ast.Name(name, ast.Load())) for name in scope.names]
    nothing = ast.arguments([], [], None, [], [], None, [])
    return _added(ast.Lambda(nothing, _added(ast.Tuple(names, ast.Load()))))


def _split_head(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """A docstring and `from __future__` imports must stay first."""
    first = body[0] if body else None
    length = int(isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant))
    while length < len(body) and getattr(body[length], "module", None) == "__future__":
        length += 1
    return body[:length], body[length:]


def _undeclared(body: list[ast.stmt]) -> list[ast.stmt]:
    holder = ast.Module(copy.deepcopy(body), [])
    for node in list(own_nodes([holder])):
        for _, block in () if isinstance(node, _SCOPES) else ast.iter_fields(node):
            if isinstance(block, list):
                is_declaration = (isinstance(item, ast.Global | ast.Nonlocal) for item in block)
                pairs = zip(block, is_declaration, strict=True)
                block[:] = [_added(ast.Pass()) if drop else item for item, drop in pairs]
    return holder.body


def _last_name(decorator: ast.expr) -> str:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return str(getattr(called, "attr", None) or getattr(called, "id", ""))
