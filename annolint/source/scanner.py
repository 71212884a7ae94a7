"""One pass over the text that places logical lines and comments and enforces the limits.

libcst's nodes carry no positions, and its position provider costs several times the parse.
Its statements come in the same order as these logical lines, so the two are simply paired.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from annolint.errors import UnreadableSource
from annolint.language import Text
from annolint.source import limits
from annolint.source.document import Comment

_EVENT = r"""\\\n|[\n#()\[\]{}"']"""
_CODE_EVENT = re.compile(_EVENT)
_FIELD_EVENT = re.compile(_EVENT + "|:")
_STRING_BODY = {
    "'": re.compile(r"[^'\\\n]*(?:\\.[^'\\\n]*)*'?", re.DOTALL),
    '"': re.compile(r'[^"\\\n]*(?:\\.[^"\\\n]*)*"?', re.DOTALL),
    "'''": re.compile(r"[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:''')?", re.DOTALL),
    '"""': re.compile(r'[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:""")?', re.DOTALL),
}
_TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_TEMPLATE_EVENT = re.compile(r"""\\[^{}]|\{\{|[{}"']""")
_ELIF = re.compile(r"elif\b")


class LogicalLine(NamedTuple):
    line: int
    end_line: int
    indent: str


class Scan(NamedTuple):
    logical_lines: list[LogicalLine]
    comments: list[Comment]
    t_prefixes: list[int]
    """Where the `t` of each t-string stands."""


def scan(text: str) -> Scan:
    """`text` has LF line ends and ends with one. Syntax errors are left to the parser."""
    return _Scanner(text).run()


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.result = Scan([], [], [])
        self.line, self.counted_to = 1, 0
        self.literals: list[tuple[int, int, str]] = []
        self.elif_runs: dict[int, int] = {}
        self.tokens = 0

    def run(self) -> Scan:
        text, start = self.text, 0
        if text.count("\n") > limits.MAX_LINES:
            raise UnreadableSource(limits.TOO_LONG)
        while start < len(text):
            line_end = text.index("\n", start)
            content = text[start:line_end].lstrip(" \t\f")
            if content.startswith("#"):
                self._comment(line_end - len(content))
            elif content and content != "\\":
                line_end = self._logical_line(start, line_end - len(content))
            start = line_end + 1
        return self.result

    def _line_at(self, position: int) -> int:
        self.line += self.text.count("\n", self.counted_to, position)
        self.counted_to = position
        return self.line

    def _refuse(self, reason: Text, position: int) -> UnreadableSource:
        return UnreadableSource(reason, self.text.count("\n", 0, position) + 1)

    def _logical_line(self, line_start: int, start: int) -> int:
        first_line = self._line_at(start)
        indent = self.text[line_start:start].rpartition("\f")[2]
        self.literals.clear()
        end = self._code(start, 0)
        self.result.logical_lines.append(LogicalLine(first_line, self._line_at(end), indent))
        if _ELIF.match(self.text, start):
            self.elif_runs[len(indent)] = self.elif_runs.get(len(indent), 0) + 1
            if sum(self.elif_runs.values()) > limits.MAX_CHAIN_LENGTH:
                raise self._refuse(limits.TOO_CHAINED, start)
        elif self.elif_runs and not self.text.startswith("else", start):
            self.elif_runs = {w: run for w, run in self.elif_runs.items() if w < len(indent)}
        could_chain = end - start > limits.MAX_CHAIN_LENGTH
        if could_chain and limits.tree_height(self._bare(start, end)) > limits.MAX_CHAIN_LENGTH:
            raise self._refuse(limits.TOO_CHAINED, start)
        if len(self.text) > limits.MAX_TOKENS:
            self.tokens += limits.count_tokens(self._bare(start, end))
            if self.tokens > limits.MAX_TOKENS:
                raise UnreadableSource(limits.TOO_DENSE)
        return end

    def _bare(self, start: int, end: int) -> str:
        pieces = []
        for literal_start, literal_end, stand_in in self.literals:
            pieces += [self.text[start:literal_start], stand_in]
            start = literal_end
        return "".join(pieces) + self.text[start:end]

    def _code(self, position: int, base: int) -> int:
        """Skip to the end of a logical line, or of an f-string field opened at depth `base`."""
        text, depth = self.text, base
        search = (_FIELD_EVENT if base else _CODE_EVENT).search
        while event := search(text, position):
            token, position = event[0], event.end()
            if token in "([{":
                depth += 1
                if depth > limits.MAX_BRACKET_DEPTH:
                    raise self._refuse(limits.TOO_NESTED, position)
            elif token in ")]}:":
                if depth > base:
                    depth -= token != ":"
                elif base:
                    return position - 1
            elif token == "\n":
                if not depth:
                    return position - 1
            elif token == "#":
                position = self._comment(position - 1)
            elif token != "\\\n":
                position = self._string(position - 1, depth)
        return len(text) - 1

    def _comment(self, start: int) -> int:
        text = self.text
        line_start, end = text.rfind("\n", 0, start) + 1, text.index("\n", start)
        if end - start > limits.MAX_COMMENT_LENGTH:
            raise self._refuse(limits.TOO_WORDY, start)
        own_line = not text[line_start:start].strip()
        comment = Comment(self._line_at(start), start - line_start, text[start:end], own_line)
        self.result.comments.append(comment)
        self.literals.append((start, end, " "))
        return end

    def _string(self, start: int, depth: int) -> int:
        text = self.text
        quote = text[start] * 3 if text.startswith(text[start] * 3, start) else text[start]
        if prefix := _TEMPLATE_PREFIX.search(text, max(start - 2, 0), start):
            if (letter := prefix[0].lower().find("t")) >= 0:
                self.result.t_prefixes.append(prefix.start() + letter)
            return self._template(start, quote, depth)
        body = _STRING_BODY[quote].match(text, start + len(quote))
        assert body is not None
        self.literals.append((start, body.end(), '"'))
        return body.end()

    def _template(self, start: int, quote: str, depth: int) -> int:
        """Skip an f-string, whose fields may hold any code, quotes and comments included."""
        text, position, stand_in = self.text, start + len(quote), '"'
        while event := _TEMPLATE_EVENT.search(text, position):
            position = event.end()
            if event[0] == "{":
                if depth >= limits.MAX_BRACKET_DEPTH:
                    raise self._refuse(limits.TOO_NESTED, position)
                self.literals.append((start, position, stand_in + "("))
                start = position = self._code(position, depth + 1)
                stand_in = ")"
            elif text.startswith(quote, event.start()):
                position = event.start() + len(quote)
                self.literals.append((start, position, stand_in))
                return position
        return len(text)
