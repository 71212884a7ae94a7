"""The numbers in a note, however written: `1e-6`, `10%`, `4K`, `两个`, `一万`, `一成`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

_NUMBER = re.compile(
    r"(?<![A-Za-z0-9_.])([0-9]{1,3}(?:,[0-9]{3})+|[0-9][0-9_]{0,30}(?:\.[0-9]{1,30})?)"
    r"(?:[eE]([-+]?[0-9]{1,3}))?(?![A-JL-Za-jl-z0-9_])(?: ?(%|万|[Kk](?![A-Za-z])))?"
)
_UNITS = {"%": (0.01,), "万": (1e4,), "k": (1000, 1024), "K": (1000, 1024), "": (1,)}
_DIGITS = {"两": 2} | {digit: value for value, digit in enumerate("零一二三四五六七八九")}
_PLACES = {"十": 10, "百": 100, "千": 1000}
_HAN = "零一二两三四五六七八九十百千万"
_HAN_NUMBER = re.compile(
    rf"(?<![{_HAN}第统归唯同单逐0-9])([{_HAN}]{{1,12}})"
    rf"(?:分之([{_HAN}]{{1,12}})|(成(?![不为分员立本功])|[个倍层头组名份位]))?"
)


def numbers(text: str) -> Iterator[float]:
    text = unicodedata.normalize("NFKC", text)
    for digits, exponent, unit in _NUMBER.findall(text):
        value = float(f"{re.sub('[,_]', '', digits)}e{exponent or 0}")
        yield from (float(f"{value * scale:.12g}") for scale in _UNITS[unit])
    for numeral, numerator, counter in _HAN_NUMBER.findall(text):
        whole = _han_value(numeral)
        if numerator and whole:
            yield _han_value(numerator) / whole
        elif counter == "成":
            yield whole / 10
        elif whole > 1 and (counter or _is_compound(numeral)):
            yield whole


def _is_compound(numeral: str) -> bool:
    """`三十二` and `一万` are numbers wherever they stand; `十分`, `万一` and `千万` are not."""
    return len(numeral) > 1 and numeral[0] not in "百千万" and not set(numeral) <= _DIGITS.keys()


def _han_value(numeral: str) -> int:
    total = group = digit = 0
    for character in numeral:
        if character in _DIGITS:
            digit = _DIGITS[character]
        elif character in _PLACES:
            group, digit = group + (digit or 1) * _PLACES[character], 0
        else:
            total, group, digit = (total + group + digit or 1) * 10_000, 0, 0
    return total + group + digit
