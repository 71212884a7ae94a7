from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.rules.base import Problem, Rule

_MESSAGE = Text(
    "the note is by {writer}, and its statement by {coder}",
    "注释的作者是 {writer}，语句的作者却是 {coder}",
)
_HELP = Text(
    "Check the note against the code. If it is true, rerun with `--accept {place}`.",
    "请对照代码核实注释；若它成立，加上 `--accept {place}` 再运行一次。",
)


def check(context: Context) -> Iterator[Problem]:
    from annolint.drift.anchors import anchor
    from annolint.drift.git import find_repository, require_repository
    from annolint.source.form import statement_form

    document, settings = context.document, context.settings
    if not document.tagged_notes:
        return
    context.cacheable = False
    # `--select ALL` must still work outside a repository.
    if {RULE.name, RULE.code.lower()} & {
        s.lower() for s in settings.select + settings.extend_select
    }:
        require_repository(document.path, f"`{RULE.name}`")
    repository = find_repository(document.path)
    authors = repository.authors(document.path, document.data) if repository else {}
    for note in document.tagged_notes:
        if (statement := note.statement) is None:
            continue
        code_lines = range(statement.first_line, statement.end_line + 1)
        writers = {authors[c.line] for c in note.comments if c.line in authors}
        coders = {authors[line] for line in code_lines if line in authors}
        # One person may commit under two addresses, or under two spellings of a name.
        known = {part.casefold() for author in writers for part in author if part}
        if writers and coders and known.isdisjoint(p.casefold() for a in coders for p in a):
            yield Problem(
                note.range(),
                _MESSAGE.format(writer=min(writers).name, coder=min(coders).name),
                _HELP.format(place=f"{document.path}:{note.line}"),
                scope=note.scope.qualified_name,
                anchor=anchor(note, statement_form(statement.syntax)),
            )


RULE = Rule(
    code="AL405",
    name="author-mismatch",
    summary="A note and its statement have different `git blame` authors.",
    doc="""
    Whoever last changed the statement may not have read the note. The rule passes if one person
    wrote a line of each, by name or by address, and it follows `.mailmap`. Changes to white space
    are ignored, and lines that are not committed count as yours. It needs the whole history, so
    it refuses a shallow clone.

    It is opt-in because annotating other people's code is normal. In the examples, one person
    committed the statement and another the note that has its own line.
    """,
    bad="""
    scores = q @ k.mT * scale
    # 【算法层】 缩放使点积的方差保持为 1
    """,
    good="""
    scores = q @ k.mT * scale  # 【算法层】 缩放使点积的方差保持为 1
    """,
    check=check,
    default=False,
    reads_history=True,
)
