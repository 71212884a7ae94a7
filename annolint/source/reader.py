"""Bytes in, document out."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from annolint.errors import UnreadableSource
from annolint.language import Text
from annolint.notes.tags import Layer
from annolint.source import limits
from annolint.source.attachment import attach_notes
from annolint.source.document import Document
from annolint.source.scanner import LogicalLine, scan

if TYPE_CHECKING:
    from annolint.source.syntax import Tree

    Parser = Callable[[str, Sequence[LogicalLine]], Tree]

_UNDECODABLE = Text(
    "the file is not valid {encoding}; save it as UTF-8, or declare its encoding (`# coding: gbk`)",
    "文件不是有效的 {encoding} 编码；请另存为 UTF-8，或声明编码（`# coding: gbk`）",
)
_MISDECLARED = Text(
    "the file is saved as UTF-8 but declares {encoding}; delete its `coding` line",
    "文件以 UTF-8 保存，却声明为 {encoding}；请删去 `coding` 行",
)
_BAD_ENCODING = Text("unusable encoding: {detail}", "无法使用该编码：{detail}")
_SYNTAX_ERROR = Text("syntax error: {detail}", "语法错误：{detail}")
_PARSER_GAP = Text(
    "libcst cannot parse this valid Python: {detail}", "libcst 无法解析这段合法代码：{detail}"
)


def read_document(
    data: bytes, path: str, placement: str = "auto", parser: Parser | None = None
) -> Document:
    """Raises `UnreadableSource` for bad bytes, bad syntax or a limit passed.

    A `parser` stands in for libcst's, and gets the text with its logical lines.
    """
    # Imported here, so that a run answered from the cache never loads libcst.
    from annolint.source.structure import build_structure

    if len(data) > limits.MAX_FILE_BYTES:
        raise UnreadableSource(limits.TOO_LARGE)
    original, encoding = decode(data)
    lines = split_lines(original)
    # The parser gets the line ends that Python itself would see.
    text = original.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n") + "\n"
    logical_lines, comments, t_prefixes = scan(text)
    # libcst fails on adjacent t-strings, and f-strings have the same grammar.
    text = "f".join(text[a + 1 : b] for a, b in pairwise([-1, *t_prefixes, len(text)]))
    tree = _parse(text, logical_lines, parser)
    module, statements = build_structure(tree, logical_lines)
    notes, tagged_side, plain_side = attach_notes(module, statements, comments, placement)
    return Document(
        path, data, encoding, lines, module,
        tuple(statements), tuple(comments), tuple(notes), tagged_side, plain_side, tree,
    )  # fmt: skip


def split_lines(text: str) -> tuple[str, ...]:
    """`str.splitlines` would also cut at form feed and U+2028, which end no line of Python."""
    return tuple(io.StringIO(text, newline=""))


def decode(data: bytes) -> tuple[str, str]:
    """The text, by its BOM or coding line, and the encoding that writes it back."""
    encoding = "utf-8"
    try:
        encoding = _declared_encoding(data)
        if _is_misdeclared(data, encoding):
            raise UnreadableSource(_MISDECLARED.format(encoding=encoding))
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableSource(_UNDECODABLE.format(encoding=encoding), line) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        if "missing encoding" in str(error):
            raise UnreadableSource(_UNDECODABLE.format(encoding=encoding)) from None
        raise UnreadableSource(_BAD_ENCODING.format(detail=error)) from None


def _is_misdeclared(data: bytes, encoding: str) -> bool:
    """An editor saved UTF-8 under an old coding line, so every note would be read as noise."""
    if codecs.lookup(encoding).name.startswith("utf-8") or not _decodes(data, "utf-8"):
        return False
    return any(layer.tag.encode() in data for layer in Layer) or not _decodes(data, encoding)


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def encode(text: str) -> bytes:
    """Text from an editor or a caller, as the bytes that its coding line promises."""
    data = text.encode("utf-8", "replace")
    try:
        return text.encode(_declared_encoding(data).removesuffix("-sig"), "replace")
    except (SyntaxError, LookupError, UnicodeError):
        return data  # `decode` names the fault.


def _declared_encoding(data: bytes) -> str:
    return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]


def _parse(text: str, logical_lines: Sequence[LogicalLine], parser: Parser | None) -> Tree:
    import libcst

    from annolint.source.syntax import Tree

    try:
        if parser:
            return parser(text, logical_lines)
        return Tree(libcst.parse_module(text), len(logical_lines))
    except (libcst.ParserSyntaxError, libcst.CSTLogicError, SyntaxError, ValueError) as error:
        raise _explain(text, logical_lines, error) from None


def _explain(text: str, logical_lines: Sequence[LogicalLine], error: Exception) -> UnreadableSource:
    """Python's own message is clearer and better placed than libcst's list of expected tokens."""
    from annolint.source.equality import python_tree

    detail = re.sub(r"\s+", " ", getattr(error, "message", str(error)))[:120]
    detail = detail.removeprefix("parser error: ").partition(" at byte range")[0]
    line = getattr(error, "raw_line", 1)
    try:
        python_tree(text)
    except SyntaxError as own:
        if any((own.lineno or 1) < at.line and at.end_line < line for at in logical_lines):
            # libcst read well past that line, which is only newer than this Python.
            return UnreadableSource(_SYNTAX_ERROR.format(detail=detail), line)
        reason = _SYNTAX_ERROR.format(detail=own.msg)
        return UnreadableSource(reason, own.lineno or 1, max(own.offset or 1, 1))
    except (ValueError, RecursionError, MemoryError) as own:
        return UnreadableSource(_SYNTAX_ERROR.format(detail=own))
    return UnreadableSource(_PARSER_GAP.format(detail=detail), line)
