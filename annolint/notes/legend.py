"""Reads a legend, which names a file's axes: `H=n_heads，N=B*S，M=单个专家分到的词元数`."""

from __future__ import annotations

import re

from annolint.notes.expressions import parse_expression
from annolint.notes.model import LegendEntry, Span
from annolint.notes.tags import Layer
from annolint.notes.writing import has_han, is_code, narrow, words

_LEAD_IN = re.compile(
    r"(?:图例|记号|符号|约定|轴名|维度|legend|notation|axes|dims|dimensions)(?:说明|约定|含义|如下)? *:"
    r"|其中|\bwhere\b",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:\([^()\n]{0,120}\)|[^,;。、|\n])+")
_ENTRY = re.compile(r"[ :(]*([^\W\d][\w']{0,23}) *=(?!=) *")
_AXIS_SYMBOL = re.compile(r"[A-Z](?:[A-Za-z0-9]{0,2}|_[A-Za-z0-9]{1,8})'*")
_SIZE_MEANING = re.compile(
    r"shape\[|size|len|dim|num|count|batch|head|width|height|channel|rank|top_?k|hidden|(?<![a-z])[nd]_"
    r"|[数维长宽高批]|大小|尺寸|通道"
)
_NOT_SYMBOLS = words("shape dtype device requires_grad dim axis eps size")
_NOT_MEANINGS = words("True False None")


def parse_legend(text: str, layer: Layer | None) -> tuple[LegendEntry, ...]:
    """A wrong entry would refute true claims all over its file, so any doubt yields none."""
    if "=" not in text and "＝" not in text:
        return ()
    plain = narrow(text)
    if layer is None and is_code(plain) and not _lists_sizes(plain):
        return ()
    lead_in = _LEAD_IN.search(plain)
    is_titled = lead_in is not None and lead_in[0].endswith(":")
    entries = []
    for clause in _CLAUSE.finditer(plain, lead_in.end() if lead_in else 0):
        is_declared = is_titled or (lead_in is not None and layer is Layer.DATAFLOW)
        if entry := _entry(text, plain, Span(*clause.span()), is_declared):
            entries.append(entry)
    if is_titled or layer is Layer.DATAFLOW:
        return tuple(entries)
    # Elsewhere `Q=query` ties a symbol of a formula, and `B = x.size(0)` is code.
    sizes = [entry for entry in entries if _SIZE_MEANING.search(entry.meaning)]
    symbols = {entry.symbol for entry in sizes}
    sizes = [
        entry for entry in entries if entry in sizes or (_names(entry) and _names(entry) <= symbols)
    ]
    is_legend = len(sizes) > 1 and (layer is not Layer.ALGORITHM or len(sizes) == plain.count("="))
    return tuple(sizes) if is_legend else ()


def _lists_sizes(plain: str) -> bool:
    return plain.count("=") > 1 and "#" not in plain


def _names(entry: LegendEntry) -> set[str]:
    expression = parse_expression(entry.meaning) if entry.is_expression else None
    return set(expression.names) if expression else set()


def _entry(text: str, plain: str, clause: Span, is_declared: bool) -> LegendEntry | None:
    head = _ENTRY.match(plain, *clause)
    if head is None:
        return None
    symbol = head[1]
    if symbol in _NOT_SYMBOLS or not (is_declared or _AXIS_SYMBOL.fullmatch(symbol)):
        return None
    meaning = plain[head.end() : clause.end].rstrip(" .")
    if meaning.count(")") > meaning.count("("):
        meaning = meaning[: meaning.rindex(")")]
    # An aside explains an expression: `H=n_heads（头数）`.
    if (aside := meaning.rfind("(")) > 0 and has_han(meaning[aside:]):
        meaning = meaning[:aside].rstrip()
    if not meaning or meaning in _NOT_MEANINGS or re.search("[=→≈<>]", meaning):
        return None
    expression = None if has_han(meaning) else parse_expression(meaning)
    if expression is None:
        if not (has_han(meaning) or re.fullmatch(r"[A-Za-z][\w'/-]*(?: [\w'/-]+)+", meaning)):
            return None
        if re.match(r"[0-9]|[\w.*/+-]+ ?时(?!间|刻)", meaning, re.ASCII):
            return None
    elif symbol in expression.names or not (expression.names or is_declared):
        return None
    end = head.end() + len(meaning)
    written = meaning if expression else text[head.end() : end]
    return LegendEntry(symbol, written, expression is not None, Span(head.start(1), end))
