from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.notes.subjects import IDENTIFIER, refers_to
from annolint.rules.base import Problem, Rule
from annolint.source.document import Note, Side, Statement

_MESSAGE = Text(
    "the note is about `{name}` of line {owner}, but it sits on line {line}, which has no `{name}`",
    "注释说的是第 {owner} 行的 `{name}`，却挂在没有 `{name}` 的第 {line} 行语句上",
)
_HELP = Text(
    "Move the note to the statement on line {owner}.", "请把注释移到第 {owner} 行的语句处。"
)
_EVERYWHERE = {"self", "torch", "nn", "F"}


def check(context: Context) -> Iterator[Problem]:
    for note in context.document.tagged_notes:
        statement = note.statement
        if statement is None or note.detachment or not note.subjects or _fits(note, statement):
            continue
        for name, span in note.subjects:
            if owner := _owner(name, note, context):
                message = _MESSAGE.format(name=name, owner=owner.line, line=statement.line)
                yield Problem(note.range(span), message, _HELP.format(owner=owner.line), note)
                break


def _fits(note: Note, statement: Statement) -> bool:
    if note.is_assigned_by(statement):
        return True
    names = {subject.name for subject in note.subjects}
    if not note.claims:
        # Prose and formulas often span several statements, and may sit on any of them.
        names |= set(IDENTIFIER.findall(note.text)) - _EVERYWHERE
    if statement.opens:
        return not _announces_first_statement(note, statement)
    return any(
        refers_to(name, covered.syntax.names - _EVERYWHERE)
        or ("." not in name and name in covered.syntax.words)
        for covered in _covered(note, statement)
        for name in names
    )


def _announces_first_statement(note: Note, header: Statement) -> bool:
    """A claim that opens a function and is really written above its first statement."""
    first = note.after
    if header.kind != "def" or note.side is not Side.OPENING or not note.claims or first is None:
        return False
    returned = (s.syntax.names for s in note.scope.statements if s.kind == "return")
    interface = set(header.syntax.parameters).union(*returned) - _EVERYWHERE
    return all(
        refers_to(name, first.syntax.assigns) and not refers_to(name, interface)
        for name, _ in note.subjects
    )


def _covered(note: Note, statement: Statement) -> Iterator[Statement]:
    """The statement, the others on its line, and its block unless the note opens that."""
    pending = [statement, *statement.line_mates]
    while pending:
        yield (current := pending.pop())
        if note.side is not Side.OPENING or not note.claims:
            pending += current.body


def _owner(name: str, note: Note, context: Context) -> Statement | None:
    """The nearest statement that assigns the name; for a claimed parameter, the `def`."""
    owners = context.names.owners(name, note.scope)
    index = bisect_left(owners, note.line, key=lambda owner: owner.line)
    near = [owner for owner in owners[max(index - 1, 0) : index + 1] if not owner.opens]
    if near:
        return min(near, key=lambda owner: abs(owner.line - note.line))
    return note.scope.header if note.claims and name in note.scope.parameters else None


RULE = Rule(
    code="AL403",
    name="misplaced-note",
    summary="A note's subject belongs to another statement than the one that it sits on.",
    doc="""
    This happens when a statement is inserted between a note and its code, or when a note is
    written on the wrong side. The statement must assign or read the subject, since a note may
    describe an input. A note with no claim also passes if the statement uses any other name
    that it mentions, and 工程层 notes are free prose.

    Setting: `placement`. `check --move-notes above|below` converts a whole file.
    """,
    bad="""
    q = q_proj(x)
    scale = head_dim**-0.5
    # 【数据流层】 q.shape=(B, S, D) | dtype=x.dtype
    """,
    good="""
    q = q_proj(x)
    # 【数据流层】 q.shape=(B, S, D) | dtype=x.dtype
    scale = head_dim**-0.5
    """,
    check=check,
)
