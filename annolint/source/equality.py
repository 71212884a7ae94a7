"""The proof that an edit changed comments only."""

from __future__ import annotations

import ast
import warnings
from typing import Any

from annolint.source.document import Document


def python_tree(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Invalid escapes in the user's strings are not our news.
        return ast.parse(text)


def same_code(old: Document, new: Document) -> bool:
    if _code_lines(old) != _code_lines(new):
        return False
    try:
        before = _flattened(old)
    except (SyntaxError, RecursionError, MemoryError):
        return True  # Newer or deeper than this Python reads, so the equal lines must do.
    try:
        return before == _flattened(new)
    except SyntaxError:
        return False


def _flattened(document: Document) -> list[object]:
    """The AST without positions, breadth first: quicker to make than `ast.dump`."""
    items: list[Any] = [python_tree("".join(document.lines))]
    for index, item in enumerate(items):
        if isinstance(item, ast.AST):
            items[index] = type(item)
            items += [getattr(item, name, None) for name in item._fields]
        elif type(item) is list:
            items[index] = len(item)
            items += item
    return items


def _code_lines(document: Document) -> list[str]:
    cuts = {comment.line: comment.offset for comment in document.comments}
    lines = (line[: cuts.get(number)].rstrip() for number, line in enumerate(document.lines, 1))
    return [line for line in lines if line]
