"""The names from the code that a note is about, or ties its symbols to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from annolint.notes.model import Claim, Mention, Span, Tie
from annolint.notes.tags import Layer

_NAME = r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*"
_GREEK = "α-ωΑ-Ωϵϕℓ"
_SYMBOL = rf"[A-Za-z{_GREEK}][A-Za-z0-9{_GREEK}_^{{}}'′₀-₉ᵢⱼₖₜ̂̄]{{0,24}}"
IDENTIFIER = re.compile(rf"(?<![A-Za-z0-9_.]){_NAME}")
_LEADING_NAME = re.compile(rf"`?({_NAME})`?(?=\s*[:：=＝]|\s*[、，,（]|\s*[一-鿿])")
_LEFT_SIDE = re.compile(rf"\$?({_SYMBOL})\s*[=＝]")
_TIE = re.compile(
    rf"(?<![A-Za-z0-9{_GREEK}_^{{.])((?:{_SYMBOL}[$`]?\s?[、,，/和与]\s?[$`]?){{0,7}}?{_SYMBOL})[$`]?\s?"
    r"(分别)?(?:对应(?:于|着)?(?:代码[中里]的)?(?:变量|参数)?|↔)\s?[:：]?\s?"
    rf"((?:`?{_NAME}`?\s?[、,，/和与]\s?){{0,7}}`?{_NAME})"
)
_TENSOR_FACTS = (".shape", ".dtype", ".device", ".requires_grad", ".grad", ".size")
# English that Chinese notes use as words, not as variables.
_PROSE_WORDS = {
    "token", "tokens", "batch", "head", "heads", "query", "key", "value", "logit", "logits",
    "embedding", "attention", "mask", "padding", "loss", "expert", "layer", "channel", "patch",
    "cache", "dropout", "bias", "batch_size", "shape", "dtype", "device", "tensor", "buffer",
}  # fmt: skip
_FUNCTION_WORDS = {
    "softmax", "sigmoid", "softplus", "tanh", "relu", "gelu", "silu", "swish", "exp", "log",
    "sqrt", "sin", "cos", "mean", "topk", "matmul", "concat", "cat", "einsum", "layer_norm",
    "log_softmax", "cross_entropy", "requires_grad", "no_grad", "state_dict", "top_k", "top_p",
}  # fmt: skip
_SNAKE_CASE = re.compile(r"self\.|[a-z][a-z0-9]*_[a-z0-9_]{3,}$|[a-z][a-z0-9]{2,}_[a-z0-9_]+$")
_GOES_ON_IN_WORDS = re.compile(r" ?[一-鿿]| [A-Za-z]|[-(]")


def find_subjects(text: str, layer: Layer | None, claims: Sequence[Claim]) -> tuple[Mention, ...]:
    """Claimed tensors; else the name that opens the note, or that its formula defines."""
    targets = tuple(
        Mention(claim.target.partition("[")[0], claim.target_span)
        for claim in claims
        if claim.target and claim.target_span
    )
    if targets or claims or layer in (None, Layer.ENGINEERING):
        return targets
    if layer is Layer.ALGORITHM and (left := _LEFT_SIDE.match(text)):
        symbols = (left[1], left[1].partition("_")[0])
        for tie in find_ties(text):
            if tie.symbol in symbols:
                return (tie.variable,)
    leading = _LEADING_NAME.match(text)
    if leading is None:
        return ()
    name = leading[1]
    for fact in _TENSOR_FACTS:
        name = name.removesuffix(fact)
    return (Mention(name, Span(leading.start(1), leading.start(1) + len(name))),)


def is_certain_subject(
    subject: Mention, text: str, layer: Layer | None, claims: Sequence[Claim]
) -> bool:
    """Whether the subject can only be a name from the code, and no word or formula symbol."""
    start, end = subject.span
    if text.startswith(_TENSOR_FACTS, end) or text[start - 1 : start] == "`":
        return subject.name not in _FUNCTION_WORDS
    if claims:
        return subject.name.lower() not in ("input", "inputs", "output", "outputs", "result")
    is_formula = layer is Layer.ALGORITHM and text[end:].lstrip().startswith(("=", "＝"))
    return bool(_SNAKE_CASE.match(subject.name)) and not is_formula and not is_prose(subject, text)


def is_prose(mention: Mention, text: str) -> bool:
    """Whether it reads as a word: `i 对应 token 的位置`, `σ 对应 sigmoid`, `f 对应 SiLU`."""
    name = mention.name
    if name in _FUNCTION_WORDS or (name[0].isupper() and len(name) > 1 and "_" not in name):
        return True
    return name in _PROSE_WORDS and _GOES_ON_IN_WORDS.match(text, mention.span.end) is not None


@lru_cache(maxsize=64)
def find_ties(text: str) -> tuple[Tie, ...]:
    """`θ对应inv_freq`, `θ ↔ inv_freq`, and lists: `Q、K 分别对应 q、k`."""
    if "对应" not in text and "↔" not in text:
        return ()
    ties, position = [], 0
    while match := _TIE.search(text, position):
        symbols = list(re.compile(_SYMBOL).finditer(text, *match.span(1)))
        names = list(IDENTIFIER.finditer(text, *match.span(3)))
        listed = match[2] or re.fullmatch(r"[^,，]*", match[1])
        if not listed or len(names) < len(symbols):
            symbols = symbols[-1:]
        for symbol, name in zip(symbols, names, strict=False):
            variable = Mention(name[0], Span(*name.span()))
            ties.append(Tie(symbol[0], Span(*symbol.span()), variable))
            position = name.end()
    return tuple(ties)


def refers_to(subject: str, names: Iterable[str]) -> bool:
    """Whether one of the dotted `names` is the subject, or holds it: `proj.weight`, `self.proj`."""
    wanted = subject.removeprefix("self.") + "."
    return any(wanted.startswith(name.removeprefix("self.") + ".") for name in names)
