"""Limits on input. libcst recurses in native code, so a deep tree must be refused unparsed."""

from __future__ import annotations

import re
from dataclasses import dataclass

from annolint.language import Text

MAX_FILE_BYTES = 2_000_000
# These two keep a check under 1 GB: libcst aborts the process when memory runs out.
MAX_LINES = 75_000
MAX_TOKENS = 250_000
MAX_BRACKET_DEPTH = 100
MAX_CHAIN_LENGTH = 2_000
MAX_COMMENT_LENGTH = 10_000
MAX_NOTE_LINES = 100

TOO_LARGE = Text(
    "the file is larger than the limit of {limit:,} bytes", "文件超过 {limit:,} 字节的上限"
).format(limit=MAX_FILE_BYTES)
TOO_LONG = Text(
    "the file is longer than the limit of {limit:,} lines", "文件超过 {limit:,} 行的上限"
).format(limit=MAX_LINES)
TOO_DENSE = Text(
    "the code passes the limit of {limit:,} tokens (names, values and operators)",
    "代码中的名称、字面量和运算符合计超过 {limit:,} 个的上限",
).format(limit=MAX_TOKENS)
TOO_NESTED = Text(
    "brackets nest deeper than the limit of {limit}", "括号嵌套超过 {limit} 层的上限"
).format(limit=MAX_BRACKET_DEPTH)
TOO_CHAINED = Text(
    "a chain of operators, calls, strings or `elif` branches passes the limit of {limit:,} links",
    "运算符、调用、字符串或 `elif` 分支的连续个数超过 {limit:,} 的上限",
).format(limit=MAX_CHAIN_LENGTH)
TOO_WORDY = Text(
    "a comment line is longer than the limit of {limit:,} characters",
    "单行注释超过 {limit:,} 个字符的上限",
).format(limit=MAX_COMMENT_LENGTH)

_TOKEN = r"\d[\w.]*|\w+|[^\s,)\]}]"
_LINK = r"\*\*|//|<<|>>|[-+*/%@&|^~.,;\"()\[\]{}]|\b(?:not|and|or|if|await|lambda|for)\b"


def count_tokens(code: str) -> int:
    """Commas and closing brackets cost little, and tables of data are full of them."""
    return len(re.findall(_TOKEN, code))


@dataclass
class _Bracket:
    links: int = 0
    lasting_links: int = 0
    inner_height: int = 0
    finished_height: int = 0

    @property
    def height(self) -> int:
        return self.lasting_links + max(self.finished_height, self.links + self.inner_height)


def tree_height(code: str) -> int:
    """An upper bound on how deep a statement's tree is; each string in `code` is a lone `"`."""
    stack = [_Bracket()]
    for token in re.findall(_LINK, code):
        bracket = stack[-1]
        if token == ",":
            bracket.finished_height = bracket.height - bracket.lasting_links
            bracket.links = bracket.inner_height = 0
        elif token in ("lambda", "for", ";"):  # A comma does not end these.
            bracket.lasting_links += 1
        elif token in ")]}" and len(stack) > 1:
            stack.pop()
            stack[-1].inner_height = max(stack[-1].inner_height, bracket.height)
        else:
            bracket.links += 1
            if token in "([{":
                stack.append(_Bracket())
    return sum(bracket.height for bracket in stack)
