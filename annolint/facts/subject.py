"""The code that a note speaks of, and what is found when the two disagree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from annolint.notes.model import Span
from annolint.notes.stance import Setting
from annolint.source.document import Note, Scope, Statement
from annolint.source.keywords import literals


class Stale(NamedTuple):
    span: Span
    actual: str
    """What the code has instead."""
    is_default: bool = False
    preset: str | None = None


class Code:
    """What the notes of one statement describe: it, its block and the others on its line."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.statements = list(with_bodies([statement, *statement.line_mates]))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(one.syntax.words for one in self.statements))

    @cached_property
    def assigns(self) -> set[str]:
        """Without `self.`."""
        names = (name for one in self.statements for name in one.syntax.assigns)
        return {name.removeprefix("self.") for name in names}

    @cached_property
    def literals(self) -> set[float]:
        """Of a lone statement; a block has too many to mean anything."""
        return set(literals(self.statement)) if len(self.statements) == 1 else set()

    @cached_property
    def spelled(self) -> str:
        return " ".join(map(spelling, self.words))


class Subjects:
    """The code of each note in a file, worked out once for all the notes of a statement."""

    def __init__(self, module: Scope) -> None:
        self._module = module
        self._code: dict[Statement, Code] = {}

    def code(self, note: Note) -> Code | None:
        if note.statement is None or note.detachment:
            return None
        if note.statement not in self._code:
            self._code[note.statement] = Code(note.statement)
        return self._code[note.statement]

    def is_about_others(self, setting: Setting, code: Code | None) -> bool:
        """Whether the sentence credits a model or a library that the code does not define or use."""
        return not all(
            owner in self._spelled or (code and owner in code.spelled)
            for owner in map(spelling, setting.owners)
        )

    @cached_property
    def _spelled(self) -> str:
        return " ".join(map(spelling, self._module.bound_names))


def with_bodies(statements: list[Statement]) -> Iterator[Statement]:
    pending = statements[::-1]
    while pending:
        yield (statement := pending.pop())
        pending += statement.body[::-1]


def spelling(name: str) -> str:
    """`DeepSeek-V3` and `DeepseekV3` are one name."""
    return re.sub(r"[\W_]", "", name).lower()
