from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.notes.tags import Layer
from annolint.rules.base import Problem, Rule

_MESSAGE = Text(
    "the formula ties {symbols} to no variable", "公式里的 {symbols} 没有对应到任何变量"
)
_HELP = Text(
    "Add `{symbol}对应NAME`, or write the variable's name in the formula.",
    "请补上 `{symbol}对应变量名`，或在公式里直接写变量名。",
)


def check(context: Context) -> Iterator[Problem]:
    notes = [note for note in context.document.tagged_notes if note.layer is Layer.ALGORITHM]
    if not notes:
        return
    # Imported here, so that a run answered from the cache compiles none of its patterns.
    from annolint.facts.symbols import Symbols

    symbols = Symbols(context.document, context.names, context.settings.dims)
    for note in notes:
        if loose := symbols.unmapped(note):
            quoted = [f"`{symbol.name}`" for symbol in loose]
            message = _MESSAGE.format(symbols=Text(", ".join(quoted), "、".join(quoted)))
            advice = _HELP.format(symbol=loose[0].name)
            yield Problem(note.range(loose[0].span), message, advice, note)


RULE = Rule(
    code="AL503",
    name="unmapped-symbol",
    summary="A symbol in a 算法层 formula is tied to no variable.",
    doc="""
    A formula helps only if the reader can find its symbols in the code. A symbol is a Greek
    letter, or a Latin one with or without a subscript. It is mapped if a note in the same class
    or function ties it (`θ对应inv_freq`, `S→scores`, `S(scores)`, `scores 即 S`),
    explains it (`d 为头维度`) or gives it a value
    (`d=64`), if the legend has it, or if a variable is spelled like it (`Q` and `q`, `ε` and
    `eps`, `W_q` and `q_proj`).

    Indices, `e`, `π`, the `T` of a transpose, named functions, and a `y` or `o` that stands for
    the result are exempt. So are a complexity (`T(n)=O(n²)`) and a formula that is quoted for
    comparison.
    """,
    bad="""
    inv_freq = base ** (-2 * index / dim)
    # 【算法层】 θ_i=base^(-2i/d)
    """,
    good="""
    inv_freq = base ** (-2 * index / dim)
    # 【算法层】 θ_i=base^(-2i/d)，θ对应inv_freq，d对应dim
    """,
    check=check,
)
