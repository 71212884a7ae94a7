from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.edits import Edit
from annolint.language import Text
from annolint.rules.base import Problem, Rule
from annolint.source.document import Document, Note, Range, Side

_SPACING = Text(
    "a note starts with `#`, one space and its tag", "注释应以 `#`、一个空格和层标签开头"
)
_INDENT = Text("the note is not indented like its statement", "注释的缩进与所属语句不一致")
_HELP = Text("Run `annolint check --fix`.", "运行 `annolint check --fix` 即可修正。")


def check(context: Context) -> Iterator[Problem]:
    for note in context.document.tagged_notes:
        assert note.tag is not None
        first = note.comments[0]
        if first.text[: note.tag.start] != "# ":
            canonical = f"# {note.tag.nearest.tag}" + " " * bool(note.text.partition("\n")[0])
            end = note.starts[0] if note.text.partition("\n")[0] else note.tag.end
            edit = Edit(first.range(0, end), canonical)
            yield Problem(first.range(0, note.tag.end), _SPACING, _HELP, note, (edit,))
        if edits := tuple(_reindent(note, context.document)):
            yield Problem(first.range(), _INDENT, _HELP, note, edits)


def _reindent(note: Note, document: Document) -> Iterator[Edit]:
    statement = note.statement
    if statement is None or note.side in (Side.TRAILING, Side.INSIDE):
        return
    indent = statement.body[0].indent if note.side is Side.OPENING else statement.indent
    if not document.line_text(note.line).startswith(indent + "#"):
        for comment in note.comments:
            yield Edit(Range(comment.line, 1, comment.line, comment.offset + 1), indent)


RULE = Rule(
    code="AL102",
    name="note-format",
    summary="A note has the wrong spacing or indentation.",
    doc="""
    The canonical form is `# 【层】 text`, at the indentation of the note's statement. A missing
    space after `】` is accepted, since some Chinese formatters delete it.
    """,
    bad="""
    def scale(head_dim):
        return head_dim**-0.5
    #【工程层】 只算一次，不必每步重算
    """,
    good="""
    def scale(head_dim):
        return head_dim**-0.5
        # 【工程层】 只算一次，不必每步重算
    """,
    check=check,
    fixable=True,
)
