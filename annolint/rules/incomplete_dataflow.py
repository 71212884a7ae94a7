from __future__ import annotations

import re
from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.notes.model import Span
from annolint.notes.properties import DTYPE_WORD, TORCH_DTYPES, read_dtype
from annolint.notes.tags import Layer
from annolint.rules import empty_note
from annolint.rules.base import Problem, Rule
from annolint.source.document import Note
from annolint.suggestions import nearest

# Most notes need none of these patterns, so they are compiled on first use.
_DTYPE_IN_PROSE = (
    rf"(?ai)(?<![a-z]){DTYPE_WORD}|\b(?:float|long|half|double|int)(?:\b(?! \w)|tensor)"
    r"|dtype\s?[=:：＝为是]?\s?[^\s=:：＝|]|same d?type|precision|类型|精度|布尔|浮点|整[型数]"
    r"|(?<![=＝:：])(?<![=＝:为] )\b(?:true|false)\b|[，,|] ?[同随] ?(?:[a-z]|输入)"
)
_STATED_DTYPE = r"(?a)dtype ?[=:：＝为是] ?(torch\.)?([A-Za-z]+[0-9]*)(?![\w.(])"
_TENSOR_FACT = (
    r"(?i)梯度|反向|计算图|生命周期|存活|释放|显存|内存|缓存|复用|原地|就地|视图|拷贝|复制|副本|连续|存储|共享|保留|保存|丢弃"
    r"|设备|精度|类型|形状|维|轴|广播|标量|张量|向量|矩阵|缓冲区|临时|常驻|常量|求导|布局|步长|长度|元素|回传|每[行列]"
    r"|grad|detach|cpu|cuda|gpu|device|dtype|shape|tensor|view|contiguous|in-?place|buffer|memory"
    r"|lifetime|freed|alive|scalar|cache|stride|axis|dim|nchw|nhwc|\w ?× ?[a-z]"
)

_MISSPELT = Text("`{written}` is no dtype", "`{written}` 不是数据类型")
_MEANT = Text("Did you mean `{name}`?", "是否想写 `{name}`？")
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
    notes = [note for note in context.document.tagged_notes if note.layer is Layer.DATAFLOW]
    typed = {note.statement or note for note in notes if _gives_dtype(note)}
    for note in notes:
        if empty_note.RULE.code in context.faults.get(note, ()):
            continue
        yield from _misspelt_dtypes(note, context)
        shapes = [claim.shape for claim in note.claims if claim.shape]
        if shapes and (note.statement or note) not in typed:
            yield Problem(note.range(shapes[-1].span), _NO_DTYPE, _ADD_DTYPE, note)
        elif not (
            note.claims or note.legend or _gives_dtype(note) or re.search(_TENSOR_FACT, note.text)
        ):
            yield Problem(note.range(), _NO_TENSOR, _SAY_TENSOR, note)


def _gives_dtype(note: Note) -> bool:
    return any(claim.dtype for claim in note.claims) or bool(re.search(_DTYPE_IN_PROSE, note.text))


def _misspelt_dtypes(note: Note, context: Context) -> Iterator[Problem]:
    for stated in re.finditer(_STATED_DTYPE, note.text):
        prefix, word = stated[1] or "", stated[2]
        if read_dtype(prefix + word) or not (prefix or word[-1].isdigit()):
            continue
        if re.fullmatch(rf"(?i)(?:mx|nv)?{DTYPE_WORD}|u?int[1-7]|chalf|dtype", word):
            continue
        meant = nearest(word, [*TORCH_DTYPES, "float", "half", "long", "double", "fp16", "fp32"])
        if meant and (prefix or not context.names.exists(word, note.scope)):
            span = Span(stated.start(2) - len(prefix), stated.end())
            message = _MISSPELT.format(written=prefix + word)
            yield Problem(note.range(span), message, _MEANT.format(name=prefix + meant), note)


RULE = Rule(
    code="AL105",
    name="incomplete-dataflow",
    summary="A 数据流层 note gives a shape and no dtype, or says nothing of a tensor.",
    doc="""
    Precision faults hide where nobody wrote the dtype down. One dtype among a statement's
    数据流层 notes is enough, in any wording (`fp16/bf16`, `与输入同类型`), and the device is optional.
    A misspelt one (`dtype=torch.flaot32`) is reported. A legend, or a note on lifetime, memory
    or gradients, needs no shape.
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
