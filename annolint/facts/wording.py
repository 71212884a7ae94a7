"""Values that a note gives without an equation: `eps 取 1e-5`, `标准差 0.02`, `无偏置`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from annolint.notes.equations import Term
from annolint.notes.expressions import parse_expression
from annolint.notes.model import Span

_MAX_VALUES = 20
_KEYWORDS = {
    "标准差": "std", "标签平滑": "label_smoothing", "学习率": "lr", "权重衰减": "weight_decay",
    "动量": "momentum", "丢弃率": "dropout", "丢弃概率": "dropout", "步长": "stride",
    "步幅": "stride", "卷积核": "kernel_size", "膨胀率": "dilation", "负斜率": "negative_slope",
}  # fmt: skip
_GLOSSES = tuple(_KEYWORDS)
_CUE = re.compile(rf"[为是取:：(] ?[-0-9TtFf]|偏置|bias|{'|'.join(_KEYWORDS)}")
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE]-?[0-9]+)?"
_ENDS = r"$|[，。；、;）)（(\n]|[,.](?![0-9])"
# What follows must not bend the value, as in `dim 为 2 的幂` and `top_k 取 1 或 2`.
_WORDED = (
    r"(?a)(?<![\w.])(?P<name>[a-z_][\w.]{1,40}|ε)`? ?(?:[:：]|(?:默认|固定|设置?)?[为是取]) ?"
    rf"(?P<value>{_NUMBER}|True|False|true|false)(?= ?(?:{_ENDS}|以?防|以?避免|用于|保证))"
    rf"|(?<!\w)(?P<layer>Dropout)\((?P<rate>{_NUMBER})\)"
    # The term opens its clause or follows a verb: `输出的标准差` and `总步长` are other things.
    r"|(?:(?<![^，。；：、,;:（(\n用按以取])|(?<=初始化)|(?<=初始化的)|(?<=分布)|(?<=分布的))"
    rf"(?P<gloss>{'|'.join(_KEYWORDS)})(?:系数|大小)? ?(?:[:：=]|(?:默认|固定|设置?)?[为是取])? ?"
    rf"(?P<amount>{_NUMBER})(?= ?(?:{_ENDS}|的(?! ?[0-9一二两三四]|平方|倒数)|正态|高斯|卷积|初始化))"
    r"(?![，,] ?(?:[就则会太]|容易|导致))"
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
        elif found["gloss"]:
            keyword, amount = _KEYWORDS[found["gloss"]], found["amount"]
            # A deviation of 1 is what a normalisation gives, not what it is given.
            if keyword != "std" or float(amount) != 1:
                yield _term(keyword, whole), _term(amount, Span(*found.span("amount")))
        elif not re.search(
            r"[A-Za-z的][^，。；：,;（(]*$", text[max(0, whole.start - 12) : whole.start]
        ):
            # In `后面的卷积无偏置`, the bias is another layer's.
            yield _term("bias", whole), _term(str(not found["without"]), whole)


def is_glossed(name: Term, text: str) -> bool:
    """Whether the note gives the name in Chinese."""
    return text.startswith(_GLOSSES, name.span.start)


def _term(text: str, span: Span) -> Term:
    return Term(text, span, parse_expression(text))
