"""One axis of a shape: how it may be written, and how much it looks like an axis."""

from __future__ import annotations

import enum
import re
from functools import lru_cache

from annolint.notes.expressions import parse_expression
from annolint.notes.writing import has_han, words

MAX_AXIS_LENGTH = 80


class Look(enum.Enum):
    SIZE = enum.auto()
    """`B`, `seq_len`, `2*hidden`, `帧数`: hardly anything but a size."""
    NUMBER = enum.auto()
    WILDCARD = enum.auto()
    NAME = enum.auto()
    """Could be either."""
    FIELD = enum.auto()
    """`loss`, `x`, `start`: an element of a tuple rather than a size."""


_SIZE_WORDS = words(
    """anchors b batch batches batchsize beam beams bins blocks bs bsz bz ch chan channel channels
    chunks classes codebooks cols columns count d depth dim dimension dimensions dims dk dmodel dv
    edges emb embd embed experts feat feats features frames freq groups hd head heads height hid
    hidden hw kernels klen layers len length levels mels n nb nc nh nhead nheads nodes num number
    patches points positions qlen queries rank rows samples seq seqlen sequence size slen steps sz
    time timesteps tokens topk vocab width windows"""
)
_FIELD_WORDS = words(
    """alpha attentions attn begin beta bias bottom cache cell col column cos cx cy data dtype dx dy
    end first gamma gate grad high i id ids idx image imag img index indices input inputs j key keys
    label labels last left lo logit logits loss low mask max mean min name offset out output outputs
    prob probs query real residual result right row scale score scores second shift sigma sin start
    state states std stop target top u up value values var weight weights x x0 x1 x2 xmax xmin y y0
    y1 y2 ymax ymin z"""
)
_NOT_IN_AXES = words(
    """also an and any are as at be bool but by callable can default deprecated dict e.g e.g. eg etc
    false float for from i.e i.e. ie if inf int is it list may no none not on only optional see should since
    str tensor that the this to todo true tuple use used we when which will with"""
)
_HAN_SIZE_ENDINGS = (*"数维度长宽高量批", "大小", "尺寸", "通道", "批次", "时间步", "序列", "数目")
_HAN_PROSE = re.compile(
    "[是为了在把将即如或和与见不可这若]|参数$|函数$|系数$|分数$|梯度$|[向张变]量$|[值差]$"
)
_SPACED_OPERATOR = re.compile(r" *(\*\*|//|[-+*/×·^%=]) *|(?<=\() +| +(?=\))")
_BOUND = re.compile(r"(.+?) ?\((?:= ?([^()]+)|([0-9]+))\)")
_APPLIED = re.compile(r"\w+\([\w*/+-]+\)")
_PHRASE = re.compile(r"(?:# ?)?[\w'./*+-]+(?: [\w'./*+-]+){0,3}")
_SYMBOL_PAIR = re.compile(r"[BCDHNSTW]{2}|[CDHLMNW][hwqkvp]|n[HW]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")


def is_variadic(dim: str) -> bool:
    """Whether the axis stands for any number of axes: `...`, `*`, `*batch`."""
    return dim in ("...", "…", "……", "..") or dim.startswith("*")


def is_wildcard(dim: str) -> bool:
    """Whether the axis matches any size; variadic ones do too."""
    return dim in ("?", "_", "-1") or is_variadic(dim)


@lru_cache(maxsize=4096)
def read_axis(written: str) -> tuple[str, Look] | None:
    """The axis in its standard spelling and its look, or None if no axis is written so."""
    if len(written) > MAX_AXIS_LENGTH or _is_sentence(written):
        return None
    dim = _SPACED_OPERATOR.sub(r"\1", " ".join(written.split()))
    if is_wildcard(dim):
        is_plain = not dim.startswith("*") or dim == "*" or dim.lstrip("*").isidentifier()
        return (dim, Look.WILDCARD) if is_plain else None
    if (bound := _BOUND.fullmatch(dim)) and (bound[2] or parse_expression(dim) is None):
        dim = f"{bound[1]}={bound[2] or bound[3]}"
    looks = [_look(side) for side in dim.split("=")]
    if len(looks) > 2 or None in looks or looks[0] is None:
        return None
    return dim, Look.SIZE if Look.SIZE in looks else looks[0]


def _is_sentence(written: str) -> bool:
    return not _NOT_IN_AXES.isdisjoint(written.lower().split())


def _look(dim: str) -> Look | None:
    if dim.startswith("-") or re.search(r"(?<![\w.])[0-9]*\.[0-9]|[0-9][eE]-|%$|π|\.\.\w", dim):
        return None
    expression = parse_expression(dim)
    if expression is not None:
        names = expression.names
    elif (_PHRASE.fullmatch(dim) and not re.match(r"[0-9]+ |\.", dim)) or re.fullmatch(
        r"(?:[A-Za-z]'*)+", dim
    ):
        names = (dim,)
    else:
        # `pad(L)` is a free axis among sizes, and no reason to take a list for a shape.
        return Look.FIELD if _APPLIED.fullmatch(dim) else None
    looks = {_name_look(name) for name in names}
    if None in looks:
        return None
    if Look.FIELD in looks and len(looks) == 1:
        return Look.FIELD
    return Look.SIZE if Look.SIZE in looks else Look.NAME if looks else Look.NUMBER


def _name_look(name: str) -> Look | None:
    if has_han(name):
        if len(name) > 16:
            return None
        if _HAN_PROSE.search(name):
            return Look.FIELD
        is_size = name.endswith(_HAN_SIZE_ENDINGS) or not _SIZE_WORDS.isdisjoint(
            _WORD.findall(name)
        )
        return Look.SIZE if is_size else Look.NAME
    lowered = name.lower()
    if name.startswith(("torch.", "np.", "nn.")):
        return None
    if lowered in _FIELD_WORDS:
        return Look.NAME if len(name) == 1 and name.isupper() else Look.FIELD
    parts: list[str] = _WORD.findall(name)
    if not parts:
        return Look.NAME
    lowered_parts = [part.lower() for part in parts]
    if lowered_parts[-1] in ("idx", "id", "index") and len(parts) > 1 and parts[0] != "num":
        return Look.FIELD
    if lowered_parts[-1] in _FIELD_WORDS and len(parts[-1]) > 3 and not _counts(lowered_parts[0]):
        return Look.FIELD
    if not _SIZE_WORDS.isdisjoint(lowered_parts) or "shape" in parts or lowered == "top_k":
        return Look.SIZE
    is_symbol = len(parts[0]) == 1 and (parts[0].isupper() or parts[0] in "chlmstw")
    return Look.SIZE if is_symbol or _SYMBOL_PAIR.fullmatch(name) else Look.NAME


def _counts(word: str) -> bool:
    return word in ("n", "num", "nb", "number", "d", "dim", "len", "max", "total") or len(word) == 1
