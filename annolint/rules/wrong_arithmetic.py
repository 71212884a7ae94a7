from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.notes.model import Span
from annolint.rules.base import Problem, Rule

_MESSAGE = Text("`{source}` is {actual}, not {stated}", "`{source}` 的值是 {actual}，不是 {stated}")
_HELP = Text(
    "Correct the result, or the numbers that lead to it.", "请改正结果，或改正算式里的数。"
)


def check(context: Context) -> Iterator[Problem]:
    notes = context.document.tagged_notes
    if not notes:
        return
    # Imported here, so that a run answered from the cache compiles none of its patterns.
    from annolint.notes.arithmetic import work_out

    for note in notes:
        for (first, second), wrong in work_out(note.text).mismatches.items():
            message = _MESSAGE.format(
                source=wrong.source.text, actual=wrong.actual, stated=wrong.stated.text
            )
            yield Problem(note.range(Span(first.span.start, second.span.end)), message, _HELP, note)


RULE = Rule(
    code="AL501",
    name="wrong-arithmetic",
    summary="A sum or a worked number in a note is wrong.",
    doc="""
    Readers check their understanding against worked numbers, and few redo them. This rule redoes
    each `=` and `≈` between numbers, and each formula whose values the note gives:
    `θ_i=10000^(-2i/d)，d=128 → θ_1≈0.86596`.

    A result must be right to its last printed digit, rounded or cut off; after `≈`, the trailing
    zeros of a whole number do not count as printed. `/` may mean whole division, `log` may have
    base e, 2 or 10, and `K`, `M`, `G` may be powers of 1000 or 1024. What cannot be parsed or is
    too big to compute is left alone, and so are a range with its count (`0-7=8`), a sum that
    words carry on (`两个 3×3=5×5`), and a note that demonstrates rounding in a dtype.
    """,
    bad="""
    group_size = n_experts // n_groups
    # 【算法层】 每组 128//32=3 个专家
    """,
    good="""
    group_size = n_experts // n_groups
    # 【算法层】 每组 128//32=4 个专家
    """,
    check=check,
)
