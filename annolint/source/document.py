"""The document that every command reads. Nothing changes it once `read_document` returns."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from annolint.notes.claims import parse_claims
from annolint.notes.legend import parse_legend
from annolint.notes.model import Claim, LegendEntry, Mention, Span, Tie
from annolint.notes.subjects import find_subjects, find_ties, refers_to
from annolint.notes.tags import Layer, Tag

if TYPE_CHECKING:
    from annolint.source.syntax import Syntax, Tree

Placement = Literal["above", "below"]


class Range(NamedTuple):
    """Lines and columns start at 1 and count code points; the end column is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Comment(NamedTuple):
    line: int
    offset: int
    """Code points before the `#` on its line."""
    text: str
    """From the `#` to the end of the line."""
    own_line: bool

    def range(self, start: int = 0, end: int | None = None) -> Range:
        end = len(self.text.rstrip()) if end is None else end
        return Range(self.line, self.offset + start + 1, self.line, self.offset + end + 1)


@dataclass(eq=False)
class Statement:
    """A simple statement, or the header of a compound one or of one of its clauses."""

    kind: str
    """`assign`, `return`, `expr`, `import`, `docstring`, `pass` (also `...`), `other`,
    or a header's keyword: `def`, `class`, `if`, `elif`, `else`, `for`, `with` and so on."""
    first_line: int
    """The first decorator's line; otherwise `line`."""
    line: int
    end_line: int
    """The last line of the statement, or of a compound statement's header."""
    indent: str
    scope: Scope
    parent: Statement | None
    syntax: Syntax = field(repr=False)
    order_on_line: int = 0
    """Above 0 after a `;`, or after the colon of a one-line block."""
    line_mates: list[Statement] = field(default_factory=list, repr=False)
    """All the statements of a logical line that has several; otherwise empty."""
    body: list[Statement] = field(default_factory=list, repr=False)
    opens: Scope | None = None
    notes: list[Note] = field(default_factory=list, repr=False)

    @property
    def last_line(self) -> int:
        """The last line of code, body included."""
        return self.body[-1].last_line if self.body else self.end_line

    @property
    def counts_for_density(self) -> bool:
        return self.kind not in _UNCOUNTED


_UNCOUNTED = {"import", "docstring", "pass", "else", "except", "finally", "case"}


@dataclass(eq=False)
class Scope:
    kind: Literal["module", "class", "def"]
    name: str
    parent: Scope | None = field(default=None, repr=False)
    header: Statement | None = field(default=None, repr=False)
    statements: list[Statement] = field(default_factory=list, repr=False)
    """Its own, at any block depth; a nested scope shows here as its header."""
    children: list[Scope] = field(default_factory=list, repr=False)

    @property
    def qualified_name(self) -> str:
        if self.parent is None or self.parent.kind == "module":
            return self.name
        return f"{self.parent.qualified_name}.{self.name}"

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.header.syntax.parameters if self.header else ()

    @property
    def enclosing_class(self) -> Scope | None:
        if self.kind == "class":
            return self
        return self.parent.enclosing_class if self.parent else None

    @cached_property
    def bound_names(self) -> frozenset[str]:
        """Parameters and everything assigned here, `self.x` included."""
        return frozenset(self.parameters).union(*(s.syntax.assigns for s in self.statements))

    def walk(self) -> Iterator[Scope]:
        yield self
        for child in self.children:
            yield from child.walk()


class Side(enum.Enum):
    """Where a note stands, seen from its statement."""

    ABOVE = "above"
    BELOW = "below"
    TRAILING = "trailing"
    INSIDE = "inside"
    """Within the brackets of a statement that goes on after the note's line."""
    OPENING = "opening"
    """At the start of the statement's block, or of the module (then with no statement)."""


class Detachment(enum.Enum):
    NO_STATEMENT = enum.auto()
    BLANK_LINE = enum.auto()
    PLAIN_COMMENT = enum.auto()
    PLACEHOLDER = enum.auto()


@dataclass(eq=False)
class Note:
    """A tagged comment with its continuation lines, or one line of plain comment."""

    comments: tuple[Comment, ...]
    tag: Tag | None
    """Also set for a mistyped tag, whose `layer` is None."""
    text: str
    """Without `#` and tag; one line for each comment."""
    starts: tuple[int, ...]
    """Where each line of `text` starts within its comment."""
    scope: Scope = field(repr=False)
    """Where its names are looked up: for a note on a `def` or `class`, the scope that opens."""
    side: Side = Side.TRAILING
    statement: Statement | None = None
    detachment: Detachment | None = None
    before: Statement | None = field(default=None, repr=False)
    """An own-line note's neighbours, whichever it belongs to."""
    after: Statement | None = field(default=None, repr=False)

    @property
    def layer(self) -> Layer | None:
        return self.tag.layer if self.tag else None

    @property
    def line(self) -> int:
        return self.comments[0].line

    @property
    def end_line(self) -> int:
        return self.comments[-1].line

    @cached_property
    def claims(self) -> tuple[Claim, ...]:
        return parse_claims(self.text, self.layer)

    @cached_property
    def legend(self) -> tuple[LegendEntry, ...]:
        return parse_legend(self.text, self.layer)

    @property
    def is_pure_legend(self) -> bool:
        return self.layer is Layer.DATAFLOW and bool(self.legend) and not self.claims

    @cached_property
    def subjects(self) -> tuple[Mention, ...]:
        """The variables that the note is about."""
        return find_subjects(self.text, self.layer, self.claims)

    @cached_property
    def ties(self) -> tuple[Tie, ...]:
        return find_ties(self.text) if self.layer else ()

    def is_about(self, names: Collection[str]) -> bool:
        return any(refers_to(subject.name, names) for subject in self.subjects)

    def is_assigned_by(self, statement: Statement | None) -> bool:
        return statement is not None and self.is_about(statement.syntax.assigns)

    def range(self, span: Span | None = None) -> Range:
        """The place in the file of a span of `text`, or of the note's first line."""
        if span is None:
            return self.comments[0].range()
        return Range(*self._position(span.start), *self._position(span.end))

    def _position(self, index: int) -> tuple[int, int]:
        row = self.text.count("\n", 0, index)
        within = index - self.text.rfind("\n", 0, index) - 1
        comment = self.comments[row]
        return comment.line, comment.offset + self.starts[row] + within + 1


@dataclass(eq=False, frozen=True)
class Document:
    path: str
    data: bytes = field(repr=False)
    encoding: str
    lines: tuple[str, ...] = field(repr=False)
    """Decoded, with their line ends; line 1 is `lines[0]`."""
    module: Scope = field(repr=False)
    statements: tuple[Statement, ...] = field(repr=False)
    comments: tuple[Comment, ...] = field(repr=False)
    notes: tuple[Note, ...] = field(repr=False)
    """Tagged notes and plain comments in source order; directives are left out."""
    placement: Placement
    plain_placement: Placement
    tree: Tree = field(repr=False)
    readings: dict[str, Document] = field(default_factory=dict, repr=False)
    """The same bytes under other `placement` settings, as far as they were asked for."""

    @cached_property
    def tagged_notes(self) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.layer)

    @cached_property
    def legend(self) -> dict[str, LegendEntry]:
        """The file's axis symbols; the first definition of each holds."""
        entries: dict[str, LegendEntry] = {}
        for note in self.notes:
            for entry in note.legend:
                entries.setdefault(entry.symbol, entry)
        return entries

    def close(self) -> None:
        """The last use of it and of its edited versions. Cheaper than leaving cyclic garbage."""
        self.tree.free()

    def line_text(self, line: int) -> str:
        return self.lines[line - 1].rstrip("\r\n") if 0 < line <= len(self.lines) else ""

    def name_range(self, scope: Scope) -> Range:
        """The name in the header of a class or function."""
        assert scope.header is not None
        line, text = scope.header.line, self.line_text(scope.header.line)
        start = max(text.find(scope.name, text.find(scope.kind) + len(scope.kind)), 0)
        return Range(line, start + 1, line, start + len(scope.name) + 1)

    def code(self, statement: Statement) -> str:
        """The lines of a statement (of its header, if it has a body), comments included."""
        return "".join(self.lines[statement.first_line - 1 : statement.end_line])
