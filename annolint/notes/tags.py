"""The four layer tags, their near misses, and the comments that are directives to tools."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple


class Layer(str, enum.Enum):
    STRUCTURE = "结构层"
    DATAFLOW = "数据流层"
    ALGORITHM = "算法层"
    ENGINEERING = "工程层"

    @property
    def tag(self) -> str:
        return f"【{self.value}】"


class Tag(NamedTuple):
    """The label that opens a comment; `start` and `end` index the comment, `#` included."""

    layer: Layer | None
    nearest: Layer
    start: int
    end: int


_LAYERS = {layer.tag: layer for layer in Layer}
_OTHER_NAMES = {
    Layer.STRUCTURE: ("结构", "結構層", "架构层", "模块层", "structure"),
    Layer.DATAFLOW: ("数据流", "數據流層", "数据层", "张量层", "形状层", "dataflow", "data flow"),
    Layer.ALGORITHM: ("算法", "算法層", "公式层", "数学层", "原理层", "algorithm"),
    Layer.ENGINEERING: ("工程", "工程層", "实现层", "engineering"),
}
# Parts of a network that are one character away from a layer name, and no typo of it.
_NETWORK_PARTS = {"算子层", "加法层", "乘法层", "除法层", "减法层", "语法层", "解构层", "重构层"}
_LABEL = re.compile(
    r"#[#\s]*(?P<tag>"
    r"(?:[-*>_`\d.、)]{1,4} ?(?=【))?"
    r"(?P<open>[【\[［〖〔「(（<《])(?P<name>[^【】\[\]［］〖〗〔〕「」()（）<>《》]{1,12})[】\]］〗〕」)）>》]"
    r"|【?(?P<bare>结构层|数据流层|算法层|工程层)(?:[】:：]|(?<=【...)|(?<=【....)))"
)
_DIRECTIVE = re.compile(
    r"#!|#\s*(?:noqa\b|nosec\b|pragma\b|-\*-|%%|(?:end)?region\b|(?:en)?coding[:=]"
    r"|(?:annolint|type|fmt|yapf|isort|ruff|flake8|pylint|mypy|pyright|ty|codespell|vim)\s*[:：])",
    re.IGNORECASE,
)
_PLACEMENT = re.compile(r"#\s*annolint\s*[:：]\s*placement\s*[=＝]\s*(above|below)\b")


def read_tag(comment: str) -> Tag | None:
    """The comment's layer tag or what was meant as one. Other labels (`【注意】`) are prose."""
    match = _LABEL.match(comment)
    if match is None:
        return None
    layer = _LAYERS.get(match["tag"])
    nearest = layer or _nearest_layer(match["bare"] or match["name"], match["open"] == "【")
    return Tag(layer, nearest, *match.span("tag")) if nearest else None


def _nearest_layer(label: str, in_tag_brackets: bool) -> Layer | None:
    name = label.strip().lower()
    for layer, other_names in _OTHER_NAMES.items():
        if name.replace(" ", "") == layer.value or (in_tag_brackets and name in other_names):
            return layer
    if not in_tag_brackets or name in _NETWORK_PARTS:
        return None
    if named := [layer for layer in Layer if layer.value in name]:
        return min(named, key=lambda layer: name.index(layer.value))
    closest = max(Layer, key=lambda layer: len(set(layer.value) & set(name)))
    shared = len(set(closest.value) & set(name))
    return closest if shared >= max(len(closest.value), len(set(name))) - 1 else None


def is_directive(comment: str) -> bool:
    return _DIRECTIVE.match(comment) is not None


def read_placement(comment: str) -> str | None:
    """The side that `# annolint: placement=above` gives its file."""
    match = _PLACEMENT.match(comment)
    return match[1] if match else None


def find_directive(comment: str, start: int) -> int:
    """Where a directive appended to a comment begins (`… # noqa`), else the comment's end."""
    while (start := comment.find("#", start)) >= 0:
        if _DIRECTIVE.match(comment, start):
            return start
        start += 1
    return len(comment)
