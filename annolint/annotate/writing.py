"""Puts drafts into a file, and reads the result back before it trusts it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from annolint.annotate.axes import Symbol
from annolint.annotate.drafts import Draft
from annolint.annotate.legend import TITLE, entry
from annolint.edits import Edit, apply_edits, insert_lines
from annolint.errors import AnnolintError
from annolint.notes.expressions import parse_expression
from annolint.notes.tags import Layer, is_directive
from annolint.placement import NoteWriter
from annolint.runtime.flow.terms import Origin
from annolint.source.document import Document, Note, Side, Statement

TAG = f"# {Layer.DATAFLOW.tag} "
FORMATTER_WIDTH = 88
"""Past it, a trailing comment makes ruff and black wrap the statement."""
LEGEND_WIDTH = 90
MAX_ROUNDS = 6
_LEGEND_ORDER = (Origin.INPUT, Origin.GROWN, Origin.DATA, Origin.SETTING)


class Written(NamedTuple):
    document: Document
    drafts: list[Draft]
    """Those that found a place."""


def write_notes(
    document: Document, drafts: Sequence[Draft], symbols: Sequence[Symbol], setting: str
) -> Written:
    """A note that is misread, or that disturbs another comment, tries its next place."""
    writer = NoteWriter(document)
    places = {draft.statement: list(_places(draft, document, writer)) for draft in drafts}
    for _ in range(MAX_ROUNDS):
        placed = [draft for draft in drafts if places[draft.statement]]
        if not placed:
            return Written(document, [])
        used = _used(symbols, placed)
        edits = [
            *_legend(document, used, placed[0].statement),
            *(places[d.statement][0] for d in placed),
        ]
        edited = apply_edits(document, edits, setting)
        failed = set(_failures(document, edited, placed))
        if not failed:
            if edited.placement == document.placement and all(
                s.name in edited.legend for s in used
            ):
                return Written(edited, placed)
            break
        if failed.isdisjoint(draft.statement for draft in placed):
            break
        for draft in placed:
            del places[draft.statement][: draft.statement in failed]
    raise AnnolintError(
        f"{document.path}: not changed, because new notes would disturb its comments"
    )


def _places(draft: Draft, document: Document, writer: NoteWriter) -> Iterator[Edit]:
    statement = draft.statement
    comments = [TAG + text for text in draft.texts()]
    line = TAG + "；".join(draft.texts())
    trailing = writer.trailing(statement, line)
    # The tag's Han characters are two columns wide.
    width = len(document.line_text(statement.end_line)) + len(line) + len(Layer.DATAFLOW.tag) + 2
    if not statement.line_mates:
        is_above = document.placement == "above"
        yield (writer.above if is_above else writer.below)(statement, comments)
        if is_above and draft.is_single and (trailing is None or width > FORMATTER_WIDTH):
            # With no name, it cannot be taken for a note on the function's parameter.
            yield writer.above(statement, [TAG + text for text in draft.texts(is_named=False)])
    if trailing:
        yield trailing


def _used(symbols: Sequence[Symbol], drafts: Sequence[Draft]) -> list[Symbol]:
    dims = {dim for draft in drafts for one in draft.descriptions for dim in one.dims}
    names = {name for e in map(parse_expression, dims) if e for name in e.names}
    used = (symbol for symbol in symbols if symbol.name in names)
    return sorted(
        used,
        key=lambda symbol: (_LEGEND_ORDER.index(symbol.role[0]), len(symbol.role), symbol.role),
    )


def _legend(document: Document, symbols: Sequence[Symbol], first: Statement) -> Iterator[Edit]:
    """Above the file's first class or function, and above the comments that go with that."""
    if not symbols:
        return
    lines = [TAG + TITLE]
    for symbol in symbols:
        text = entry(symbol) + "，" * (symbol is not symbols[-1])
        if len(lines[-1] + text) > LEGEND_WIDTH and not lines[-1].endswith(TITLE):
            lines.append("# ")
        lines[-1] += text
    while first.parent:
        first = first.parent
    anchor = next(s for s in document.statements if s is first or (s.opens and s.parent is None))
    line = anchor.first_line
    above = {comment.line: comment for comment in document.comments if comment.own_line}
    owned = {
        c.line
        for n in document.notes
        if n.statement not in (None, anchor) and n.side is Side.BELOW
        for c in n.comments
    }
    while (comment := above.get(line - 1)) and not comment.offset and comment.line not in owned:
        if comment.line <= 2 and is_directive(comment.text):
            break
        line -= 1
    gap = [""] * (2 if anchor.opens else 1)
    yield insert_lines(line, [*[""] * bool(document.line_text(line - 1).strip()), *lines, *gap])


def _failures(old: Document, new: Document, drafts: Sequence[Draft]) -> Iterator[Statement | None]:
    """The statements whose new note has to go elsewhere."""
    origin = dict(zip(new.statements, old.statements, strict=True))
    twin = dict(zip(old.statements, new.statements, strict=True))
    for draft in drafts:
        notes = (
            n for n in twin[draft.statement].notes if n.layer is Layer.DATAFLOW and not n.detachment
        )
        read = [
            (claim.shape and claim.shape.dims, claim.dtype) for n in notes for claim in n.claims
        ]
        if read != [
            (one.dims, one.dtype and one.dtype.removeprefix("torch.")) for one in draft.descriptions
        ]:
            yield draft.statement

    def identity(note: Note, statement: Statement | None) -> tuple[object, ...]:
        return note.text, statement, note.detachment if note.tag else None

    kept = {identity(note, note.statement and origin[note.statement]) for note in new.notes}
    drafted = {draft.statement for draft in drafts}
    for note in old.notes:
        if identity(note, note.statement) not in kept:
            near = (note.statement, note.before, note.after)
            yield next((statement for statement in near if statement in drafted), None)
