"""The tensors of one statement that a comment can be about: its result, inputs and parts."""

from __future__ import annotations

import ast

from annolint.runtime.checks import Subject
from annolint.runtime.instrument import Definition
from annolint.runtime.plan import Moment, Point
from annolint.verify import tree

Reading = tuple[Subject, ...]
"""One thing that the author may have meant. It has several subjects only for several returns."""

Element = tuple[int, int] | None

MAX_CANDIDATES = 12
_STORING_CALLS = {"append": 0, "register_buffer": 1, "register_parameter": 1}
_PRINTING_CALLS = {"print", "debug", "info"}
_LEAVING = (ast.Return, ast.Raise, ast.Break, ast.Continue)


def variable(moment: Moment, node: ast.stmt, *names: str, element: Element = None) -> Reading:
    if moment is Moment.AFTER and isinstance(node, _LEAVING):
        moment = Moment.BEFORE
    return (Subject(Point.at(moment, node), names, element=element),)


def value(node: ast.expr, rebinds: str | None = None, element: Element = None) -> Reading:
    return (Subject(Point.at(Moment.VALUE, node), (), rebinds, element),)


def operand(statement: ast.stmt, node: ast.expr) -> Reading:
    """A variable is read before the statement, which may yet fail because of it."""
    name = tree.reference_to(node) if isinstance(node, ast.Name) else None
    return variable(Moment.BEFORE, statement, name) if name else value(node)


def results(node: ast.stmt | None, element: Element = None) -> list[Reading]:
    if node is None or isinstance(node, ast.ClassDef):
        return []
    if isinstance(node, Definition):
        returned = (results(statement, element)[0] for statement in tree.returns_of(node))
        subjects = tuple(subject for reading in returned for subject in reading)
        return [subjects] if subjects else []
    targets, computed = tree.targets_of(node), tree.value_of(node)
    if hasattr(node, "body"):
        names = _names(targets, element)
        return [variable(Moment.BODY, node, *names, element=element)] if names else []
    if shown := _shown(node):
        if names := [name for part in shown if (name := tree.reference_to(part))]:
            return [variable(Moment.BEFORE, node, *names, element=element)]
        return [value(shown[0])]
    if computed is None:
        return []
    if targets:
        return _assigned(node, targets, computed, element)
    if isinstance(node, ast.Return):
        parts = computed.elts if isinstance(computed, ast.Tuple) else [computed]
        if all(isinstance(part, ast.Name) for part in parts):
            return [variable(Moment.BEFORE, node, *_names(parts, element), element=element)]
    return [value(_stored(computed) or computed, element=element)]


def _assigned(
    node: ast.stmt, targets: list[ast.expr], computed: ast.expr, element: Element
) -> list[Reading]:
    first = targets[0]
    is_unpacked = isinstance(node, ast.Assign) and node.targets[0] is not first
    if name := measured(computed):
        return [variable(Moment.BEFORE, node, name)]
    if isinstance(first, ast.Subscript) and not is_unpacked:
        whole = tree.reference_to(first.value)
        return [
            value(computed, element=element),
            *([variable(Moment.AFTER, node, whole)] if whole else []),
        ]
    if isinstance(first, ast.Name) and not is_unpacked and not isinstance(node, ast.AugAssign):
        return [value(computed, first.id, element)]
    if names := _names(targets, element):
        return [variable(Moment.AFTER, node, *names, element=element)]
    return [value(computed, element=element)]


def _names(targets: list[ast.expr], element: Element) -> list[str]:
    names = [name for target in targets if (name := tree.reference_to(target))]
    return names if element and element[1] == len(names) else [n for n in names if n != "_"]


def measured(computed: ast.expr) -> str | None:
    """The `x` of `B, T = x.shape`."""
    return tree.reference_to(_owner_of_shape(computed))


def _owner_of_shape(node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Call) and not (node.args or node.keywords):
        node = node.func
    is_shape = isinstance(node, ast.Attribute) and node.attr in ("shape", "size")
    return node.value if isinstance(node, ast.Attribute) and is_shape else None


def _shown(node: ast.stmt) -> list[ast.expr]:
    """The `x` of `print(x.shape)`, `print(f"{x.shape}")` and `assert x.shape == …`."""
    parts: list[ast.expr] = []
    if isinstance(node, ast.Assert) and isinstance(node.test, ast.Compare):
        parts = [node.test.left]
    elif isinstance(node, ast.Expr):
        is_print = isinstance(node.value, ast.Call) and tree.called(node.value) in _PRINTING_CALLS
        for part in getattr(node.value, "args", []) if is_print else [node.value]:
            if isinstance(part, ast.JoinedStr):
                fields = (f.value for f in part.values if isinstance(f, ast.FormattedValue))
                # Before Python 3.12 a field has no position that a probe could be put at.
                parts += filter(measured, fields)
            else:
                parts.append(part)
    return list(filter(None, map(_owner_of_shape, parts)))


def _stored(computed: ast.expr) -> ast.expr | None:
    """The `x` of `outputs.append(x)`."""
    if isinstance(computed, ast.Call) and isinstance(computed.func, ast.Attribute):
        index = _STORING_CALLS.get(computed.func.attr, len(computed.args))
        stored = computed.args[index] if index < len(computed.args) else None
        return None if isinstance(stored, ast.Starred) else stored
    return None


def inputs(node: ast.stmt) -> list[Reading]:
    if isinstance(node, Definition):
        return [variable(Moment.BODY, node, parameter.arg) for parameter in tree.inputs_of(node)]
    computed = tree.value_of(node)
    if computed is None:
        return []
    names = tree.variables_in(node)[:MAX_CANDIDATES]
    parts = tree.direct_inputs(_stored(computed) or computed)
    unnamed = [part for part in parts if not tree.reference_to(part)][:MAX_CANDIDATES]
    return [*(variable(Moment.BEFORE, node, name) for name in names), *map(value, unnamed)]


def inner_values(node: ast.stmt, root: ast.expr | None = None) -> list[Reading]:
    """What is read or computed on the way to `root`, by default the statement's value."""
    root = root or tree.value_of(node)
    parts = [part for part in tree.values_in(root) if part is not root] if root else []
    return list(dict.fromkeys(operand(node, part) for part in parts[:MAX_CANDIDATES]))


def views_of(node: ast.stmt, name: str) -> list[Reading]:
    """What the statement makes of a variable on the way: the `x.view(…)` of `loss(x.view(…))`."""
    root = tree.value_of(node)
    parts = [part for part in tree.values_in(root) if part is not root] if root else []
    return [value(part) for part in parts if tree.reference_to(tree.receiver_of(part)) == name]


def on_line(node: ast.stmt, line: int, starts_there: bool) -> ast.expr | None:
    """The largest value that ends on a line of a long statement, or the one that starts there."""
    root = tree.value_of(node)
    parts = list(tree.values_in(root)) if root else []
    if starts_there:
        starting = [part for part in parts if part.lineno == line]
        if starting:
            return min(starting, key=lambda part: part.col_offset)
    ending = [part for part in parts if part.end_lineno == line]
    return max(ending, key=lambda part: part.end_col_offset or 0, default=None)
