"""Putting notes above or below their statements: `--move-notes`, and where a new note goes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from annolint.edits import Edit, apply_edits, delete_lines, insert_lines
from annolint.notes.tags import is_directive, read_placement
from annolint.source.attachment import always_describes_opener
from annolint.source.document import Comment, Document, Note, Placement, Range, Side, Statement
from annolint.source.rereading import placed


class NoteWriter:
    """Makes the edits that put comment lines on a statement, so that they attach to it."""

    def __init__(self, document: Document, leaving: Sequence[Note] = ()) -> None:
        self._document = document
        gone = {comment for note in leaving for comment in note.comments}
        self._own_lines = {c.line: c for c in document.comments if c.own_line and c not in gone}
        self._gone_lines = {comment.line for comment in gone}
        self._tagged_lines = {c.line for note in document.notes if note.tag for c in note.comments}
        self._commented = {comment.line for comment in document.comments}

    def above(self, statement: Statement, comments: Sequence[str]) -> Edit:
        line = statement.first_line
        # A directive such as `disable-next` or `fmt: off` has to stay next to its code.
        while (comment := self._own_lines.get(line - 1)) and _is_statement_directive(comment):
            line -= 1
        return insert_lines(line, [statement.indent + text for text in comments])

    def below(self, statement: Statement, comments: Sequence[str]) -> Edit:
        """Under a simple statement; at the start of a compound statement's block."""
        indent, line = statement.indent, statement.end_line + 1
        if statement.body and not statement.line_mates:
            first = statement.body[0]
            indent = first.indent
            if statement.opens and first.kind == "docstring":
                line = first.end_line + 1
                line += statement.kind == "class" and self._is_blank(line)
        while line in self._own_lines and line in self._tagged_lines:
            line += 1
        following = line
        while following in self._gone_lines:
            following += 1
        plain = self._own_lines.get(following)
        would_swallow = (
            plain and following not in self._tagged_lines and not is_directive(plain.text)
        )
        return insert_lines(line, [indent + text for text in comments] + [""] * bool(would_swallow))

    def trailing(self, statement: Statement, comment: str) -> Edit | None:
        """None where the statement's last line has a comment already."""
        line = statement.end_line
        if line in self._commented:
            return None
        text = self._document.line_text(line)
        return Edit(Range(line, len(text.rstrip()) + 1, line, len(text) + 1), "  " + comment)

    def _is_blank(self, line: int) -> bool:
        return line <= len(self._document.lines) and not self._document.line_text(line).strip()


def _heads_file(comment: Comment) -> bool:
    is_special = comment.text.startswith("#!") or "coding" in comment.text
    return is_special and comment.own_line and comment.line <= 2


def _is_statement_directive(comment: Comment) -> bool:
    return is_directive(comment.text) and not (_heads_file(comment) or read_placement(comment.text))


def evident_placement(document: Document) -> Placement | None:
    """The side from which more of a file's notes fit their code; None if neither."""
    lead = _misfits(placed(document, "below")) - _misfits(placed(document, "above"))
    return None if lead == 0 else "above" if lead > 0 else "below"


def move_notes(document: Document, target: Placement, setting: str = "auto") -> Document:
    """The document with its own-line notes on the `target` side, read with that placement."""
    # The setting may already name the target, so the notes' own evidence leads.
    current = evident_placement(document) or document.placement
    document = placed(document, current)
    edits = [] if current == target else list(_moves(document, target))
    if not edits:
        return placed(document, target)
    declarations = (comment for comment in document.comments if read_placement(comment.text))
    moved = apply_edits(document, [*map(_removal, declarations), *edits], target)
    read_as = placed(moved, setting).placement
    stays_put = (evident_placement(moved) or read_as) == target
    if stays_put and (read_as == target or setting != "auto"):
        return moved
    # Nothing else in the file tells the side, so a second run would move the notes again.
    line = 1 + max((c.line for c in moved.comments[:2] if _heads_file(c)), default=0)
    return apply_edits(moved, [insert_lines(line, [f"# annolint: placement={target}"])], target)


def _removal(comment: Comment) -> Edit:
    if comment.own_line:
        return delete_lines(comment.line, comment.line)
    return Edit(comment.range(), "")


def _misfits(document: Document) -> int:
    return sum(bool(note.detachment) or _sits_opposite(note) for note in document.tagged_notes)


def _sits_opposite(note: Note) -> bool:
    if note.side is Side.OPENING and note.statement:
        return note.is_assigned_by(note.after) and not always_describes_opener(note, note.statement)
    opposite = note.before if note.side is Side.ABOVE else note.after
    return note.is_assigned_by(opposite) and not note.is_assigned_by(note.statement)


def _moves(document: Document, target: Placement) -> Iterator[Edit]:
    moving = [note for note in document.notes if note.tag and _must_move(note, target)]
    writer = NoteWriter(document, moving)
    by_statement: dict[Statement, list[Note]] = {}
    for note in moving:
        assert note.statement is not None
        by_statement.setdefault(note.statement, []).append(note)
        yield delete_lines(note.line, note.end_line)
    for statement, notes in by_statement.items():
        if target == "above":
            yield from _move_above(statement, notes, writer)
        else:
            yield writer.below(statement, _comments(notes))


def _must_move(note: Note, target: Placement) -> bool:
    if note.statement is None or note.detachment:
        return False
    if note.is_pure_legend and note.scope.kind == "module":
        return False
    if note.side is Side.OPENING:
        return target == "above" and not always_describes_opener(note, note.statement)
    return note.side is (Side.BELOW if target == "above" else Side.ABOVE)


def _move_above(statement: Statement, notes: list[Note], writer: NoteWriter) -> Iterator[Edit]:
    header = statement.parent
    if header and header.opens and _comes_first(statement, header):
        # Above a body's first statement, such a note would describe the class or function.
        for note in notes:
            if always_describes_opener(note, header):
                joined = " ".join([note.comments[0].text.rstrip(), *note.text.split("\n")[1:]])
                if edit := writer.trailing(statement, joined):
                    yield edit
                    notes = [other for other in notes if other is not note]
                break
    yield writer.above(statement, _comments(notes))


def _comes_first(statement: Statement, header: Statement) -> bool:
    return statement is next(s for s in header.body if s.kind != "docstring" or s is statement)


def _comments(notes: Sequence[Note]) -> list[str]:
    return [comment.text for note in notes for comment in note.comments]
