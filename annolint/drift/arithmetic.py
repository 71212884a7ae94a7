"""Whether an edit surely changed what a step computes, and did not just spell it another way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from annolint.source.form import ATTRIBUTE, CALL, END, Token

_LAYOUT_CALLS = {
    "view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "transpose",
    "permute", "movedim", "swapaxes", "rearrange",
}  # fmt: skip
_FUNCTIONS = {
    "abs", "clamp", "clip", "cos", "cumsum", "elu", "exp", "flip", "gelu", "leaky_relu", "log",
    "log_softmax", "max", "mean", "min", "relu", "rsqrt", "sigmoid", "silu", "sin", "softmax",
    "softplus", "sqrt", "square", "sum", "tanh", "tril", "triu",
}  # fmt: skip
_OPERATORS = {"Add", "Subtract", "Multiply", "Divide", "Power", "Minus", "Not", "BitInvert"}
_ONE_WAY = {Token("operator", name) for name in ("Subtract", "Divide", "MatrixMultiply")}
_JOINS = {"cat", "concat", "concatenate"}
_LIBRARIES = {"torch", "nn", "functional", "F", "math"}
_MOST_CALLERS = 8
_MINUS = Token("operator", "Minus")


def computes_otherwise(was: Sequence[Token], now: Sequence[Token]) -> bool:
    """An operation was only added, only dropped, or swapped for its like; or a number was."""
    old, new = _terms(was), _terms(now)
    lost, gained = Counter(old) - Counter(new), Counter(new) - Counter(old)
    if not (lost and gained):
        return any(map(_is_operation, lost + gained)) or _swaps_operands(was, now)
    if len(old) != len(new):
        return False
    return all(a == b or _are_rivals(a, b) for a, b in zip(old, new, strict=True))


def _swaps_operands(was: Sequence[Token], now: Sequence[Token]) -> bool:
    old, new = _one_way_operations(was), _one_way_operations(now)
    return any((right, operator, left) in new for left, operator, right in old - new)


def _one_way_operations(tokens: Sequence[Token]) -> set[tuple[int, Token, int]]:
    """Each `a - b`, `a / b` and `a @ b`, with a hash for each operand."""
    found = set()
    nodes: list[list[Token | int]] = [[]]
    for token in tokens:
        if token == END:
            parts = nodes.pop()
            if at := next((i for i, part in enumerate(parts) if part in _ONE_WAY), None):
                left, operator, right = parts[2 : at - 1], parts[at], parts[at + 2 :]
                assert isinstance(operator, Token)
                found.add((hash(tuple(left)), operator, hash(tuple(right))))
            nodes[-1].append(hash(tuple(parts)))
        elif _opens_node(token):
            nodes.append([token])
        else:
            nodes[-1].append(token)
    return found


def _opens_node(token: Token) -> bool:
    return token.kind == "node" and token.text[0].isupper() and token != ATTRIBUTE


def nests_otherwise(was: Sequence[Token], now: Sequence[Token]) -> bool:
    """The same parts, applied in another order: `x + f(norm(x))` and `norm(x + f(x))`."""
    return Counter(was) == Counter(now) and _nesting(was) != _nesting(now)


def joins_otherwise(was: Sequence[Token], now: Sequence[Token]) -> bool:
    """The same pieces, concatenated in another order."""
    old, new = _pieces(was), _pieces(now)
    return old != new and Counter(old) == Counter(new)


def _pieces(tokens: Sequence[Token]) -> list[Token]:
    """The names in the list that a `cat` is given, less those in the pieces' own calls."""
    joined = (token for token, callers in _with_callers(tokens) if _JOINS.intersection(callers[:1]))
    positional = takewhile(lambda token: token.kind != "keyword", joined)
    return [token for token in positional if token.kind == "name"]


def _nesting(tokens: Sequence[Token]) -> set[tuple[str, ...]]:
    return {callers for _, callers in _with_callers(tokens)}


def _is_operation(term: Token) -> bool:
    return term.text in (_OPERATORS if term.kind == "operator" else _FUNCTIONS)


def _are_rivals(old: Token, new: Token) -> bool:
    if old.kind == new.kind == "number":
        # `1` is `1.0`, and the axis `-1` may be the axis `2`.
        is_respelled = old.text.removesuffix(".0") == new.text.removesuffix(".0")
        return not is_respelled and old.text.startswith("-") == new.text.startswith("-")
    is_switch = {old.text, new.text} == {"True", "False"}
    return is_switch or (old.kind == new.kind and _is_operation(old) and _is_operation(new))


def _terms(tokens: Sequence[Token]) -> list[Token]:
    """Words, signed numbers and operators; `torch.exp(x)` and `x.exp()` have the same ones."""
    terms: list[Token] = []
    # Among the arguments of `view` and its like, many sizes and axes mean the same.
    outside = (t for t, callers in _with_callers(tokens) if _LAYOUT_CALLS.isdisjoint(callers))
    kept = (token for token in outside if token.kind not in ("node", "keyword"))
    for before, token in pairwise((END, *kept)):
        if token.kind == "number" and before == _MINUS:
            terms[-1] = Token("number", f"-{token.text}")
        elif token.kind in ("name", "member"):
            terms += (Token("name", w) for w in token.text.split(".") if w not in _LIBRARIES)
        else:
            terms.append(token)
    return terms


@dataclass
class _Node:
    """An open node of the token stream."""

    awaits_callee: bool
    callers: tuple[str, ...]
    attributes: int = 0


def _with_callers(tokens: Sequence[Token]) -> Iterator[tuple[Token, tuple[str, ...]]]:
    """Each token, with the names of the nearest functions that it is within the arguments of."""
    nodes = [_Node(False, ())]
    for token in tokens:
        node = nodes[-1]
        yield token, node.callers
        if token == END:
            nodes.pop()
        elif token == ATTRIBUTE:
            node.attributes += 1
        elif _opens_node(token):
            node.awaits_callee &= node.attributes > 0
            nodes.append(_Node(token == CALL, node.callers))
        elif node.awaits_callee and token.kind in ("name", "member"):
            node.attributes -= token.kind == "member"
            if not node.attributes:
                node.awaits_callee = False
                node.callers = (token.text.rpartition(".")[2], *node.callers[:_MOST_CALLERS])
