"""`# annolint: ignore[name] reason` and `ignore-file[name]`."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from annolint.notes.tags import read_placement
from annolint.source.document import Comment, Document, Note, Range, Statement

_START = re.compile(r"#\s*annolint\s*[:：]", re.IGNORECASE)
_BODY = re.compile(r"\s*(ignore(?:-file)?)\s*[\[【]([^\]】]*)[\]】]")


@dataclass(eq=False)
class Directive:
    range: Range
    labels: tuple[str, ...]
    """Rule names or codes as written; empty if the directive is malformed."""
    whole_file: bool
    used: set[str] = field(default_factory=set)


class Suppressions:
    def __init__(self, document: Document) -> None:
        self.directives: list[Directive] = []
        self._by_line: dict[int, list[Directive]] = {}
        marked = [
            (comment, match)
            for comment in document.comments
            if (match := _START.search(comment.text)) and not read_placement(comment.text)
        ]
        reach = _Reach(document) if marked else None
        for comment, match in marked:
            body = _BODY.match(unicodedata.normalize("NFKC", comment.text[match.end() :]))
            labels = tuple(re.findall(r"[^\s,、]+", body[2])) if body else ()
            whole_file = body is not None and body[1] == "ignore-file"
            directive = Directive(comment.range(match.start()), labels, whole_file)
            self.directives.append(directive)
            assert reach is not None
            for line in [0] if whole_file else set(reach.lines(comment)):
                self._by_line.setdefault(line, []).append(directive)

    def silence(self, code: str, name: str, line: int) -> bool:
        """Whether a finding is suppressed; the directives that do so count as used."""
        silenced = False
        for directive in (*self._by_line.get(0, ()), *self._by_line.get(line, ())):
            hits = {label for label in directive.labels if label == name or label.upper() == code}
            directive.used |= hits
            silenced |= bool(hits)
        return silenced


class _Reach:
    """The lines that a directive covers: its note, its statement's notes, or what it touches."""

    def __init__(self, document: Document) -> None:
        self._statements = document.statements
        self._first_lines = [statement.first_line for statement in document.statements]
        self._notes = {c.line: note for note in document.notes for c in note.comments}

    def lines(self, comment: Comment) -> Iterator[int]:
        line = comment.line
        yield line
        if not comment.own_line:
            statement = self._statement_at(line)
            if statement and line in (statement.line, statement.end_line):
                yield from self._statement_lines(statement)
        elif line not in self._notes:
            yield from self._note_lines(self._notes.get(line - 1))
            yield from self._note_lines(self._notes.get(line + 1))
            yield from self._statement_lines(self._statement_at(line + 1))
        yield from self._note_lines(self._notes.get(line))

    def _statement_at(self, line: int) -> Statement | None:
        index = bisect_right(self._first_lines, line)
        statement = self._statements[index - 1] if index else None
        return statement if statement and line <= statement.end_line else None

    def _statement_lines(self, statement: Statement | None) -> Iterator[int]:
        if statement:
            yield from range(statement.first_line, statement.end_line + 1)
            for note in statement.notes:
                yield from self._note_lines(note)

    @staticmethod
    def _note_lines(note: Note | None) -> range:
        return range(note.line, note.end_line + 1) if note else range(0)
