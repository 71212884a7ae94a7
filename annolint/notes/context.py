"""Reads the words that introduce a shape: whose it is, and whether they call it a shape."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from annolint.notes.model import Mention, Span
from annolint.notes.properties import read_dtype
from annolint.notes.writing import NAME, is_han, words

WINDOW = 100
"""How far from a shape the words about it can stand."""


class Link(enum.Enum):
    """What joins a shape to the words before it."""

    SHAPE = enum.auto()
    """`x.shape=`, `of shape`, `形状为`."""
    SIZE = enum.auto()
    """`size`, `dims`, `维度`: also said of kernels, images and the axes of an operation."""
    COLON = enum.auto()
    EQUALS = enum.auto()
    VERB = enum.auto()
    """`is`, `为`."""
    SPACE = enum.auto()


class Lead(NamedTuple):
    """The introduction of a shape or a property."""

    start: int
    link: Link
    targets: tuple[Mention, ...] = ()
    prose: str = ""
    """The rest of the clause, before the targets and the link."""
    dtype: Mention | None = None


_SIGN = re.compile(
    r"(?P<verb>\b(?:is|are|(?:will|should|must) be|becomes?)(?: now)?(?: an?)?"
    r"|(?:[均都皆应仍]|分别|依次)?(?:[为是]|变[为成]|保持))? *(?P<sign>:|==?)?$",
    re.ASCII,
)
_KEYWORD = re.compile(
    r"(?:(?P<dot>\.)|_|'s |的 *|\b(?P<phrase>(?:ha(?:s|ve)|with|of|in) )?(?:an? |[Tt]he )?)"
    r"(?:(?P<shape>[Ss]hape[sd]?|SHAPE)|[Ss]izes?(?:\(\))?|[Dd]ims?|[Dd]imensions?)"
    rf"(?: of(?: (?:the )?`*(?P<owner>{NAME})`*)?)?$"
    r"|的? *(?:(?P<han>形状|形如)|维度|尺寸|大小)(?:变化|[从由])?$",
    re.ASCII,
)
_KIND_OF_TENSOR = re.compile(
    r"(?<![\w.])(?:<?(?P<dtype>(?i:(?:torch\.)?(?:b?float|u?int|[bf][fp]|long|bool)\w*))>?"
    r"(?: [Tt]ensor| ?(?:类型)?的?张量)?|(?:torch\.)?[Tt]ensors?),?$",
    re.ASCII,
)
_TARGET = re.compile(rf"(?<![\w.'^])(`*)({NAME}'?)`* *$", re.ASCII)
_JOINER = re.compile(r"(?:\.shape *[=,、]|[,、/&和与及]|,? and) *$")
_CLAUSE_START = re.compile(r"[\s\S]*(?:[,;。|\n(\]):>→]|\. )")
_PROSE_WORDS = words(
    """a add after again all also an and are as at back be becomes before both broadcast broadcasts
    but by cast cat chunk concat concatenate convert current default dim dims downsample each e.g
    einsum else expand expect expected expects final finally flatten flattened for from get gets
    gives giving has here i.e if in into is it its just like matmul matrix mean merge new normalize
    note now of on only or original pad permute pool produces project rearrange reduce repeat reshape reshaped
    resize return returned returns same set shape size slice so softmax split squeeze stack still sum
    swap tensor tensors that the then these they this to transpose transposed unflatten unsqueeze
    upsample vector view was we where which with yields"""
)
_ROLE_WORDS = words("input inputs output outputs result results")
_OPENERS = words("now so here where and then")
_OPERATION = re.compile(
    r"(?:[-+*/@·×^]|经过?|通过|[做个过用]|\b(?:after|through|via|for|from|to|by|using|of))$"
)


def read_lead(text: str, floor: int, position: int) -> Lead:
    """Read backwards from `position`, no further than `floor`."""
    reader = _Backwards(text, max(floor, position - WINDOW), position)
    reader.skip(" `#\n")
    if reader.end == reader.floor:
        return Lead(position, Link.SPACE)
    kind = reader.take(_KIND_OF_TENSOR)
    link = _link(reader.take(_SIGN))
    keyword = reader.take(_KEYWORD)
    is_bare = link is Link.SPACE and keyword is None
    if keyword:
        is_shape = keyword["shape"] or keyword["han"] or keyword["dot"]
        is_assigned = link is Link.EQUALS and not reader.follows_name()
        if not is_shape and (is_assigned or keyword[0].startswith("_")):
            return Lead(position, Link.EQUALS, prose=keyword[0])
        link = Link.SHAPE if is_shape else Link.SIZE
        kind = kind or reader.take(_KIND_OF_TENSOR)
        labelled = reader.take(_SIGN)
        is_bare = not (labelled or keyword["phrase"] or keyword[0][0] in ".'的")
    dtype = None
    if kind and kind["dtype"] and read_dtype(kind["dtype"]):
        dtype = Mention(kind["dtype"], Span(*kind.span("dtype")))
    start = reader.start
    if keyword and keyword["owner"] and _is_name(keyword["owner"]):
        targets = [Mention(keyword["owner"], Span(*keyword.span("owner")))]
    elif keyword and keyword["dot"]:
        targets = reader.take_names(is_certain=True)
    else:
        targets = reader.take_names(is_certain=False)
        if targets and not _is_variable(reader, targets[0], link, is_bare):
            targets, reader.end, reader.start = [], start, start
    prose = reader.clause() or ("tensor" if kind and not targets and not keyword else "")
    return Lead(reader.start, link, tuple(targets), prose, dtype)


class _Backwards:
    """Takes words off the end of `text[floor:end]`; `start` is where the last taken began."""

    def __init__(self, text: str, floor: int, end: int) -> None:
        self.text = text
        self.floor = floor
        self.end = self.start = end

    def skip(self, characters: str = " ") -> None:
        self.end = self.floor + len(self.text[self.floor : self.end].rstrip(characters))

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.search(self.text, max(self.floor, self.end - 50), self.end)
        if match is None or not match[0]:
            return None
        self.end = match.start()
        self.start = match.end() - len(match[0].lstrip())
        self.skip()
        return match

    def follows_name(self) -> bool:
        return _TARGET.search(self.text, self.floor, self.end) is not None

    def take_names(self, is_certain: bool) -> list[Mention]:
        """`q` or a whole list, `q, k and v`, if it opens its clause."""
        names: list[Mention] = []
        end = self.end
        while match := _TARGET.search(self.text, self.floor, end):
            if not (match[1] or (is_certain and not names) or _is_name(match[2])):
                break
            before = self.text[self.floor : match.start()].rstrip(" ")
            joiner = _JOINER.search(self.text, self.floor, match.start())
            if names and not joiner and not _opens_clause(before):
                break
            names.insert(0, Mention(match[2], Span(*match.span(2))))
            self.end = self.start = match.start()
            if joiner is None:
                break
            end = joiner.start()
        return names

    def clause(self) -> str:
        before = self.text[self.floor : self.end]
        boundary = _CLAUSE_START.match(before)
        return before[boundary.end() if boundary else 0 :].strip(" `").lstrip("-* ")


def _link(sign: re.Match[str] | None) -> Link:
    if sign is None:
        return Link.SPACE
    return Link.VERB if sign["verb"] else Link.COLON if sign["sign"] == ":" else Link.EQUALS


def _opens_clause(before: str) -> bool:
    last = before[-1:]
    return last in ",;:.。|()]>→\n" or is_han(last) or before.lower() in _OPENERS


def _is_name(word: str) -> bool:
    """Capitalised words and acronyms are prose, and so are the usual verbs and particles."""
    if len(word) == 1:
        return True
    is_capitalised = word.isalpha() and len(word) > 2 and (word.istitle() or word.isupper())
    is_library = word.startswith(("torch.", "nn.", "F.", "np."))
    return not (is_capitalised or is_library or word.lower() in _PROSE_WORDS or read_dtype(word))


def _is_variable(reader: _Backwards, target: Mention, link: Link, is_bare: bool) -> bool:
    name, prose = target.name, reader.clause()
    if _OPERATION.search(prose) and link not in (Link.SHAPE, Link.SIZE):
        return False
    if reader.text[reader.start] == "`":
        return True
    if is_bare and (name in _ROLE_WORDS or (name == "a" and link is Link.SPACE)):
        return False
    if not prose or prose.lower() in _OPENERS or (prose.lower() in _ROLE_WORDS and "_" in name):
        return True
    if is_han(prose[-1]):
        return not (name.isupper() and name.isalpha() and len(name) > 1)
    return link is not Link.SPACE and name != "a" and (len(name) == 1 or not name.isalpha())
