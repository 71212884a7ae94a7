"""What a note says, as far as drift needs to know."""

from __future__ import annotations

import re
import unicodedata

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
# Names in code that the glossary, which lists terms of art, has no entry for.
_CODE_WORDS = {
    "偏置": "bias", "残差": "residual", "丢弃": "dropout", "掩码": "mask", "归一化": "norm",
    "共享": "shared", "缓存": "cache", "截断": "clamp", "均值": "mean", "平均": "mean",
    "上三角": "triu", "下三角": "tril",
}  # fmt: skip
STRIDE = "::"
"""Stands for a slice's step, as in `x[..., ::2]`, among the words of a note or of a change."""
_PAIRING = re.compile("[前后]一?半|两半|对半|相邻|交错|奇数|偶数|奇偶")
RANK = "<>"
"""Stands for the direction of a `topk` or a `sort`."""
_RANKING = re.compile("最[高低大小]|[升降]序|从[高低大小]到")
_JOINING = re.compile("拼|concat")
_PLACE = re.compile("[前后][面部]|最[前后]|在[前后]|之[前后]|开头|末尾|首位|[顺次]序")
_POSITIONS = re.compile("位置(?:向量|编码|嵌入)")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STEMS = {"masked": "mask", "pos": "position", "positional": "position", "positions": "position"}
_HOLDERS = {"emb", "embed", "embedding", "embeddings", "encoding", "table", "layer"}
_ORDER = re.compile("(?<![优预事原])先|之[前后]|然后|最后(?!一)|[顺次]序|依次|[前后]置|末尾")
_CLAUSE_END = re.compile(r"[,。;:!?()\n]")
_DENIAL = re.compile("(?:没有|不(?:带|加|做|含|用|使用|减)|无(?![法论需须]))(.{1,20})")
_CONDITION = re.compile("[若就会则时的]|如果|否则")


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
    if _PAIRING.search(text):
        found.add(STRIDE)
    if _RANKING.search(text):
        found.add(RANK)
    for mention in glossary.find_mentions(text):
        found.update((mention.term.en, mention.term.abbreviation or ""))
    return {fold(word) for word in found} - {""}


def name_parts(name: str) -> list[str]:
    """`masked_fill` has `mask` and `fill`."""
    return [_STEMS.get(part, part) for part in map(fold, _NAME_PART.findall(name))]


def speaks_of_part(text: str, attribute: str, glossary: Glossary) -> bool:
    """Whether a note gives the attribute's name, or every telling word of it: `pos_embed`."""
    said = words(text, glossary) | ({"position"} if _POSITIONS.search(text) else set())
    parts = set(name_parts(attribute)) - _HOLDERS
    is_named = fold(attribute) in said or (bool(parts) and parts <= said)
    return is_named and parts.isdisjoint(denied_words(text, glossary))


def places_pieces(text: str) -> bool:
    """Whether a note says where a piece goes in a concatenation: `拼在最前面`."""
    return any(_JOINING.search(clause) and _PLACE.search(clause) for clause in _clauses(text))


def speaks_of_order(text: str) -> bool:
    return _ORDER.search(text) is not None


def denied_words(text: str, glossary: Glossary) -> set[str]:
    """What a note flatly says is absent: `没有共享专家`, but not `没有掩码时`."""
    denials = (_DENIAL.search(clause) for clause in _clauses(text) if not _CONDITION.search(clause))
    return {word for denial in denials if denial for word in words(denial[1], glossary)}


def _clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(unicodedata.normalize("NFKC", text))
