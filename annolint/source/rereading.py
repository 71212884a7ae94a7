"""Another version of a document, read without parsing the definitions that the two share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import libcst as cst

from annolint.source.attachment import attach_notes
from annolint.source.document import Document
from annolint.source.reader import decode, read_document, split_lines
from annolint.source.scanner import LogicalLine, scan
from annolint.source.structure import build_structure

_OPENERS = ("@", "class ", "def ", "async def ")


def reread(document: Document, data: bytes, placement: str) -> Document:
    """What `read_document` gives for `data`, at a cost that follows the size of the edit."""
    original, encoding = decode(data)
    lines = split_lines(original)
    logical_lines, comments = scan(_joined(lines))
    known = {
        _joined(document.lines[header.first_line - 1 : header.last_line]): header.syntax.node
        for header in document.module.statements
        if header.opens and header.parent is None
    }
    body: list[cst.SimpleStatementLine | cst.BaseCompoundStatement] = []
    try:
        for block in _top_level_blocks(lines, logical_lines):
            node = known.get(block)
            if isinstance(node, cst.BaseCompoundStatement):
                body.append(node)
            else:
                body += cst.parse_module(block).body
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, ValueError):
        return read_document(data, document.path, placement)  # It names the fault.
    module, statements = build_structure(cst.Module(body), logical_lines)
    notes, tagged_side, plain_side = attach_notes(module, statements, comments, placement)
    return replace(
        document, data=data, encoding=encoding, lines=lines, module=module,
        statements=tuple(statements), comments=tuple(comments), notes=tuple(notes),
        placement=tagged_side, plain_placement=plain_side,
    )  # fmt: skip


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
