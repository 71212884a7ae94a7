"""Which statement each note belongs to. docs/scheme.md states the rules."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from annolint.notes.tags import Layer, read_placement
from annolint.source.document import (
    Comment,
    Detachment,
    Note,
    Placement,
    Scope,
    Side,
    Statement,
)
from annolint.source.grouping import group_notes


class _Gap(NamedTuple):
    """An own-line note between two statements."""

    note: Note
    previous: Statement | None
    following: Statement | None
    opens: bool
    """At the start of the block of `header`, or of the module."""
    header: Statement | None
    touches_previous: bool
    touches_following: bool
    follows_plain: bool
    precedes_plain: bool


def attach_notes(
    module: Scope, statements: Sequence[Statement], comments: Sequence[Comment], setting: str
) -> tuple[list[Note], Placement, Placement]:
    """The notes, and the directions of the file's tagged notes and of its plain comments."""
    notes = list(group_notes(comments, module))
    gaps = _find_gaps(notes, statements, comments)
    setting = next(filter(None, (read_placement(c.text) for c in comments)), setting)
    tagged: Placement = "below"
    if setting == "above" or (setting == "auto" and _lead_of_above(gaps, tagged=True) > 0):
        tagged = "above"
    plain: Placement = "above" if _lead_of_above(gaps, tagged=False) >= 0 else "below"
    structure_groups = {
        id(gap.following)
        for gap in gaps
        if gap.opens and gap.note.layer is Layer.STRUCTURE and not gap.touches_following
    }
    for gap in gaps:
        direction = tagged if gap.note.tag else plain
        with_structure = id(gap.following) in structure_groups and not gap.touches_following
        if gap.opens and _describes_opener(gap, direction, with_structure):
            _attach_to_opener(gap)
        elif direction == "above":
            _attach_above(gap)
        else:
            _attach_below(gap)
    for note in notes:
        if statement := note.statement:
            if statement.kind == "pass" and statement.line_mates and statement.line_mates[0].opens:
                statement = note.statement = statement.line_mates[0]  # `class Empty: ...`
            statement.notes.append(note)
            note.scope = statement.opens or statement.scope
            if statement.kind == "pass":
                note.detachment = Detachment.PLACEHOLDER
    return notes, tagged, plain


def _find_gaps(
    notes: Sequence[Note], statements: Sequence[Statement], comments: Sequence[Comment]
) -> list[_Gap]:
    """Attaches the notes that share lines with code, and returns the others."""
    first_lines = [statement.first_line for statement in statements]
    block_start, block_end = _comment_blocks(comments)
    plain_lines = [note.line for note in notes if not note.tag]
    gaps = []
    for note in notes:
        index = bisect_right(first_lines, note.line)
        previous = statements[index - 1] if index else None
        if previous and note.line <= previous.end_line:
            note.statement = previous
            note.side = Side.TRAILING if note.line == previous.end_line else Side.INSIDE
            continue
        following = statements[index] if index < len(statements) else None
        opens, header = _opener(previous, following, statements[0] if statements else None)
        top, bottom = block_start[note.line], block_end[note.line]
        plain_before = bisect_right(plain_lines, note.line - 1)
        gap = _Gap(
            note, previous, following, opens, header,
            touches_previous=previous is not None and top == previous.end_line + 1,
            touches_following=following is not None and bottom == following.first_line - 1,
            follows_plain=plain_before > bisect_right(plain_lines, top - 1),
            precedes_plain=plain_before < bisect_right(plain_lines, bottom),
        )  # fmt: skip
        note.before = header if opens else _statement_above(gap)
        note.after = _statement_below(gap)
        note.scope = _surrounding_scope(gap)
        gaps.append(gap)
    return gaps


def _comment_blocks(comments: Sequence[Comment]) -> tuple[dict[int, int], dict[int, int]]:
    """For each own-line comment, the first and last line of its unbroken block of comments."""
    lines = [comment.line for comment in comments if comment.own_line]
    starts: dict[int, int] = {}
    ends: dict[int, int] = {}
    for line in lines:
        starts[line] = starts.get(line - 1, line)
    for line in reversed(lines):
        ends[line] = ends.get(line + 1, line)
    return starts, ends


def _opener(
    previous: Statement | None, following: Statement | None, first: Statement | None
) -> tuple[bool, Statement | None]:
    if previous is None or (previous is first and previous.kind == "docstring"):
        return True, None
    if previous.body:
        return True, previous
    parent = previous.parent
    if previous.kind == "docstring" and parent and parent.opens and parent.body[0] is previous:
        return True, parent
    return False, None


def _statement_above(gap: _Gap) -> Statement | None:
    """The statement that ends above the note, at the note's own indentation where one does."""
    offset = gap.note.comments[0].offset
    stray = offset == 0 and gap.following is not None and gap.following.indent != ""
    candidate = gap.previous
    while not stray and candidate and len(candidate.indent) > offset:
        candidate = candidate.parent
    if candidate is gap.previous or candidate is None:
        return gap.previous
    has_closed = gap.following is None or len(gap.following.indent) <= len(candidate.indent)
    if has_closed and not candidate.opens and len(candidate.indent) == offset:
        return candidate
    # Out-dented past a whole function, it is either a stray line or about what follows.
    return gap.previous if gap.touches_previous or not has_closed else None


def _statement_below(gap: _Gap) -> Statement | None:
    previous, following = gap.previous, gap.following
    if previous and following:
        depth = len(following.indent)
        if gap.note.comments[0].offset > depth < len(previous.indent):
            return None  # The note ends a block.
    return following


def _surrounding_scope(gap: _Gap) -> Scope:
    if gap.header:
        return gap.header.opens or gap.header.scope
    neighbour = gap.note.after or gap.note.before
    return neighbour.scope if neighbour else gap.note.scope


def always_describes_opener(note: Note, header: Statement) -> bool:
    """Whether a note at the start of the header's block describes it under either placement."""
    if header.opens is None:
        return note.is_assigned_by(header) and not note.is_assigned_by(note.after)
    if note.layer is Layer.STRUCTURE or note.is_pure_legend:
        return True
    # `x: (B, D) -> (B, H)` tells what a statement does to the parameter.
    transforms = any(claim.steps and claim.target for claim in note.claims)
    return not transforms and note.is_about(set(header.syntax.parameters) - {"self", "cls"})


def _lead_of_above(gaps: Sequence[_Gap], tagged: bool) -> int:
    lead = 0
    for gap in gaps:
        note = gap.note
        if (note.tag is not None) != tagged or not note.subjects:
            continue
        below = gap.touches_previous and note.is_assigned_by(note.before)
        above = gap.touches_following and note.is_assigned_by(note.after)
        if gap.opens:
            # Either direction lets a note describe the header, so only "above" can gain.
            lead += above and not below and not _describes_opener(gap, "above", False)
        else:
            lead += above - below
    return lead


def _describes_opener(gap: _Gap, direction: Placement, with_structure: bool) -> bool:
    note, header = gap.note, gap.header
    is_structure = note.layer is Layer.STRUCTURE or (with_structure and note.tag is not None)
    if header is None:
        if direction == "above" and gap.touches_following and note.after:
            return note.after.kind in ("import", "docstring") or note.is_pure_legend
        heads_file = gap.following is None or gap.following.kind in ("import", "docstring")
        return is_structure or heads_file or bool(note.legend)
    if gap.previous is not header and note.comments[0].offset <= len(header.indent):
        # Out-dented after a body that is only a docstring.
        return gap.following is not None and gap.following.parent is header
    stacked = header.opens is not None and is_structure
    return direction == "below" or stacked or always_describes_opener(note, header)


def _attach_to_opener(gap: _Gap) -> None:
    note = gap.note
    note.side, note.statement = Side.OPENING, gap.header
    if note.tag and gap.header and not gap.header.opens and gap.follows_plain:
        note.statement, note.detachment = None, Detachment.PLAIN_COMMENT


def _attach_above(gap: _Gap) -> None:
    note = gap.note
    note.side = Side.ABOVE
    if note.after is None:
        _detach(gap, Detachment.NO_STATEMENT)
    elif not gap.touches_following:
        _detach(gap, Detachment.BLANK_LINE)
    elif note.tag and gap.precedes_plain:
        _detach(gap, Detachment.PLAIN_COMMENT)
    else:
        note.statement = note.after


def _attach_below(gap: _Gap) -> None:
    note = gap.note
    note.side = Side.BELOW
    if note.before is None:
        _detach(gap, Detachment.NO_STATEMENT)
    elif note.tag and gap.follows_plain:
        _detach(gap, Detachment.PLAIN_COMMENT)
    elif not gap.touches_previous and not _is_formatter_gap(gap):
        _detach(gap, Detachment.BLANK_LINE)
    else:
        note.statement = note.before


def _detach(gap: _Gap, reason: Detachment) -> None:
    if gap.note.scope.kind == "module" and gap.note.is_pure_legend:
        gap.note.side = Side.OPENING  # A legend speaks for the file, wherever it stands.
    else:
        gap.note.detachment = reason


def _is_formatter_gap(gap: _Gap) -> bool:
    """ruff and black put blank lines above a comment after an import, or before a definition."""
    if gap.previous and gap.previous.kind == "import":
        return True
    after = gap.note.after
    return gap.touches_following and after is not None and after.opens is not None
