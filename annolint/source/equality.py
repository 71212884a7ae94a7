"""The proof that an edit changed comments only, and the lines that it left alone."""

from __future__ import annotations

import ast
import warnings
from difflib import Match, SequenceMatcher
from itertools import pairwise
from typing import Any

from annolint.source.document import Document


def python_tree(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Invalid escapes in the user's strings are not our news.
        return ast.parse(text)


def same_code(old: Document, new: Document) -> bool:
    if list(_code_lines(old).values()) != list(_code_lines(new).values()):
        return False
    try:
        before = _flattened(old)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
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


def matcher(old: Document, new: Document) -> SequenceMatcher[str]:
    """Pairs the lines of the same code. difflib's own search is quadratic in scattered changes."""
    blocks: list[Match] = []
    code = zip(_code_lines(old), _code_lines(new), strict=True)
    cuts = [(0, 0), *code, (len(old.lines), len(new.lines))]
    for (a, b), (a_end, b_end) in pairwise(cuts):
        piece = SequenceMatcher(None, old.lines[a:a_end], new.lines[b:b_end])
        for i, j, size in piece.get_matching_blocks()[:-1]:
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (a + i, b + j):
                blocks[-1] = last._replace(size=last.size + size)
            else:
                blocks.append(Match(a + i, b + j, size))

    class Paired(SequenceMatcher):  # type: ignore[type-arg]
        def get_matching_blocks(self) -> list[Match]:
            return [*blocks, Match(*cuts[-1], 0)]

    return Paired()


def _code_lines(document: Document) -> dict[int, str]:
    """By their index in `lines`."""
    cuts = {comment.line: comment.offset for comment in document.comments}
    lines = (line[: cuts.get(number)].rstrip() for number, line in enumerate(document.lines, 1))
    return {index: line for index, line in enumerate(lines) if line}
