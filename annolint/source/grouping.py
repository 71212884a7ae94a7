"""Comments grouped into notes: a tag with its continuation lines, or one plain line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from annolint.notes.tags import Tag, find_directive, is_directive, read_tag
from annolint.source.document import Comment, Note, Scope
from annolint.source.limits import MAX_NOTE_LINES

_TAG_REACH = 40


def group_notes(comments: Sequence[Comment], module: Scope) -> Iterator[Note]:
    group: list[Comment] = []
    group_tag: Tag | None = None
    for comment in (part for whole in comments for part in _parts(whole)):
        tag = read_tag(comment.text)
        if group_tag and not tag and _continues(group, comment):
            group.append(comment)
            continue
        if group:
            yield _note(group, group_tag, module)
        group, group_tag = [comment], tag
    if group:
        yield _note(group, group_tag, module)


def _parts(comment: Comment) -> Iterator[Comment]:
    """Less its directives. A line of code may end in several: `# type: ignore  # (B, T)`."""
    text, starts = comment.text, [0]
    if not comment.own_line:
        for mark in re.finditer(r"(?<=\s)#", text):
            start = mark.start()
            after_directive = is_directive(text[starts[-1] : start])
            if after_directive or read_tag(text[start : start + _TAG_REACH]):
                starts.append(start)
    for start, end in pairwise([*starts, len(text)]):
        if not is_directive(part := text[start:end]):
            yield (
                comment._replace(offset=comment.offset + start, text=part)
                if starts[1:]
                else comment
            )


def _continues(group: list[Comment], comment: Comment) -> bool:
    first = group[0]
    if len(group) == MAX_NOTE_LINES:
        return False
    if not comment.own_line or comment.line != group[-1].line + 1:
        return False
    if first.own_line:
        # A dedented comment has left the note's block, and speaks of the code that follows.
        return comment.offset >= first.offset
    return comment.offset == first.offset


def _note(comments: list[Comment], tag: Tag | None, module: Scope) -> Note:
    lines, starts = [], []
    for comment in comments:
        text = comment.text
        start = tag.end if tag and comment is comments[0] else len(text) - len(text.lstrip("#"))
        body = text[start : find_directive(text, start)]
        starts.append(start + len(body) - len(body.lstrip()))
        lines.append(body.strip())
    return Note(tuple(comments), tag, "\n".join(lines), tuple(starts), module)
