"""A document's statements as Python's own nodes, which is how a run's probes are addressed."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from annolint.errors import UnreadableSource
from annolint.language import Text
from annolint.runtime.instrument import Definition, own_nodes, parameters_of
from annolint.source.document import Document, Statement
from annolint.source.equality import python_tree

Loop = ast.For | ast.AsyncFor | ast.While

_CLAUSES = {"else", "except", "finally", "case"}
# What runs later, elsewhere or many times has no one value that a probe could take.
_OPAQUE = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp, ast.JoinedStr)
_VALUES = (
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    ast.Call,
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.IfExp,
)
_METADATA = {"shape", "size", "dtype", "device", "ndim", "dim", "numel"}
_PRODUCTS = {"matmul", "mm", "bmm", "einsum", "linear"}
_TOO_NEW = Text(
    "the Python that runs annolint cannot parse this: {detail}",
    "运行 annolint 的 Python 无法解析这段代码：{detail}",
)


class Tree:
    def __init__(self, document: Document) -> None:
        try:
            self.module = python_tree("".join(document.lines))
        except (SyntaxError, RecursionError, MemoryError) as error:
            line = getattr(error, "lineno", None) or 1
            raise UnreadableSource(_TOO_NEW.format(detail=error), line) from None
        nodes = [node for node in ast.walk(self.module) if isinstance(node, ast.stmt)]
        nodes.sort(key=lambda node: (node.lineno, node.col_offset))
        statements = [s for s in document.statements if s.kind not in _CLAUSES]
        self._nodes = dict(zip(statements, nodes, strict=True))

    def node(self, statement: Statement | None) -> ast.stmt | None:
        """None for a clause such as `else`."""
        return self._nodes.get(statement) if statement else None

    def loop_around(self, statement: Statement | None) -> ast.stmt | None:
        while statement and not statement.opens:
            if isinstance(node := self.node(statement), Loop):
                return node
            statement = statement.parent
        return None


def reference_to(node: ast.AST | None) -> str | None:
    """`x`, `self.weight` or `out[0]`: what can be read again with no side effect."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and node.attr not in ("T", "mT", "H", "mH", "real", "imag"):
        owner = reference_to(node.value)
        return owner and f"{owner}.{node.attr}"
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        owner = reference_to(node.value)
        is_key = type(node.slice.value) in (int, str)
        return f"{owner}[{node.slice.value!r}]" if owner and is_key else None
    return None


def value_of(node: ast.stmt) -> ast.expr | None:
    value = getattr(node, "value", None)
    if isinstance(value, ast.Yield | ast.Await) and isinstance(node, ast.Expr):
        value = value.value
    return value if isinstance(value, ast.expr) else None


def targets_of(node: ast.stmt) -> list[ast.expr]:
    """The first target, unpacked."""
    if isinstance(node, ast.With | ast.AsyncWith):
        return [item.optional_vars for item in node.items if item.optional_vars]
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    if isinstance(target, ast.Tuple | ast.List):
        return [part.value if isinstance(part, ast.Starred) else part for part in target.elts]
    return [target] if target else []


def values_in(root: ast.AST) -> Iterator[ast.expr]:
    """The expressions that may be tensors, outermost first; `self.proj` in a call is none."""
    pending = [root]
    for node in pending:
        if isinstance(node, _OPAQUE) or getattr(node, "attr", None) in _METADATA:
            continue
        if isinstance(node, ast.Call):
            method = node.func if isinstance(node.func, ast.Attribute) else None
            if method and method.attr in _METADATA:
                continue
            pending += [*([method.value] if method else []), *node.args, *node.keywords]
        elif not (isinstance(node, ast.Attribute) and reference_to(node)):
            pending += (c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.stmt))
        is_read = not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, _VALUES) and is_read and getattr(node, "id", "") not in _NO_TENSORS:
            yield node


_NO_TENSORS = {"self", "torch", "F", "nn", "np", "math"}


def variables_in(root: ast.AST) -> list[str]:
    references = [reference_to(node) for node in values_in(root)]
    if isinstance(root, ast.AugAssign):
        references.insert(0, reference_to(root.target))
    return list(dict.fromkeys(filter(None, references)))


def operands_of(value: ast.expr, count: int, sign: str) -> list[list[ast.expr]]:
    """The operands of the operations that a comment's `@`, `x`, `*` or `+` can stand for."""
    products: list[list[ast.expr]] = []
    others: list[list[ast.expr]] = []
    for node in values_in(value):
        operands = _operands(node)
        while len(operands) < count and operands and isinstance(operands[0], ast.BinOp):
            operands = [*_operands(operands[0]), *operands[1:]]
        operator = getattr(node, "op", None)
        is_scaling = isinstance(operator, ast.Div | ast.FloorDiv | ast.Pow) and "/" not in sign
        if len(operands) == count and not (is_scaling or any(map(_is_scalar, operands))):
            is_product = isinstance(operator, ast.MatMult) or called(node) in _PRODUCTS
            (products if is_product else others).append(operands)
    if "+" in sign or "-" in sign:
        return others[:1]
    return products[:1] if "@" in sign and products else [*products[:1], *others[:1]]


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if not isinstance(node, ast.Call):
        return []
    arguments = [
        a for a in node.args if not isinstance(a, ast.Constant | ast.UnaryOp | ast.Starred)
    ]
    if arguments and isinstance(arguments[0], ast.Tuple | ast.List):
        return [part for part in arguments[0].elts if not isinstance(part, ast.Starred)]
    receiver = receiver_of(node)
    return [receiver, *arguments] if receiver else arguments


def _is_scalar(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_scalar(node.operand)
    if isinstance(node, ast.BinOp):
        return _is_scalar(node.left) and _is_scalar(node.right)
    return isinstance(node, ast.Constant) or ast.unparse(node).startswith("math.")


def receiver_of(node: ast.expr) -> ast.expr | None:
    """The `x` of `x.view(…)` and of `x[…]`."""
    if isinstance(node, ast.Subscript):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        receiver = node.func.value
        name = reference_to(receiver) or ""
        return None if name in _NO_TENSORS or name.startswith(("torch.", "nn.")) else receiver
    return None


def direct_inputs(value: ast.expr) -> list[ast.expr]:
    """What the outermost operation starts from: its operands, or the head of a method chain."""
    head = value
    while receiver := receiver_of(head):
        head = receiver
    operands = [node for node in _operands(head) if node is not receiver_of(value)]
    return operands if head is value else [head, *operands]


def calls_other_code(value: ast.expr) -> bool:
    """Whether steps may be hidden in a layer or function, out of a probe's sight."""
    names = (ast.unparse(node.func) for node in values_in(value) if isinstance(node, ast.Call))
    return any(name.isidentifier() or name.startswith("self.") for name in names)


def fills_slice(node: ast.stmt) -> bool:
    """`x[:, 0] = 1`, where the slice's own shape cannot be seen."""
    value = value_of(node)
    if value is None or not any(isinstance(target, ast.Subscript) for target in targets_of(node)):
        return False
    return _is_scalar(value) or ast.unparse(value).lstrip("-").startswith(("float(", "torch.inf"))


def appends(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and called(node.value) == "append"


def called(node: ast.expr) -> str | None:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", None)


def returns_of(node: Definition) -> list[ast.Return]:
    return [n for n in own_nodes(node.body) if isinstance(n, ast.Return) and n.value]


def inputs_of(node: Definition) -> list[ast.arg]:
    return [p for p in parameters_of(node) if p.arg not in ("self", "cls", "ctx")]
