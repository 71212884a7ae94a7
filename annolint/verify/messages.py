"""What `verify` says about a claim."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from annolint.language import Text
from annolint.notes.model import Claim, Shape
from annolint.runtime.checks import Aspect, Counterexample, Excuse, Gap, Sample
from annolint.runtime.compare import fits
from annolint.runtime.objects import Facts
from annolint.verify.readings import Doubt

Explanation = tuple[Text, Text]
"""The reason, and what to do."""

_NAME_IT = Text(
    "Name the tensor, as in `x.shape=(…)`, and put the note on its statement.",
    "请写明张量名（如 `x.shape=(…)`），并把注释放到它的语句旁。",
)
NO_SUBJECT = (
    Text("there is no tensor for it to describe here", "此处没有它所描述的张量"),
    _NAME_IT,
)
NOT_RUN = (
    Text("no run reached this statement", "没有任何一次运行执行到这条语句"),
    Text("Add a `--run` that takes this path.", "请添加一条会走到这里的 `--run`。"),
)
_GAPS = {
    Gap.OTHER_SIZES: (
        Text(
            "its numbers describe other sizes than these runs used",
            "其中的数字对应另一组尺寸，与这些运行不同",
        ),
        Text("Run at those sizes, or name the axes.", "请按那组尺寸运行，或改用轴名。"),
    ),
    Gap.FREE: (
        Text("nothing gives {detail} a size", "{detail} 没有对应的数值"),
        Text(
            "Use a name from the code, or define it in a legend such as `B=x.shape[0]`.",
            "请改用代码中的名字，或在图例中定义它，如 `B=x.shape[0]`。",
        ),
    ),
    Gap.CIRCULAR: (
        Text("{detail} is defined by this very tensor", "{detail} 正是由这个张量定义的"),
        Text("Define it by another tensor or by a setting.", "请改由别的张量或配置项来定义它。"),
    ),
    Gap.ROUNDED: (
        Text("{detail} was never a whole number", "{detail} 始终不是整数"),
        Text(
            "Say how it is rounded, with `//` or `ceil(…)`.",
            "请用 `//` 或 `ceil(…)` 写明如何取整。",
        ),
    ),
    Gap.UNRESOLVED: (
        Text("{detail} is unknown here", "此处无法确定 {detail}"),
        Text(
            "Refer to a tensor in scope, as in `dtype=x.dtype`.",
            "请引用作用域内的张量，如 `dtype=x.dtype`。",
        ),
    ),
    Gap.OTHER_DEVICE: (
        Text("no run was on {detail}", "没有任何一次运行使用 {detail}"),
        Text(
            "Add such a run, or write `device=x.device`.",
            "请添加这样的运行，或写成 `device=x.device`。",
        ),
    ),
    Gap.NO_GRADIENTS: (
        Text("gradients were off in every run", "每次运行都关闭了梯度"),
        Text("Add a run with gradients on.", "请添加一次开启梯度的运行。"),
    ),
    Gap.LAYER: (
        Text("it describes a layer ({detail}), not a tensor", "它描述的是层（{detail}），不是张量"),
        Text("Move it to where the layer is called.", "请把它移到调用该层的语句旁。"),
    ),
    Gap.NO_TENSOR: (Text("there was no tensor here", "此处没有出现张量"), _NAME_IT),
}
_EXCUSES: dict[Excuse | Doubt | None, Text] = {
    Excuse.FOREIGN: Text(
        "it describes one image, with no batch axis", "它描述的是单张图像，不含批量轴"
    ),
    Excuse.SEVERAL: Text("it fits some of the results only", "它只符合部分结果"),
    Excuse.CONTAINER: Text("the result is a tuple or list", "结果是元组或列表"),
    Doubt.INNER: Text("it fits a value inside the statement", "它符合语句内部的一个中间值"),
    Doubt.INPUT: Text("it fits an input of the statement", "它符合语句的某个输入"),
    Doubt.NEIGHBOUR: Text("it fits a neighbouring statement", "它符合相邻的语句"),
    Doubt.LATER: Text("it fits a later step", "它符合后面的某一步"),
    Doubt.PART: Text("it fits another value of the statement", "它符合语句中的另一个值"),
    None: Text("it is unclear which tensor it means", "无法确定它指哪个张量"),
}
_HERE = Text("{reason}; the tensor here is {actual}", "{reason}；此处的张量是 {actual}")
_NAMESAKE = Text(
    "in the code `{name}` is an index, a full batch or an image's size, which may not be meant",
    "代码中的 `{name}` 是下标、完整批次的大小或图像的尺寸，未必是注释所指",
)
_RENAME = Text("Give the axis another name.", "请给这个轴换个名字。")
_UNSEEN = Text("the shape {shape} was not observed", "没有观测到形状 {shape}")
_SPLIT = Text("Give that step a statement of its own.", "请把这一步写成单独的语句。")
_SAME = Text(
    "`{first}` and `{second}` always had the same size{size}, so a swap would go unseen",
    "`{first}` 与 `{second}` 的大小始终相同{size}，即使写反也看不出来",
)
_VARY = Text(
    "Add a run that changes `{first}` or `{second}`.",
    "请添加一次改变 `{first}` 或 `{second}` 的运行。",
)
_WRONG = Text(
    "{subject} is claimed to be {claimed}, but is {actual}",
    "注释称{subject}为 {claimed}，实际为 {actual}",
)
_AXIS = Text(
    "axis {index}: {dim}, actual {actual}{mark}", "第 {index} 轴：{dim}，实际 {actual}{mark}"
)
_MARK = Text("  <- wrong", "  <- 不符")
_RANK = Text("axes: {claimed} claimed, {actual} actual", "轴数：注释 {claimed}，实际 {actual}")
_CONFLICT = Text(
    "`{name}` must keep one size, and by line {line} it is {size}",
    "`{name}` 的大小必须前后一致，而按第 {line} 行它是 {size}",
)


def shape_text(dims: Iterable[object]) -> str:
    parts = list(map(str, dims))
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def facts_text(facts: Facts) -> str:
    return f"{shape_text(facts.shape)} {facts.dtype}"


def joined(parts: Iterable[Text], separator: str = "\n") -> Text:
    return Text(*(separator.join(language) for language in zip(*parts, strict=True)))


def gap(gaps: Collection[tuple[Gap, str]], matched: bool = False) -> Explanation:
    """The gap that says most. A numeric shape that has matched needs no more of other sizes."""
    kinds = {kind for kind, _ in gaps} - ({Gap.OTHER_SIZES} if matched else set())
    kind = next((kind for kind in _GAPS if kind in kinds), Gap.NO_TENSOR)
    details = ", ".join(sorted(f"`{detail}`" for other, detail in gaps if other is kind))
    reason, advice = _GAPS[kind]
    return reason.format(detail=details), advice


def excused(excuse: Excuse | Doubt | None, facts: Facts) -> Explanation:
    return _HERE.format(reason=_EXCUSES[excuse], actual=facts_text(facts)), _NAME_IT


def namesake(name: str) -> Explanation:
    return _NAMESAKE.format(name=name), _RENAME


def unseen(shape: Shape) -> Explanation:
    return _UNSEEN.format(shape=shape_text(shape.dims)), _SPLIT


def same_size(pairs: Sequence[tuple[str, str]], samples: Sequence[Sample]) -> Explanation:
    first, second = pairs[0]
    sizes = sorted({sample.sizes[first] for sample in samples if first in sample.sizes})
    size = f" ({', '.join(map(str, sizes))})" if sizes else ""
    advice = _VARY.format(first=first, second=second)
    reason = _SAME.format(first=first, second=second, size=size)
    return reason, advice


def refuted(claim: Claim, shape: Shape | None, example: Counterexample) -> Text:
    facts = example.sample.facts
    stands_for = f" ({example.expected})" if example.expected else ""
    sides = {
        Aspect.SHAPE: (shape_text(shape.dims) if shape else "", shape_text(facts.shape)),
        Aspect.DTYPE: (f"{claim.dtype}{stands_for}", facts.dtype),
        Aspect.DEVICE: (f"device={claim.device}", f"device={facts.device}"),
        Aspect.REQUIRES_GRAD: (
            f"requires_grad={claim.requires_grad}",
            f"requires_grad={facts.requires_grad}",
        ),
    }
    claimed, actual = zip(*(sides[a] for a in Aspect if a in example.wrong), strict=True)
    name = claim.target if shape is claim.shape else shape and shape.name
    unnamed = Text("the result", "结果") if shape is claim.shape else Text("the input", "输入")
    subject = Text(f"`{name}`", f" `{name}` ") if name else unnamed
    lines = [_WRONG.format(subject=subject, claimed=" ".join(claimed), actual=" ".join(actual))]
    if example.conflict:
        name, size, line = example.conflict
        lines.append(_CONFLICT.format(name=name, size=size, line=line))
    elif shape and Aspect.SHAPE in example.wrong:
        lines += _axis_lines(example) or [
            _RANK.format(claimed=len(shape.dims), actual=len(facts.shape))
        ]
    return joined(lines)


def _axis_lines(example: Counterexample) -> list[Text]:
    lines = []
    for axis, (dim, claimed, actual) in enumerate(example.axes):
        is_wrong = claimed is not None and not fits(claimed, actual)
        stated = dim if claimed is None or dim == str(claimed) else f"{dim} = {claimed}"
        lines.append(
            _AXIS.format(index=axis, dim=stated, actual=actual, mark=_MARK if is_wrong else "")
        )
    return lines
