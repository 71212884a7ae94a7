"""The code that a note speaks of, and what is found when the two disagree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from annolint.notes.model import Span
from annolint.notes.stance import Setting
from annolint.source.document import Document, Note, Statement


class Stale(NamedTuple):
    span: Span
    actual: str
    """What the code has instead."""
    is_default: bool = False
    preset: str | None = None


def described(note: Note) -> list[Statement]:
    """The note's statement with its block, and the other statements on its line."""
    if note.statement is None or note.detachment:
        return []
    return list(with_bodies([note.statement, *note.statement.line_mates]))


def with_bodies(statements: list[Statement]) -> Iterator[Statement]:
    pending = statements[::-1]
    while pending:
        yield (statement := pending.pop())
        pending += statement.body[::-1]


def spelling(name: str) -> str:
    """`DeepSeek-V3` and `DeepseekV3` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


def is_about_others(setting: Setting, document: Document, statements: list[Statement]) -> bool:
    """Whether the sentence credits a model or a library that this code does not define or use."""
    if not (owners := setting.owners):
        return False
    own = list(document.module.bound_names)
    own += [word for statement in statements for word in statement.syntax.words]
    spelled = [spelling(word) for word in own]
    return not all(any(spelling(owner) in word for word in spelled) for owner in owners)
