"""Edits to comments, made on the original text: printing a libcst tree can alter a file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from annolint.errors import AnnolintError, UnreadableSource
from annolint.source.document import Document, Range


class Edit(NamedTuple):
    range: Range
    text: str
    """`\\n` stands for the file's own line end."""


def insert_lines(before_line: int, lines: Sequence[str]) -> Edit:
    """`before_line` may be one past the last line."""
    return Edit(Range(before_line, 1, before_line, 1), "".join(f"{line}\n" for line in lines))


def delete_lines(first: int, last: int) -> Edit:
    return Edit(Range(first, 1, last + 1, 1), "")


def apply_edits(document: Document, edits: Iterable[Edit], placement: str = "auto") -> Document:
    """The edited document, in the same encoding. Of two edits that overlap, the first applies."""
    from annolint.source.equality import same_code
    from annolint.source.rereading import CodeChanged, with_same_tree

    def refuse(reason: str) -> AnnolintError:
        return AnnolintError(f"{document.path}: not changed, because {reason}")

    if "".join(document.lines).encode(document.encoding, "replace") != document.data:
        raise refuse(f"its bytes would not survive a round trip through {document.encoding}")
    try:
        data = _edited_text(document.lines, edits).encode(document.encoding)
        edited = with_same_tree(document, data, placement)
        if edited.encoding != document.encoding or not same_code(document, edited):
            raise CodeChanged
    except UnicodeEncodeError as error:
        missing = error.object[error.start : error.end]
        raise refuse(f"{document.encoding} cannot encode {missing!r}") from None
    except UnreadableSource as error:
        raise refuse(f"the result would be unreadable ({error})") from None
    except CodeChanged:
        raise refuse("the edit would alter more than comments") from None
    return edited


def _edited_text(lines: Sequence[str], edits: Iterable[Edit]) -> str:
    first = lines[0] if lines else ""
    newline = first[len(first.rstrip("\r\n")) :] or "\n"
    text = "".join(lines)
    lacks_final_newline = not text.endswith(("\n", "\r"))
    text += newline * lacks_final_newline
    starts = [0, *accumulate(map(len, lines[:-1])), len(text)]
    pieces, position = [], 0
    for at, replacement in sorted(edits, key=lambda edit: edit.range):
        start = starts[at.line - 1] + at.column - 1
        if start >= position:
            pieces += [text[position:start], replacement.replace("\n", newline)]
            position = starts[at.end_line - 1] + at.end_column - 1
    text = "".join(pieces) + text[position:]
    return text.removesuffix(newline) if lacks_final_newline else text


def unified_diff(old: Document, new: Document) -> str:
    """Of two documents that differ only in comments."""
    from annolint.source.equality import matcher

    diff = []
    for hunk in matcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        diff.append(f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@\n")
        for kind, old_start, old_end, new_start, new_end in hunk:
            mark = " " if kind == "equal" else "-"
            diff += (mark + line for line in old.lines[old_start:old_end])
            diff += ("+" + line for line in new.lines[new_start:new_end] if kind != "equal")
    unended = "\n\\ No newline at end of file\n"
    body = "".join(line if line.endswith(("\n", "\r")) else line + unended for line in diff)
    return body and f"--- {old.path}\n+++ {new.path}\n{body}"


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
