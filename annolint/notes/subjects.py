"""The names from the code that a note is about, or ties its symbols to."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from annolint.notes.model import Claim, Mention, Span, Tie
from annolint.notes.tags import Layer
from annolint.notes.ties import find_ties, is_outright

__all__ = [
    "IDENTIFIER", "find_subjects", "find_ties", "is_certain_subject", "is_certain_tie",
    "is_label", "is_prose", "quoted_tensors", "refers_to",
]  # fmt: skip

_NAME = r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*"
IDENTIFIER = re.compile(rf"(?<![A-Za-z0-9_.]){_NAME}")
_LEADING_NAME = re.compile(rf"`?({_NAME})`?(?=\s*[:：=＝]|\s*[、，,（]|\s*[一-鿿])")
_LEFT_SIDE = re.compile(r"\$?([^\s=＝]{1,25})\s*[=＝]")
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
_ROLES = ("input", "inputs", "out", "output", "outputs", "result")
# Patterns that few notes need are compiled on first use.
_CODE_LIKE = r"self\.|[a-z]{2}[a-z0-9]*_[a-z0-9_]{2,}$"
# Papers name sizes as code does, whatever the code calls them: `n=seq_len`.
_SIZE_NAME = r"^(?:num|max)_|_(?:size|len|length|dim|rate|heads)$"
_QUOTED_TENSOR = (
    rf"(?<![A-Za-z0-9_.的])(?<!的 )({_NAME})\.shape ?[=＝]"
    rf"|(?:dtype|device) ?[=＝] ?({_NAME})\.(?:dtype|device)"
)
_GOES_ON_IN_WORDS = re.compile(r" ?[一-鿿]| [A-Za-z]|[-(]")


def find_subjects(text: str, layer: Layer | None, claims: Sequence[Claim]) -> tuple[Mention, ...]:
    """Claimed tensors; else the name that opens the note, or that its formula defines."""
    targets = tuple(
        Mention(claim.target.partition("[")[0], claim.target_span)
        for claim in claims
        if claim.target and claim.target_span
    )
    if any(name == "out" for name, _ in targets) and re.search(r"(?a)\bin(?:put)? ?[:：]", text):
        targets = tuple(target for target in targets if target.name not in _ROLES)
    if targets or claims or layer in (None, Layer.ENGINEERING):
        return targets
    if layer is Layer.ALGORITHM and (left := _LEFT_SIDE.match(text)):
        symbols = (left[1], left[1].partition("_")[0])
        for tie in find_ties(text):
            if tie.symbol in symbols and is_outright(tie, text):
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
    end = subject.span.end
    if _is_marked_as_code(subject, text):
        return subject.name not in _FUNCTION_WORDS
    if claims:
        return subject.name.lower() not in _ROLES
    is_formula = layer is Layer.ALGORITHM and text[end:].lstrip().startswith(("=", "＝"))
    return bool(_SNAKE_CASE.match(subject.name)) and not is_formula and not is_prose(subject, text)


def is_prose(mention: Mention, text: str) -> bool:
    """Whether it reads as a word: `i 对应 token 的位置`, `σ 对应 sigmoid`, `f 对应 SiLU`."""
    name = mention.name
    if name in _FUNCTION_WORDS or (name[0].isupper() and len(name) > 1 and "_" not in name):
        return True
    return name in _PROSE_WORDS and _GOES_ON_IN_WORDS.match(text, mention.span.end) is not None


def is_label(subject: Mention, text: str, exists: Callable[[str], bool], is_nameless: bool) -> bool:
    """Whether a shape's name is the paper's and not the code's: `W`, `h_t` for `h`, `weight`.

    Any word may label a result that is nameless, having no variable of its own.
    """
    name = subject.name
    if _is_marked_as_code(subject, text) or "." in name:
        return False
    if is_nameless:
        return True
    stem, _, index = name.rpartition("_")
    if stem and (len(index) == 1 or index in ("prev", "next")) and exists(stem):
        return True
    is_spelt_out = name in ("query", "key", "value") and exists(name[0])
    return (
        is_spelt_out
        or name in ("weight", "bias")
        or re.match(r"[A-Z](?![a-z]{2})", name) is not None
    )


def _is_marked_as_code(mention: Mention, text: str) -> bool:
    start, end = mention.span
    return text.startswith(_TENSOR_FACTS, end) or text[start - 1 : start] == "`"


def is_certain_tie(tie: Tie, text: str, layer: Layer | None) -> bool:
    """Whether the variable can only be a name from the code: `θ 即 rope_freqs`, not `h: hidden`."""
    name = tie.variable.name
    if is_prose(tie.variable, text):
        return False
    if is_outright(tie, text):
        return True
    is_size = "." not in name and re.search(_SIZE_NAME, name)
    return layer is Layer.ALGORITHM and bool(re.match(_CODE_LIKE, name)) and not is_size


def quoted_tensors(text: str) -> Iterator[Mention]:
    """The `x` of `dtype=x.dtype`, and of an `x.shape=…` that holds in one case only."""
    for match in re.finditer(_QUOTED_TENSOR, text):
        group = match.lastindex or 0
        if match[group] not in (*_ROLES, "model", "weight", "bias", "autocast"):
            yield Mention(match[group], Span(*match.span(group)))


def refers_to(subject: str, names: Iterable[str]) -> bool:
    """Whether one of the dotted `names` is the subject, or holds it: `proj.weight`, `self.proj`."""
    wanted = subject.removeprefix("self.") + "."
    return any(wanted.startswith(name.removeprefix("self.") + ".") for name in names)
