"""A file's code as HTML, line by line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from annolint.linking import Namespace
from annolint.site.links import pending_link
from annolint.site.page import escape
from annolint.source.document import Document, Scope

_STYLES = (
    (Comment, "c"), (String, "s"), (Number, "m"), (Keyword, "k"), (Operator.Word, "k"),
    (Name.Builtin.Pseudo, "b"), (Name.Function, "d"), (Name.Class, "d"), (Name.Decorator, "f"),
    (Name, "name"),
)  # fmt: skip
_CALL = re.compile(r"\(")
_KEYWORD_ARGUMENT = re.compile(r"=(?!=)")


@cache
def _style(token: Any) -> str:
    return next((style for kind, style in _STYLES if token in kind), "")


def highlight(document: Document, namespace: Namespace, cuts: dict[int, int]) -> list[str]:
    """`cuts` gives, by line, the offset of a comment that is shown elsewhere."""
    lines = [document.line_text(number) for number in range(1, len(document.lines) + 1)]
    for number, offset in cuts.items():
        lines[number - 1] = lines[number - 1][:offset].rstrip()
    text = "\n".join(lines) + "\n"
    scopes = {
        line: statement.scope
        for statement in document.statements
        for line in range(statement.first_line, statement.end_line + 1)
    }
    rendered: list[list[str]] = [[]]
    path = ""
    for start, style, value in _tokens(text):
        if style in ("name", "b"):
            path = f"{path}.{value}" if text[start - 1 : start] == "." else value
        if style == "name":
            end = start + len(value)
            kind = ' class="f"' if _CALL.match(text, end) else ""
            html = f"<var{kind}>{escape(value)}</var>"
            if not _KEYWORD_ARGUMENT.match(text, end):
                html = _linked(path, html, scopes.get(len(rendered), document.module), namespace)
            rendered[-1].append(html)
            continue
        if style != "b" and value != ".":
            path = ""
        for index, piece in enumerate(value.split("\n")):
            if index:
                rendered.append([])
            html = escape(piece)
            rendered[-1].append(f'<span class="{style}">{html}</span>' if style and html else html)
    return ["".join(pieces) for pieces in rendered[:-1]]


def _tokens(text: str) -> Iterator[tuple[int, str, str]]:
    for start, token, value in PythonLexer().get_tokens_unprocessed(text):
        yield start, _style(token), value


def _linked(path: str, html: str, scope: Scope, namespace: Namespace) -> str:
    root, _, rest = path.partition(".")
    if root == "self" and (owner := scope.enclosing_class):
        return html if "." in rest else pending_link(f"{owner.qualified_name}.{rest}", html)
    is_known = root in namespace.defined or root in namespace.imports or (root and namespace.stars)
    if not is_known or (scope.kind == "def" and _is_local(root, scope, namespace)):
        return html
    return pending_link(path, html)


def _is_local(name: str, scope: Scope, namespace: Namespace) -> bool:
    is_imported_here = name in namespace.imports and any(
        statement.kind == "import" for statement in scope.statements
    )
    return name in scope.bound_names and not is_imported_here
