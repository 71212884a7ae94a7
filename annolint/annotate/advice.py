"""Tells the user which size to vary, for each axis that had to be left a wildcard."""

from __future__ import annotations

from collections.abc import Iterator

from annolint.annotate.axes import Axis
from annolint.annotate.drafts import Draft
from annolint.language import Text

MAX_NAMES = 4

_AXIS = Text(
    "axis {place} of {tensor} is left as `?`: {why}", "{tensor}的第 {place} 轴写作 `?`：{why}"
)
_RESULT = Text("the result", "返回值")
_SEVERAL = Text(
    "it always equalled {names}; add a run in which they differ",
    "它始终等于 {names}；请增加一次让它们互不相等的运行",
)
_ONE = Text(
    "it was always {size}, as was {names}; add a run with another {names}",
    "它始终是 {size}，{names} 也是；请增加一次改变 {names} 的运行",
)
_CONSTANT = Text(
    "it was always {size}; add runs that vary the sizes it comes from",
    "它始终是 {size}；请增加几次改变其来源尺寸的运行",
)
_NAMELESS = Text(
    "it was {size}, and no name in scope is sure to match; add runs, or name it in the legend",
    "它的大小是 {size}，作用域内没有一定与之相等的名字；请增加运行，或在图例中为它命名",
)


_OWN = Text(
    "the code can make it differ from every size in scope; give it a variable or a legend entry",
    "代码可能使它不同于作用域内的任何尺寸；请用变量或图例为它命名",
)


def advise(draft: Draft) -> Iterator[Text]:
    for description in draft.descriptions:
        name = description.target
        tensor = Text(f"`{name}`", f"`{name}` ") if name else _RESULT
        for axis in description.tensor.axes if "?" in description.dims else ():
            if axis.spelling is None:
                yield _AXIS.format(place=axis.place, tensor=tensor, why=_why(axis))


def _why(axis: Axis) -> Text:
    if not axis.yields_to_runs:
        return _OWN
    sizes = sorted({term.size for term in axis.terms})
    names = [f"`{spelling.text}`" for spelling in axis.look_alikes()[:MAX_NAMES]]
    template = _SEVERAL if len(names) > 1 else _ONE if names else _CONSTANT
    if len(sizes) > 1 and len(names) < 2:
        template = _NAMELESS
    listed = Text(
        " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])), "、".join(names)
    )
    return template.format(names=listed, size=", ".join(map(str, sizes[:MAX_NAMES])))
