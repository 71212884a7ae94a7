"""What a note says, as far as drift needs to know."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from annolint.glossary import Glossary
from annolint.glossary.lookup import apply_fixes
from annolint.notes.tags import Layer
from annolint.source.document import Note

WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PUNCTUATION = re.compile(r"[\s,、。;:`]")
_CLAIM_FILLER = re.compile(
    r"图例|形状|维度|数据类型|类型|设备|张量|输入|输出|返回值?|结果|其中|分别|均|都|变为|[为是的和与]"
    r"|shape|dtype|device|input|output|returns?|[\W_]",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9_.])([0-9]{1,3}(?:,[0-9]{3})+|[0-9][0-9_]{0,30}(?:\.[0-9]{1,30})?)"
    r"(?:[eE]([-+]?[0-9]{1,3}))?(?![A-JL-Za-jl-z0-9_])(?: ?(%|万|[Kk](?![A-Za-z])))?"
)
_UNITS = {"%": (0.01,), "万": (1e4,), "k": (1000, 1024), "K": (1000, 1024), "": (1,)}
_HAN_NUMBER = re.compile(r"(?<![一二三四五六七八九十第])([两二三四五六七八九十])[个倍层头组名份位]")
_HAN_DIGITS = {"两": 2} | {digit: value for value, digit in enumerate("二三四五六七八九十", 2)}
# Names in code that the glossary, which lists terms of art, has no entry for.
_CODE_WORDS = {"偏置": "bias", "残差": "residual", "丢弃": "dropout", "掩码": "mask"}


def gist(text: str, glossary: Glossary) -> str:
    """The text less all that re-spacing, re-wrapping or `--fix` can change."""
    fixed = apply_fixes(text, glossary.find_wrong(text))
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", fixed)).rstrip(".")


def holds_only_claims(note: Note) -> bool:
    """Whether `verify` judges all that the note says."""
    spans = [stated.span for stated in note.claims] + [entry.span for entry in note.legend]
    if note.layer is not Layer.DATAFLOW or not spans:
        return False
    rest = list(note.text)
    for start, end in spans:
        rest[start:end] = " " * (end - start)
    return not _CLAIM_FILLER.sub("", "".join(rest))


def fold(word: str) -> str:
    """`LayerNorm` and `layer_norm` are one word."""
    return re.sub(r"[-_ ]", "", word.lower())


def words(text: str, glossary: Glossary) -> set[str]:
    """The folded words of a note, and the English for its Chinese terms."""
    found = set(WORD.findall(unicodedata.normalize("NFKC", text)))
    found.update(english for chinese, english in _CODE_WORDS.items() if chinese in text)
    for mention in glossary.find_mentions(text):
        found.update((mention.term.en, mention.term.abbreviation or ""))
    return {fold(word) for word in found} - {""}


def numbers(text: str) -> Iterator[float]:
    """The sizes of the numbers in a note, however written: `1e-6`, `10%`, `4K`, `两个`."""
    text = unicodedata.normalize("NFKC", text)
    for digits, exponent, unit in _NUMBER.findall(text):
        value = float(f"{re.sub('[,_]', '', digits)}e{exponent or 0}")
        yield from (float(f"{value * scale:.12g}") for scale in _UNITS[unit])
    yield from (_HAN_DIGITS[digit] for digit in _HAN_NUMBER.findall(text))
