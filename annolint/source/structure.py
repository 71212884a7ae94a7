"""Statements and scopes, from one walk that never enters an expression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from annolint.source.document import Scope, Statement
from annolint.source.scanner import LogicalLine
from annolint.source.syntax import Tree

_KINDS: dict[type, str] = {
    cst.Assign: "assign",
    cst.AnnAssign: "assign",
    cst.AugAssign: "assign",
    cst.Return: "return",
    cst.Expr: "expr",
    cst.Import: "import",
    cst.ImportFrom: "import",
    cst.Pass: "pass",
    cst.FunctionDef: "def",
    cst.ClassDef: "class",
    cst.If: "if",
    cst.Else: "else",
    cst.For: "for",
    cst.While: "while",
    cst.With: "with",
    cst.Try: "try",
    cst.TryStar: "try",
    cst.ExceptHandler: "except",
    cst.ExceptStarHandler: "except",
    cst.Finally: "finally",
    cst.Match: "match",
    cst.MatchCase: "case",
}
_EXPRESSION_KINDS: dict[type, str] = {
    cst.SimpleString: "docstring",
    cst.ConcatenatedString: "docstring",
    cst.Ellipsis: "pass",
}


def build_structure(
    tree: Tree, logical_lines: Sequence[LogicalLine]
) -> tuple[Scope, list[Statement]]:
    """The module's scope and every statement in source order."""
    builder = _Builder(tree, logical_lines)
    scope = Scope("module", "")
    builder.block(tree.module.body, scope, None)
    return scope, builder.statements


def _clauses(node: Any) -> Iterator[Any]:
    """A compound statement's clauses as siblings, so that a long `elif` chain needs no depth."""
    final = getattr(node, "finalbody", None)
    while node is not None:
        yield node
        yield from getattr(node, "handlers", ())
        node = getattr(node, "orelse", None)
    if final is not None:
        yield final


class _Builder:
    def __init__(self, tree: Tree, logical_lines: Sequence[LogicalLine]) -> None:
        self.tree = tree
        self.lines = iter(logical_lines)
        self.statements: list[Statement] = []

    def block(self, nodes: Sequence[cst.CSTNode], scope: Scope, parent: Statement | None) -> None:
        for node in nodes:
            if type(node) is cst.SimpleStatementLine:
                self._simple(node.body, next(self.lines), scope, parent, 0)
                continue
            for clause in _clauses(node):
                kind = _KINDS[type(clause)]
                kind = "elif" if kind == "if" and clause is not node else kind
                self._compound(clause, kind, scope, parent)

    def _add(
        self, node: cst.CSTNode, kind: str, at: LogicalLine, scope: Scope, parent: Statement | None
    ) -> Statement:
        statement = Statement(kind, at.line, *at, scope, parent, self.tree.syntax(node))
        self.statements.append(statement)
        scope.statements.append(statement)
        if parent:
            parent.body.append(statement)
        return statement

    def _simple(
        self,
        nodes: Sequence[cst.CSTNode],
        at: LogicalLine,
        scope: Scope,
        parent: Statement | None,
        first_order: int,
    ) -> None:
        for order, node in enumerate(nodes, first_order):
            kind = _KINDS.get(type(node), "other")
            if type(node) is cst.Expr:
                kind = _EXPRESSION_KINDS.get(type(node.value), kind)
            self._add(node, kind, at, scope, parent).order_on_line = order
        if (count := first_order + len(nodes)) > 1:
            mates = self.statements[-count:]
            for mate in mates:
                mate.line_mates = mates

    def _compound(self, node: Any, kind: str, scope: Scope, parent: Statement | None) -> None:
        decorators = [next(self.lines) for _ in getattr(node, "decorators", ())]
        at = next(self.lines)
        header = self._add(node, kind, at, scope, parent)
        if decorators:
            header.first_line = decorators[0].line
        if kind in ("def", "class"):
            header.opens = Scope(
                "def" if kind == "def" else "class", node.name.value, scope, header
            )
            scope.children.append(header.opens)
            scope = header.opens
        if kind == "match":
            self.block(node.cases, scope, header)
        elif type(node.body) is cst.SimpleStatementSuite:
            self._simple(node.body.body, at, scope, header, 1)
        else:
            self.block(node.body.body, scope, header)
