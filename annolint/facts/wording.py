"""Values that a note gives without an equation: `eps 取 1e-5`, `Dropout(0.1)`, `无偏置`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from annolint.notes.equations import Term
from annolint.notes.expressions import parse_expression
from annolint.notes.model import Span

_MAX_VALUES = 20
_CUE = re.compile(r"[为是取:：(] ?[-0-9TtFf]|偏置|bias")
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE]-?[0-9]+)?"
_ENDS = r"$|[，。；、;）)（(\n]|[,.](?![0-9])"
# What follows must not bend the value, as in `dim 为 2 的幂` and `top_k 取 1 或 2`.
_WORDED = (
    r"(?a)(?<![\w.])(?P<name>[a-z_][\w.]{1,40}|ε)`? ?(?:[:：]|(?:默认|固定|设置?)?[为是取]) ?"
    rf"(?P<value>{_NUMBER}|True|False|true|false)(?= ?(?:{_ENDS}|以?防|以?避免|用于|保证))"
    rf"|(?<!\w)(?P<layer>Dropout)\((?P<rate>{_NUMBER})\)"
    r"|(?:(?P<without>无|没有|不(?:[带加含用]|使用))|带有?) ?(?:偏置项?|bias)"
    rf"(?= ?(?:{_ENDS}|的?(?:线性|全连接|投影|卷积)))"
)


def worded_values(text: str) -> Iterator[tuple[Term, Term]]:
    """Each name with its value, as if the note had written `name=value`."""
    for found in islice(re.finditer(_WORDED, text), _MAX_VALUES) if _CUE.search(text) else ():
        whole = Span(*found.span())
        if found["name"]:
            yield _term(found["name"], whole), _term(found["value"], Span(*found.span("value")))
        elif found["layer"]:
            yield _term("dropout", whole), _term(found["rate"], Span(*found.span("rate")))
        elif not re.search(
            r"[A-Za-z的][^，。；：,;（(]*$", text[max(0, whole.start - 12) : whole.start]
        ):
            # In `后面的卷积无偏置`, the bias is another layer's.
            yield _term("bias", whole), _term(str(not found["without"]), whole)


def _term(text: str, span: Span) -> Term:
    return Term(text, span, parse_expression(text))
