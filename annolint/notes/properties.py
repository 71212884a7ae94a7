"""Finds what a note states of a tensor besides its shape: dtype, device and `requires_grad`."""

from __future__ import annotations

import re
from typing import NamedTuple

from annolint.notes.model import MODEL_DTYPE, Span
from annolint.notes.writing import NAME, words

TORCH_DTYPES = words(
    """bfloat16 bool complex32 complex64 complex128 float16 float32 float64 float8_e4m3fn
    float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2 int8 int16 int32
    int64 uint8 uint16 uint32 uint64"""
)
_DTYPES = {name: name for name in TORCH_DTYPES} | {
    **dict.fromkeys(("fp16", "f16", "half", "halftensor"), "float16"),
    **dict.fromkeys(("fp32", "f32", "floattensor"), "float32"),
    **dict.fromkeys(("fp64", "f64", "double", "doubletensor"), "float64"),
    **dict.fromkeys(("i64", "long", "longtensor"), "int64"),
    **dict.fromkeys(("boolean", "booltensor", "布尔"), "bool"),
    **dict.fromkeys(("model", "模型精度"), MODEL_DTYPE),
    "bf16": "bfloat16",
    "i32": "int32",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
# Without the prefix, `float` and `int` name a kind of number and no one dtype.
_PREFIXED_DTYPES = {"float": "float32", "int": "int32", "short": "int16"}
DTYPE_WORD = r"(?:torch\.)?(?:(?:b?float|[uq]{0,2}int|complex|[bnt]?f|fp)(?:4|8|16|32|64|128)|bool)"
"""The pattern of a word that can only be a dtype, torch's or not."""
_KEYS = {"type": "dtype", "数据类型": "dtype", "类型": "dtype", "精度": "dtype", "设备": "device"}
_STATED = re.compile(
    r"(?:(?<![A-Za-z0-9_])(dtype|device|requires_grad)|(数据类型|类型|精度|设备|\btype(?= *[:=]))"
    r"|(?<=,) *(?=[均都][为是]))"
    r" *(?:(均|都)? *(?:==?|:|为|是|is |are ))? *"
)
_SAME_AS = re.compile(
    rf"(?:同|跟?随|(?:the )?same as |as |like |follows |matches ) *({NAME})|[与和] *({NAME}) *(?:相同|一致)"
)
_VALUE = re.compile(rf"['\"]?(cuda:[0-9]+|{NAME}|模型精度|布尔型?)['\"]?")
_CAST = re.compile(rf" *(?:[-=]+>|→) *{_VALUE.pattern}(?![\w.]| *[:=(\[])")
_DEVICE = re.compile(r"cpu|meta|(?:cuda|mps|xpu|npu)(?::[0-9]+)?")
_LOOSE = re.compile(rf" *[,|(\[:]? *(?:on |[的为是] *)?{_VALUE.pattern}")
_ENDS_VALUE = re.compile(
    r"[ `]*(?:$|[,;|。、()\]\n]|\.(?!\w)|[-—] |dtype|device|requires_grad|on )"
)
_GOES_ON = re.compile(r" *(?:/|或|时|or\b|if\b|when\b|\( *(?:或|or\b))")

_NOUN = re.compile(r" *(?:tensor|mask|张量|掩码|类型|的(?!.{1,2}倍|一半))")
_IN_SENTENCE = re.compile(r" *(?:(?:is|would|will|can|may|to|for|in|overflows?)\b|[下会的时])")


class Property(NamedTuple):
    key: str
    """`dtype`, `device` or `requires_grad`."""
    value: str | bool
    span: Span
    value_span: Span
    is_shared: bool = False
    """Said of all the tensors before it: `dtype 均为 float32`."""


def read_dtype(written: str) -> str | None:
    name = written.lower().removesuffix("型")
    bare = name.removeprefix("torch.")
    return _DTYPES.get(bare) or (_PREFIXED_DTYPES.get(bare) if bare != name else None)


def find_properties(text: str) -> list[Property]:
    """Those stated with their key, as in `dtype=bf16` and `设备同 x`."""
    found = []
    for stated in _STATED.finditer(text):
        key = stated[1] or _KEYS.get(stated[2], "dtype")
        value: str | bool | None
        if (stated[1] or stated[2]) and (match := _SAME_AS.match(text, stated.end())):
            other = (match[1] or match[2]).removesuffix(f".{key}")
            value = None if key == "requires_grad" or other == "the" else f"{other}.{key}"
        elif match := _VALUE.match(text, stated.end()):
            match = _CAST.match(text, match.end()) or match
            value = _value(key, match[1])
        if match and value is not None and not _GOES_ON.match(text, match.end()):
            span = Span(stated.start(), match.end())
            found.append(
                Property(key, value, span, Span(*match.span(match.lastindex or 0)), bool(stated[3]))
            )
    return found


def find_loose_properties(text: str, position: int) -> list[Property]:
    """Those that follow a shape or a name with no key: `(B, T) int64, cuda`."""
    found = []
    while match := _LOOSE.match(text, position):
        key = "device" if _DEVICE.fullmatch(match[1].lower()) else "dtype"
        value = match[1].lower() if key == "device" else read_dtype(match[1])
        position = match.end()
        if _CAST.match(text, position):
            break
        is_plain_word = match[1] in ("half", "long", "double", "meta")
        if value is None or match[1] == "model" or _GOES_ON.match(text, position):
            break
        is_before_noun = not is_plain_word and _NOUN.match(text, position)
        is_before_prose = match[1][-1].isdigit() and not _IN_SENTENCE.match(text, position)
        if not (_ENDS_VALUE.match(text, position) or is_before_noun or is_before_prose):
            break
        found.append(Property(key, value, Span(*match.span(1)), Span(*match.span(1))))
    return found


def _value(key: str, written: str) -> str | bool | None:
    if key == "requires_grad":
        return {"true": True, "false": False}.get(written.lower())
    if written.endswith(f".{key}"):
        return written
    if key == "dtype":
        return read_dtype(written)
    return written.lower() if _DEVICE.fullmatch(written.lower()) else None
