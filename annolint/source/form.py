"""A statement as tokens that no formatter can change.

Layout, brackets, trailing commas, type hints and the spelling of strings and numbers are left
out. The tokens of an expression are contiguous, so one can stand in for a name.
Baselines store digests of these tokens: a change to them needs a new baseline version.
"""

from __future__ import annotations

import warnings
from functools import partial
from itertools import groupby
from typing import Any, Literal, NamedTuple

import libcst as cst

from annolint.source.syntax import Syntax, child_fields, dotted_name

_SKIPPED = {"annotation", "returns"}
_BINDING_FIELDS = {"target", "name"}
_PASSES_BINDING = (cst.Tuple, cst.List, cst.Element, cst.StarredElement)
_OPERATORS = (cst.BaseBinaryOp, cst.BaseUnaryOp, cst.BaseCompOp, cst.BaseBooleanOp, cst.BaseAugOp)
_STRINGS = (cst.SimpleString, cst.ConcatenatedString, cst.FormattedString)
_LONGEST_NUMBER = 100


class Token(NamedTuple):
    kind: Literal["name", "bind", "member", "keyword", "number", "literal", "operator", "node"]
    """A `name` is read and a `bind` is assigned; both may be dotted. A `member` follows a call
    or subscript, as in `f(x).sum`. A `node` only gives structure."""
    text: str


class Form(NamedTuple):
    head: tuple[Token, ...]
    """The targets of an assignment, or all of a statement that has no value."""
    value: tuple[Token, ...] = ()

    @property
    def tokens(self) -> tuple[Token, ...]:
        return self.head + self.value


RETURN = (Token("node", "Return"),)
CALL = Token("node", "Call")
ATTRIBUTE = Token("node", "Attribute")
END = Token("node", ")")


def statement_form(syntax: Syntax, sort_keywords: bool = False) -> Form:
    """A `def` is only its decorators and name here; see `parameter_forms`."""
    node = syntax.node
    tokens = partial(_tokens, sort_keywords=sort_keywords)
    if type(node) is cst.Assign:
        return Form(tokens([t.target for t in node.targets], binds=True), tokens(node.value))
    if type(node) is cst.AnnAssign:
        return Form(tokens(node.target, binds=True), tokens(node.value))
    if type(node) is cst.Return:
        return Form(RETURN, tokens(node.value))
    if type(node) is cst.Expr:
        return Form((), tokens(node.value))
    if type(node) is cst.FunctionDef:
        return Form((Token("bind", node.name.value), *tokens(node.decorators)))
    if syntax.imports:
        return Form(tuple(Token("bind", name) for name in sorted(syntax.imports)))
    return Form(tokens(node))


def parameter_forms(syntax: Syntax) -> list[Form]:
    """Each parameter of a `def`, as an assignment of its default."""
    return [
        Form(_tokens(parameter.name, binds=True), _tokens(parameter.default))
        for parameter in syntax.parameter_nodes
    ]


def with_members(value: list[Token], members: list[str]) -> list[Token]:
    """The tokens of `value.a.b`."""
    if len(value) == 1 and value[0].kind == "name":
        return [Token("name", ".".join([value[0].text, *members]))]
    return [*[ATTRIBUTE] * len(members), *value, *(Token("member", name) for name in members)]


def _tokens(root: object, binds: bool = False, sort_keywords: bool = False) -> tuple[Token, ...]:
    tokens: list[Token] = []
    stack = [(root, binds)]
    while stack:
        item, binds = stack.pop()
        if type(item) is Token:
            tokens.append(item)
        elif isinstance(item, (tuple, list)):
            if sort_keywords:
                item = sorted(item, key=_keyword)
            stack.extend((child, binds) for child in reversed(item))
        elif isinstance(item, cst.CSTNode):
            stack.extend(reversed(_parts(item, binds)))
    return tuple(tokens)


def _keyword(node: object) -> str:
    return node.keyword.value if isinstance(node, cst.Arg) and node.keyword else ""


def _parts(node: cst.CSTNode, binds: bool) -> list[tuple[Any, bool]]:
    """The tokens and children that make up a node, each with whether it is assigned to."""
    if (plain := _plain_parts(node, binds)) is not None:
        return [(part, False) for part in plain]
    kind = type(node)
    parts: list[tuple[Any, bool]] = [(Token("node", kind.__name__), False)]
    for name in sorted(child_fields(kind) or ()):
        child = getattr(node, name)
        if name in _SKIPPED or not child or isinstance(child, cst.MaybeSentinel):
            continue
        parts.append((Token("node", f"{name}={child}" if type(child) is str else name), False))
        opens_binding = name in _BINDING_FIELDS and kind is not cst.AugAssign
        parts.append((child, opens_binding or (binds and kind in _PASSES_BINDING)))
    return [*parts, (END, False)]


def _plain_parts(node: cst.CSTNode, binds: bool) -> list[Any] | None:
    if isinstance(node, cst.Attribute) and not dotted_name(node):
        return [ATTRIBUTE, node.value, Token("member", node.attr.value)]
    if name := dotted_name(node):
        is_constant = name in ("True", "False", "None")
        return [Token("literal" if is_constant else "bind" if binds else "name", name)]
    if isinstance(node, cst.Call):
        return [CALL, node.func, node.args, END]
    if isinstance(node, cst.Arg):
        star = Token("operator", node.star) if node.star else None
        return [star, node.keyword and Token("keyword", node.keyword.value), node.value]
    if isinstance(node, (cst.Integer, cst.Float, cst.Imaginary)):
        is_long = len(node.value) > _LONGEST_NUMBER
        return [Token("number", node.value.lower() if is_long else repr(node.evaluated_value))]
    if isinstance(node, _OPERATORS):
        return [Token("operator", type(node).__name__)]
    return _string_parts(node) if isinstance(node, _STRINGS) else None


def _string_parts(node: Any) -> list[Any]:
    """The text and fields of a string, however it is quoted and cut into adjacent pieces."""
    literals: list[Any] = []
    while type(node) is cst.ConcatenatedString:
        literals.append(node.left)
        node = node.right
    pieces: list[Any] = []
    for literal in (*literals, node):
        if isinstance(literal, cst.SimpleString):
            pieces.append(_unescape(literal.raw_value, literal.prefix))
            continue
        for part in literal.parts:
            if type(part) is cst.FormattedStringText:
                text = part.value.replace("{{", "{").replace("}}", "}")
                pieces.append(_unescape(text, literal.prefix))
            else:
                pieces.append(part)
    parts: list[Any] = [Token("node", "Bytes" if "b" in node.prefix else "String")]
    for is_text, group in groupby(filter(None, pieces), lambda piece: type(piece) is str):
        run = list(group)
        parts += [Token("literal", "".join(run))] if is_text else run
    return [*parts, END]


def _unescape(text: str, prefix: str) -> str:
    if "r" in prefix or "\\" not in text:
        return text
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An invalid escape stays as it is written.
        return text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
