"""How notes are written: full-width punctuation, names, conditions, commented-out code."""

from __future__ import annotations

import re

NAME = r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*|\[-?[0-9]+\])*"
"""A reference to a variable: `q`, `self.weight`, `out[0]`."""
CONDITION = re.compile(
    r"\b(?:if|when|unless|e\.?g|for example)\b|例如|比如|如果|假[设如]|若(?!干)|否则"
    r"|(?<![此这同那])时(?![间序刻域频长])",
    re.ASCII | re.IGNORECASE,
)
"""Words that limit what follows to one case."""

FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0\t", "   "
)
_NARROW = FULL_WIDTH | str.maketrans("【】−′’", "[]-''")
_CODE = re.compile(
    r"\s*(?:(?:assert|import|del|raise|def|class|lambda) [\w.(]+(?:[ ,]*[-=!<>(\[.:#]|$| as | is )"
    r"|return \(|from [\w.]+ import |>>>|type:|(?:print|logger\.\w+|logging\.\w+)\("
    r"|(?:if|elif|while|for|with) [^\n]*(?:==|!=| in | as | is )[^\n]*:$"
    r"|(?:return |[\w., \[\]:]{1,80}[-+*/@]?= ?)(?!torch\.Size)"
    r"(?:[\w.]+\.\w+\(|[^#\n]{1,200}\s#\s))",
    re.ASCII,
)


def narrow(text: str) -> str:
    """The text with ASCII punctuation in place of full-width; every index stays the same."""
    return text.translate(_NARROW) if not text.isascii() or "\t" in text else text


def is_han(character: str) -> bool:
    return "\u3400" <= character <= "\u9fff"


def has_han(text: str) -> bool:
    return not text.isascii() and any(map(is_han, text))


def is_code(comment: str) -> bool:
    """Whether a plain comment is a line of code that was switched off."""
    return _CODE.match(comment[:300]) is not None


def words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())
