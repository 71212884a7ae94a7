from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.edits import Edit
from annolint.language import Text
from annolint.rules.base import Problem, Rule

_MESSAGE = Text("`{written}` is not a layer tag", "`{written}` 不是有效的层标签")
_HELP = Text("Did you mean `{tag}`?", "是否想写 `{tag}`？")


def check(context: Context) -> Iterator[Problem]:
    for note in context.document.notes:
        if (tag := note.tag) and tag.layer is None:
            comment = note.comments[0]
            message = _MESSAGE.format(written=comment.text[tag.start : tag.end])
            advice = _HELP.format(tag=tag.nearest.tag)
            at = comment.range(tag.start, tag.end)
            yield Problem(at, message, advice, note, suggestion=(Edit(at, tag.nearest.tag),))


RULE = Rule(
    code="AL101",
    name="unknown-layer",
    summary="A tag is mistyped, so its note counts for nothing.",
    doc="""
    The tags are `【结构层】`, `【数据流层】`, `【算法层】` and `【工程层】`. This rule reports near
    misses: a missing or wrong character, other brackets, or none. Labels that resemble no
    layer, such as `【注意】` or `【卷积层】`, are ordinary comments.
    """,
    bad="""
    scale = head_dim**-0.5
    # [工程层] 只算一次，不必每步重算
    """,
    good="""
    scale = head_dim**-0.5
    # 【工程层】 只算一次，不必每步重算
    """,
    check=check,
)
