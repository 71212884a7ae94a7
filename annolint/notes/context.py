"""Reads the words around a would-be shape: whose it is, and whether it is a shape at all."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from annolint.notes.model import Mention, Span
from annolint.notes.properties import read_dtype
from annolint.notes.writing import NAME, is_han, words

WINDOW = 100
"""How far before a shape its introduction can start."""


class Link(enum.Enum):
    """What joins a shape to the words before it."""

    KEYWORD = enum.auto()
    """`x.shape=`, `of shape`, `形状为`."""
    COLON = enum.auto()
    EQUALS = enum.auto()
    VERB = enum.auto()
    """`is`, `为`."""
    SPACE = enum.auto()


class Lead(NamedTuple):
    """The introduction of a shape or a property."""

    start: int
    link: Link
    targets: tuple[Mention, ...]
    prose: str
    """The rest of the clause, before the targets and the link."""
    dtype: Mention | None = None


_LINK = re.compile(
    r"(?:(?P<keyword>(?:\.|'s |的 *|(?<![A-Za-z0-9_])(?:(?:ha(?:s|ve)|with|(?:is |are )?of|in) (?:an? |the )?)?)"
    r"(?i:shape[sd]?|sizes?(?:\(\))?|dims?|dimensions?)|的? *(?:形状|维度|尺寸|大小)|形如)"
    r"(?: of (?:the )?(?P<owner>" + NAME + r"))?(?: of)? *)?"
    r"(?P<verb>(?<![A-Za-z0-9_])(?:is|are|(?:will|should|must) be|becomes?)(?: now)?(?: an?)?"
    r"|[均都皆应仍]?(?:[为是]|变[为成]|保持))? *(?P<sign>:|==?)? *$"
)
_TARGET = re.compile(rf"(?<![A-Za-z0-9_.'])`*({NAME}'?)`* *$")
_JOINER = re.compile(r"(?:[,、/&和与及]|\band) *$")
_CLAUSE_START = re.compile(r"[\s\S]*(?:[,;。|\n(\]):>→]|\. )")
_PROSE_WORDS = words(
    """a add after again all also an and are as at back be becomes before both broadcast broadcasts
    but by cast cat chunk concat concatenate convert current default downsample each e.g einsum else
    expand expect expected expects final finally flatten flattened for from get gets gives giving
    has here i.e if in into is it its just like matmul matrix mean merge new normalize note now of
    on only or original pad permute pool produces project reduce repeat reshape reshaped resize
    return returned returns same shape size slice so softmax split squeeze stack still sum swap
    tensor tensors that the then these they this to transpose transposed unflatten unsqueeze
    upsample vector view was we where which with yields"""
)
_ROLE_WORDS = words("input inputs output outputs result results")
_OPERATION_BEFORE = ("经过", "通过", "经", "after", "through", "via", "for", "by", "using", "of")


def read_lead(text: str, floor: int, position: int) -> Lead:
    """Read backwards from `position`, no further than `floor`."""
    floor = max(floor, position - WINDOW)
    end = floor + len(text[floor:position].rstrip(" `\n"))
    end, dtype = _dtype_before(text, floor, end)
    link = _LINK.search(text, max(floor, end - 60), end)
    assert link is not None
    kind = _kind(link)
    if link["owner"]:
        targets = [Mention(link["owner"], Span(*link.span("owner")))]
        start = link.start()
    else:
        start, dtype_before_link = _dtype_before(text, floor, link.start())
        dtype = dtype or dtype_before_link
        start, targets = _names_before(text, floor, start)
    prose = _clause(text[floor:start])
    keyword = (link["keyword"] or "").strip()
    if targets and not _is_variable(targets[0].name, prose, keyword, kind):
        start, targets = link.start(), []
        prose = _clause(text[floor:start])
    if kind is Link.KEYWORD and not _is_shape_keyword(keyword, prose, targets):
        kind, prose = Link.SPACE, _clause(text[floor:end].rstrip(" :="))
        start, targets = position, []
    return Lead(min(start, position), kind, tuple(targets), prose, dtype)


def _kind(link: re.Match[str]) -> Link:
    if link["keyword"]:
        return Link.KEYWORD
    if link["verb"]:
        return Link.VERB
    return {":": Link.COLON, None: Link.SPACE}.get(link["sign"], Link.EQUALS)


def _clause(before: str) -> str:
    boundary = _CLAUSE_START.match(before)
    return before[boundary.end() if boundary else 0 :].strip(" -*`")


def _dtype_before(text: str, floor: int, end: int) -> tuple[int, Mention | None]:
    """Step back over the `float32` of `x: float32 (B, T)` or `bool tensor of shape (B, T)`."""
    word = re.search(
        r"(?<![\w.])<?([A-Za-z][\w.]*?)>?(?: tensor)?,? *$", text[floor:end][-40:], re.ASCII
    )
    if word is None or word[1] in ("model", "half", "double") or not read_dtype(word[1]):
        return end, None
    offset = max(floor, end - 40)
    return offset + word.start(), Mention(
        word[1], Span(offset + word.start(1), offset + word.end(1))
    )


def _names_before(text: str, floor: int, end: int) -> tuple[int, list[Mention]]:
    """`q` or a whole list, `q, k and v`, if it opens its clause."""
    names: list[Mention] = []
    start = end
    while match := _TARGET.search(text, floor, end):
        if names and not _is_name(match[1]):
            break
        names.insert(0, Mention(match[1], Span(*match.span(1))))
        start = match.start()
        joiner = _JOINER.search(text, floor, start)
        if joiner is None:
            break
        end = joiner.start()
    before = text[floor:start].rstrip(" ")
    if len(names) > 1 and before[-1:].isascii() and (before[-1:].isalnum() or before[-1:] == "="):
        return names[1].span.start, names[1:]
    return start, names


def _is_name(word: str) -> bool:
    if len(word) == 1:
        return True
    is_ordinary = word.isalpha() and len(word) > 2 and (word.istitle() or word.isupper())
    return not (is_ordinary or word.lower() in _PROSE_WORDS or read_dtype(word))


def _is_variable(name: str, prose: str, keyword: str, link: Link) -> bool:
    if keyword.startswith("."):
        return True
    if (
        not _is_name(name)
        or name.endswith(("_shape", "_size"))
        or name.startswith(("torch.", "nn."))
    ):
        return False
    if name in _ROLE_WORDS and (
        link is Link.SPACE or (keyword[:1].isalpha() and keyword.isascii())
    ):
        return False
    if name == "a" and link is Link.SPACE and prose:
        return False
    if prose.lower().endswith(_OPERATION_BEFORE) and link in (Link.SPACE, Link.COLON):
        return False
    if not prose or is_han(prose[-1]) or prose.lower() in ("now", "so", "here", "where", "and"):
        return name.isupper() == (len(name) == 1 and name.isupper()) or "_" in name or not prose
    return link is not Link.SPACE and (len(name) == 1 or not name.isalpha())


def _is_shape_keyword(keyword: str, prose: str, targets: list[Mention]) -> bool:
    """`size` and `维度` are also said of kernels, images and the axes that an operation works on."""
    if "shape" in keyword.lower() or "形" in keyword or keyword.startswith("."):
        return True
    subject = targets[-1].name if targets else prose
    if SETTING.search(subject) or subject.endswith(("image", "batch", "图像", "图片")):
        return False
    return bool(targets) or not prose or " " in keyword or bool(RESULT.search(prose))


SETTING = re.compile(
    r"(?i)(?<![a-z])(?:kernels?|strides?|pad(?:ding)?s?|dilations?|windows?|patch|ratios?|scales|"
    r"betas|axes|axis|dims?|dimensions?|order|perm|range|interval|version|default|resolution)"
    r"(?:[ _]sizes?)?$"
    r"|(?:卷积核|核|步长|步幅|填充|窗口|比例|顺序|轴|范围|区间|默认|分辨率|文献|论文|公式|坐标|位置|下标|取值)"
    r"(?:大小|尺寸)?(?:分别|依次)?$"
)
RESULT = re.compile(
    r"(?i)(?:(?<![a-z])(?:(?:in|out)puts?|out|results?|returns?|gives|get|now|tensor"
    r"|(?:reshaped?|view|flatten|expand|broadcast|permute|transpose)(?: \w+)?(?: (?:to|as|into))?)"
    r"|输[入出]|得到|结果|返回|[后成]|张量|特征图?|此时|现在|最终|展平)$"
)
