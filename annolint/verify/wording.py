"""What the words around a comment's shape say about its subject."""

from __future__ import annotations

import bisect
import re

from annolint.notes.model import Claim, Shape
from annolint.source.document import Document, Note
from annolint.verify.subjects import Element

_ARROW = re.compile(r"\s*(?:-+>|=+>|[→⇒])")
_GOES_ON = re.compile(r" ?[^\W\d]")
_CAPTION_WORDS = 8
_WORD = re.compile(r"[A-Za-z]+|[\u4e00-\u9fff]{3}")
INPUT_WORD = re.compile(
    r"输入|入参|原[来本先]|(?<![a-z])(?:inputs?|in *:|was|originally)(?![a-z])", re.IGNORECASE
)
OUTPUT_WORD = re.compile(
    r"输出|返回|结果|(?<![a-z])(?:out|outputs?|results?|returns?)(?![a-z])", re.IGNORECASE
)


def role_of(note: Note, claim: Claim) -> re.Pattern[str] | None:
    """Whether the words before a shape call it the input or the output."""
    if claim.steps or claim.shape is None:
        is_output = claim.target and OUTPUT_WORD.fullmatch(claim.target)
        return OUTPUT_WORD if is_output else None
    start = claim.shape.span.start
    lead = re.split(r"[)\]）,，;；。\n]", note.text[max(start - 24, 0) : start])[-1]
    words = [(m.start(), word) for word in (INPUT_WORD, OUTPUT_WORD) for m in word.finditer(lead)]
    return max(words, key=lambda found: found[0])[1] if words else None


def element_of(note: Note, claim: Claim) -> Element:
    """Several shapes with no name go with several results, in order."""
    role = role_of(note, claim)
    alike = [c for c in note.claims if c.target is None and role_of(note, c) is role]
    return (alike.index(claim), len(alike)) if len(alike) > 1 and claim in alike else None


def is_in_sentence(note: Note, claim: Claim) -> bool:
    return len(_WORD.findall(note.text[: claim.span.start])) > 2


def is_in_passing(note: Note, claim: Claim) -> bool:
    """`mask with the (B, 1, T) padding`: the sentence goes on around the shape."""
    has_lead = bool(note.text[: claim.span.start].strip()) and not role_of(note, claim)
    return has_lead and not claim.steps and bool(_GOES_ON.match(note.text, claim.span.end))


def is_in_essay(document: Document, note: Note, claim: Claim) -> bool:
    """Whether the shape comes up in running prose, rather than in a caption."""
    statement = note.statement
    is_apart = statement and not statement.first_line - 1 <= note.line <= statement.last_line + 1
    follows_comment = document.line_text(note.line - 1).lstrip().startswith("#")
    before = len(_WORD.findall(note.text[: claim.span.start]))
    after = len(_WORD.findall(note.text[claim.span.end :]))
    is_prose = note.text[:1].islower() or before > _CAPTION_WORDS or after > 2
    return is_in_sentence(note, claim) and bool(is_apart or (follows_comment and is_prose))


def continues_chain(note: Note) -> bool:
    """A long chain is written one step a line, each after the first with an arrow in front."""
    return bool(_ARROW.match(note.text) and note.claims)


def is_continued(document: Document, note: Note) -> bool:
    index = bisect.bisect(document.notes, note.end_line, key=lambda other: other.line)
    return any(
        other.line == note.end_line + 1 and other.comments[0].own_line and continues_chain(other)
        for other in document.notes[index : index + 1]
    )


def has_unclear_rank(shape: Shape | None) -> bool:
    """`B x D or B x T x D`, or `(B, T x D)`, where `x` may multiply or separate."""
    return bool(shape and any(" or " in dim or " x " in dim for dim in shape.dims))
