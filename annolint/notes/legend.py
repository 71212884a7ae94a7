"""Reads a legend, which names a file's axes: `H=n_heads，N=B*S，M=单个专家分到的词元数`."""

from __future__ import annotations

import re

from annolint.notes.expressions import parse_expression
from annolint.notes.model import LegendEntry, Span
from annolint.notes.tags import Layer
from annolint.notes.writing import CONDITION, has_han, narrow, words

_TITLE = re.compile(
    r"(?:图例|记号|符号|约定|轴名|维度|legend|notation|axes|dims|dimensions)(?:说明|约定|含义|如下)? *:",
    re.IGNORECASE,
)
_ENTRY = re.compile(
    r"(?:^|[,;:。、|\n(]|\) +|其中|图例|记号|\bwhere ) *(?P<symbol>(?!其中|图例|记号)[^\W\d][\w']{0,23}) *=(?!=) *"
    r"(?=(?P<meaning>(?:\([^()\n]{0,120}\)|[^,;。、|\n()]){1,200}))"
)
_AXIS_SYMBOL = re.compile(r"[A-Z](?:[A-Za-z0-9]{0,2}|_[A-Za-z0-9]{1,8})'*")
_SIZE_MEANING = re.compile(
    r"shape\[|size|len|dim|num|count|batch|head|width|height|channel|rank|top_?k|hidden"
    r"|(?<![a-z])[dn]_|[数维长宽高批]|大小|尺寸|通道"
)
_PROSE = re.compile(r"[A-Za-z][\w'/-]*(?: [\w'/-]+)+")
_NOT_SYMBOLS = words("shape dtype device requires_grad axis eps size")
_NOT_MEANINGS = words("True False None")


def parse_legend(text: str, layer: Layer | None) -> tuple[LegendEntry, ...]:
    """A wrong entry would refute true claims all over its file, so any doubt yields none."""
    if "=" not in text and "＝" not in text:
        return ()
    plain = narrow(text)
    title = _TITLE.search(plain)
    entries = [
        entry
        for match in _ENTRY.finditer(plain, title.end() - 1 if title else 0)
        if (entry := _entry(text, plain, match, is_titled=title is not None))
    ]
    if title:
        return tuple(entries)
    entries = [entry for entry in entries if not _is_tie(entry)]
    sizes = sum(_SIZE_MEANING.search(entry.meaning) is not None for entry in entries)
    is_legend = layer is Layer.DATAFLOW or sizes * 2 >= len(entries)
    if layer is Layer.ALGORITHM:
        is_legend = is_legend and sizes > 1 and len(entries) == plain.count("=")
    elif layer is None:
        is_legend = is_legend and sizes > 1 and not _is_code(plain)
    return tuple(entries) if is_legend else ()


def _is_tie(entry: LegendEntry) -> bool:
    """`Q=query` names a tensor, and no axis."""
    is_named_alike = entry.meaning.lower().startswith(
        (f"{entry.symbol.lower()}_", "query", "key", "value")
    )
    return (
        entry.symbol in ("Q", "K", "V")
        and is_named_alike
        and not re.search("len|dim|size", entry.meaning)
    )


def _is_code(comment: str) -> bool:
    """Arguments or statements that were switched off."""
    return bool(re.search(r",\s*$|; *\w+ = |^[^=(]*\w\([^()]*=", comment[-300:]))


def _entry(text: str, plain: str, match: re.Match[str], is_titled: bool) -> LegendEntry | None:
    symbol, start = match["symbol"], match.start("symbol")
    if symbol in _NOT_SYMBOLS:
        return None
    if not (is_titled or _AXIS_SYMBOL.fullmatch(symbol)) or not _is_standing(
        plain, start, is_titled
    ):
        return None
    meaning = match["meaning"].rstrip(" .")
    # An aside explains an expression: `H=n_heads（头数）`.
    if (aside := meaning.rfind("(")) > 0 and has_han(meaning[aside:]):
        meaning = meaning[:aside].rstrip()
    if not meaning or meaning in _NOT_MEANINGS or re.search("[=→≈<>]", meaning):
        return None
    expression = None if has_han(meaning) else parse_expression(meaning)
    if expression is None:
        is_prose = has_han(meaning) or _PROSE.fullmatch(meaning)
        if not is_prose or meaning[0].isdigit() or (not is_titled and CONDITION.search(meaning)):
            return None
    elif symbol in expression.names or not (expression.names or is_titled):
        return None
    end = match.start("meaning") + len(meaning)
    written = meaning if expression else text[match.start("meaning") : end]
    return LegendEntry(symbol, written, expression is not None, Span(start, end))


def _is_standing(plain: str, position: int, is_titled: bool) -> bool:
    """Whether it holds always, and is neither one case nor an axis inside a shape."""
    sentence = re.split("[;。]", plain[max(0, position - 200) : position])[-1]
    if is_titled and "=" in sentence:
        return True
    bracketed = re.search(r"[(\[]([^()\[\]]*)$", sentence)
    is_in_shape = bracketed is not None and any(
        "=" not in piece for piece in bracketed[1].split(",")[:-1]
    )
    return not (is_in_shape or CONDITION.search(sentence))
