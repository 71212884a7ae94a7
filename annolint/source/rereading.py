"""Another version of a document, read without parsing the definitions that the two share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import libcst as cst

from annolint.source.document import Document
from annolint.source.reader import read_document, split_lines
from annolint.source.scanner import LogicalLine
from annolint.source.syntax import Tree

_OPENERS = ("@", "class ", "def ", "async def ")


class CodeChanged(Exception):
    """An edit that was meant for comments has reached the code."""


def reread(document: Document, data: bytes, placement: str) -> Document:
    """What `read_document` gives for `data`, at a cost that follows the size of the edit."""
    return read_document(data, document.path, placement, partial(_parse_beside, document))


def with_same_tree(document: Document, data: bytes, placement: str) -> Document:
    """Reads without parsing, so the caller must make sure that `data` holds the same code."""

    def same_tree(text: str, logical_lines: Sequence[LogicalLine]) -> Tree:
        if len(logical_lines) != document.tree.logical_lines:
            raise CodeChanged
        return document.tree

    return read_document(data, document.path, placement, same_tree)


def placed(document: Document, placement: str) -> Document:
    """The same file, read under another `placement` setting."""
    if placement == document.placement:
        return document
    if placement not in document.readings:
        document.readings[placement] = with_same_tree(document, document.data, placement)
    return document.readings[placement]


def _parse_beside(document: Document, text: str, logical_lines: Sequence[LogicalLine]) -> Tree:
    known = {
        _joined(document.lines[header.first_line - 1 : header.last_line]): header.syntax.node
        for header in document.module.statements
        if header.opens and header.parent is None
    }
    body: list[cst.SimpleStatementLine | cst.BaseCompoundStatement] = []
    for block in _top_level_blocks(split_lines(text), logical_lines):
        node = known.get(block)
        if isinstance(node, cst.BaseCompoundStatement):
            body.append(node)
        else:
            body += cst.parse_module(block).body
    return Tree(cst.Module(body), len(logical_lines))


def _joined(lines: Sequence[str]) -> str:
    return "".join(line.rstrip("\r\n") + "\n" for line in lines)


def _top_level_blocks(lines: Sequence[str], logical_lines: Sequence[LogicalLine]) -> Iterator[str]:
    """Each top-level definition with its decorators, and the runs of code between them."""
    start = end = 0
    head = ""
    for logical in logical_lines:
        if not logical.indent:
            previous, head = head, lines[logical.line - 1]
            is_border = previous.startswith(_OPENERS) or head.startswith(_OPENERS)
            if is_border and not previous.startswith("@"):
                yield _joined(lines[start:end])
                start = logical.line - 1
        end = logical.end_line
    yield _joined(lines[start:end])
