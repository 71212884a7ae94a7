"""Which comments move beside the code, and to which line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from annolint.notes.writing import is_code
from annolint.site.formulas import FORMULA
from annolint.source.document import Document, Note, Side

Block = tuple[Note, ...]
"""A tagged note, or consecutive lines of plain comment."""

# A line of a table, a matrix or a drawing: aligned columns, a row of numbers, or strokes.
_DRAWN = re.compile(r"[^\s.:] {3,}\S|^\[[\[\d\s.,-]+\]|[─-╿]{2}|^[-+|=*#~_/\\^<> ]{4,}$")


class Margin(NamedTuple):
    """The notes beside lines `first` to `last`."""

    first: int
    last: int
    blocks: list[Block]


class Layout(NamedTuple):
    margins: dict[int, Margin]
    """By first line."""
    cuts: dict[int, int]
    """By line, where the comment that moved to the margin starts."""
    vacated: set[int]
    """Lines that held nothing else."""


def lay_out(document: Document) -> Layout:
    layout = Layout({}, {}, set())
    own_lines = {comment.line for comment in document.comments if comment.own_line}
    for block in filter(_belongs_in_margin, _blocks(document)):
        first, last = _lines_beside(block, own_lines)
        layout.margins.setdefault(first, Margin(first, last, [])).blocks.append(block)
        for note in block:
            for comment, start, text in zip(
                note.comments, note.starts, note.text.split("\n"), strict=True
            ):
                if comment.text[start + len(text) :].strip():
                    continue  # A directive follows, and stays in the code.
                layout.cuts[comment.line] = comment.offset
                if comment.own_line:
                    layout.vacated.add(comment.line)
    return layout


def _blocks(document: Document) -> Iterator[Block]:
    block: list[Note] = []
    for note in document.notes:
        if block and not _continues(block[-1], note):
            yield tuple(block)
            block = []
        block.append(note)
    if block:
        yield tuple(block)


def _continues(previous: Note, note: Note) -> bool:
    return (
        not (previous.tag or note.tag)
        and previous.comments[0].own_line
        and note.comments[0].own_line
        and note.line == previous.line + 1
        and note.statement is previous.statement
    )


def _belongs_in_margin(block: Block) -> bool:
    """Licence headers, rulers, drawings and switched-off code read better where they stand."""
    if block[0].tag or any(note.claims for note in block):
        return True
    statement = block[0].statement
    return (
        statement is not None
        and (statement.kind not in ("import", "docstring") or block[0].side is Side.TRAILING)
        and any(char.isalnum() for note in block for char in note.text)
        and not any(is_code(note.text) for note in block)
        and not _is_drawing(block)
    )


def _is_drawing(block: Block) -> bool:
    """The source of a formula is often aligned too, but is there to be drawn."""
    lines = [note.text for note in block]
    return (
        len(lines) > 1 and any(map(_DRAWN.search, lines)) and not FORMULA.search("\n".join(lines))
    )


def _lines_beside(block: Block, own_lines: set[int]) -> tuple[int, int]:
    note, statement = block[0], block[0].statement
    if statement is None:
        return note.line, block[-1].end_line
    if note.side is not Side.INSIDE:
        is_split = note.side is Side.TRAILING and any(
            other.side is Side.INSIDE for other in statement.notes
        )
        return (note.line if is_split else statement.first_line), statement.end_line
    line = note.line
    while line in own_lines:
        line += 1
    return line, line
