from __future__ import annotations

import re
from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.notes.tags import Layer
from annolint.rules import empty_note
from annolint.rules.base import Problem, Rule
from annolint.source.document import Note

_DTYPE_IN_PROSE = re.compile(
    r"dtype\s?[=:：＝为是]?\s?[^\s=:：＝|]|(?:类型|精度)\s?(?:不变|相同|一致|[同与随跟和])"
)
_TENSOR_FACT = re.compile(
    r"梯度|反向|计算图|生命周期|存活|释放|显存|内存|缓存|复用|原地|就地|视图|拷贝|复制|副本|连续|存储|共享|保留|保存|丢弃"
    r"|设备|精度|类型|形状|维|轴|广播|标量|张量|向量|矩阵|缓冲区|临时|常驻|常量|求导|布局|步长|长度|元素|回传|每[行列]"
    r"|grad|detach|cpu|cuda|gpu|device|dtype|shape|tensor|view|contiguous|in-?place|buffer|memory"
    r"|lifetime|freed|alive|scalar|cache|stride|axis|dim",
    re.IGNORECASE,
)

_NO_DTYPE = Text("the note gives a shape and no dtype", "注释给出了形状，却没有数据类型")
_ADD_DTYPE = Text(
    "Add `| dtype=torch.float32`, `| dtype=model` or `| dtype=x.dtype`.",
    "请补上 `| dtype=torch.float32`、`| dtype=model` 或 `| dtype=x.dtype`。",
)
_NO_TENSOR = Text("the 数据流层 note says nothing of a tensor", "这条数据流层注释没有涉及任何张量")
_SAY_TENSOR = Text(
    "Give a shape and dtype, or a fact about gradients or lifetime; or use another layer.",
    "请写出形状与数据类型，或梯度、生命周期方面的事实；否则请改用其他层。",
)


def check(context: Context) -> Iterator[Problem]:
    for note in context.document.tagged_notes:
        if note.layer is not Layer.DATAFLOW or empty_note.RULE.code in context.faults.get(note, ()):
            continue
        shapes = [claim.shape for claim in note.claims if claim.shape]
        if shapes and not _gives_dtype(note):
            yield Problem(note.range(shapes[-1].span), _NO_DTYPE, _ADD_DTYPE, note)
        elif not (note.claims or note.legend or _TENSOR_FACT.search(note.text)):
            yield Problem(note.range(), _NO_TENSOR, _SAY_TENSOR, note)


def _gives_dtype(note: Note) -> bool:
    return any(claim.dtype for claim in note.claims) or bool(_DTYPE_IN_PROSE.search(note.text))


RULE = Rule(
    code="AL105",
    name="incomplete-dataflow",
    summary="A 数据流层 note gives a shape and no dtype, or says nothing of a tensor.",
    doc="""
    Precision faults hide where nobody wrote the dtype down. One dtype in a note is enough, and
    the device is optional. A legend, or a note on lifetime, memory or gradients, needs no shape.
    """,
    bad="""
    q = q_proj(x)
    # 【数据流层】 q.shape=(B, S, D)
    """,
    good="""
    q = q_proj(x)
    # 【数据流层】 q.shape=(B, S, D) | dtype=x.dtype
    """,
    check=check,
)
