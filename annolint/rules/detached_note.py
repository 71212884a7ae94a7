from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.rules.base import Problem, Rule
from annolint.source.document import Detachment

_MESSAGES = {
    Detachment.NO_STATEMENT: Text(
        "there is no statement {side} this note", "这条注释的{side}没有语句"
    ),
    Detachment.BLANK_LINE: Text(
        "a blank line parts this note from the statement {side} it",
        "这条注释与{side}的语句之间隔着空行",
    ),
    Detachment.PLAIN_COMMENT: Text(
        "a plain comment parts this note from the statement {side} it",
        "这条注释与{side}的语句之间隔着普通注释",
    ),
    Detachment.PLACEHOLDER: Text(
        "this note describes only `pass` or `...`", "这条注释所注释的只是 `pass` 或 `...`"
    ),
}
_SIDES = {"above": Text("above", "上方"), "below": Text("below", "下方")}
_HELP = Text(
    "Put it directly {placement} its statement, or delete it.{hint}",
    "请把它紧贴在所属语句的{placement}，或删去它。{hint}",
)
_IF_OTHER_SIDE = Text(
    ' If this file\'s notes stand {side} their code, set `placement = "{setting}"`.',
    '若本文件的注释都写在代码{side}，请设置 `placement = "{setting}"`。',
)


def check(context: Context) -> Iterator[Problem]:
    placement = context.document.placement
    other = "above" if placement == "below" else "below"
    for note in context.document.tagged_notes:
        if note.detachment:
            could_fit = note.detachment in (Detachment.NO_STATEMENT, Detachment.BLANK_LINE)
            hint = _IF_OTHER_SIDE.format(side=_SIDES[other], setting=other) if could_fit else ""
            message = _MESSAGES[note.detachment].format(side=_SIDES[other])
            advice = _HELP.format(placement=_SIDES[placement], hint=hint)
            yield Problem(note.range(), message, advice, note)


RULE = Rule(
    code="AL401",
    name="detached-note",
    summary="A note has no statement of its own.",
    doc="""
    A note that is cut off from its code was usually left behind by an edit. Own-line notes
    follow one direction in a file. This rule reports a note with no statement on that side,
    with a blank line or a plain comment between, or on a bare `pass` or `...`. The blank lines
    that ruff and black insert, after an import and before a definition, pass.

    Setting: `placement`. If notes stand above their code and none names its subject, `auto`
    has nothing to go by and assumes below; set `placement = "above"`, or put
    `# annolint: placement=above` in the file.
    """,
    bad="""
    q = q_proj(x)
    # q = norm(q)
    # 【数据流层】 q.shape=(B, S, D) | dtype=x.dtype
    """,
    good="""
    q = q_proj(x)
    # 【数据流层】 q.shape=(B, S, D) | dtype=x.dtype
    """,
    check=check,
)
