"""What a rule is. Each rule's file holds its documentation, examples and check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from annolint.language import Text

if TYPE_CHECKING:
    from annolint.context import Context
    from annolint.edits import Edit
    from annolint.source.document import Note, Range


class Problem(NamedTuple):
    """What a check yields; the engine turns it into a finding."""

    range: Range
    message: Text
    """What is wrong."""
    help: Text
    """What to do."""
    note: Note | None = None
    """The note at fault, which then earns no density."""
    edits: tuple[Edit, ...] = ()
    """A safe fix."""
    scope: str | None = None
    """The qualified name of the class or function; the note's by default."""
    anchor: str | None = None
    """What identifies it when lines move; the note's text by default."""
    measure: float | None = None
    suggestion: tuple[Edit, ...] = ()
    """A likely fix, which an editor may offer and `--fix` never makes."""


class Rule(NamedTuple):
    code: str
    name: str
    summary: str
    doc: str
    """Markdown: why it matters, its known limits and its settings."""
    bad: str
    """Source that gets this finding. Tests run it, and `good` too."""
    good: str
    check: Callable[[Context], Iterable[Problem]] | None = None
    """None where another part of annolint reports it, as the reader and `verify` do."""
    default: bool = True
    fixable: bool = False
    counts_notes: bool = False
    """It runs after the other rules, to see which notes they faulted."""
    reads_history: bool = False
    """Its findings come and go with the revisions compared, so no suppression of it is unused."""
