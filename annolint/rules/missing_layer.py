from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from annolint.classify import is_model_class
from annolint.context import Context
from annolint.language import Text
from annolint.notes.tags import Layer
from annolint.rules import empty_note
from annolint.rules.base import Problem, Rule
from annolint.source.document import Scope

_MODEL = Text("model class `{name}` has no {layer} note", "模型类 `{name}` 缺少{layer}注释")
_CORE = Text("core class `{name}` has no {layer} note", "核心类 `{name}` 缺少{layer}注释")
_HELP = {
    Layer.STRUCTURE: Text(
        "Open the class body with `# 【结构层】`, saying what the module is and what its parts are.",
        "请在类体开头用 `# 【结构层】` 说明它是什么模块、由哪些部分组成。",
    ),
    Layer.DATAFLOW: Text(
        "Give a tensor's shape and dtype with `# 【数据流层】`; `annolint annotate` can write these.",
        "请用 `# 【数据流层】` 写出张量的形状与数据类型；`annolint annotate` 可以代写。",
    ),
    Layer.ALGORITHM: Text(
        "Give the formula with `# 【算法层】`, and tie each symbol to a variable.",
        "请用 `# 【算法层】` 写出公式，并把每个符号对应到变量。",
    ),
}


def check(context: Context) -> Iterator[Problem]:
    if not context.is_model_file:
        return
    present: dict[Scope | None, set[Layer | None]] = defaultdict(set)
    for note in context.document.tagged_notes:
        if empty_note.RULE.code not in context.faults.get(note, ()):
            present[note.scope.enclosing_class].add(note.layer)
    for scope in filter(is_model_class, context.document.module.walk()):
        needed = {Layer.STRUCTURE: _MODEL}
        if scope in context.core_classes:
            needed |= {Layer.DATAFLOW: _CORE, Layer.ALGORITHM: _CORE}
        for layer, message in needed.items():
            if layer not in present[scope]:
                yield Problem(
                    context.document.name_range(scope),
                    message.format(name=scope.name, layer=layer.value),
                    _HELP[layer],
                    scope=scope.qualified_name,
                    anchor=layer.value,
                )


RULE = Rule(
    code="AL104",
    name="missing-layer",
    summary="A model class has no 结构层 note, or a core class no 数据流层 or no 算法层 note.",
    doc="""
    A reader needs to know what each module is and, for the core ones, how data flows through
    it and what it computes. A model class is one with a `forward` method. The note may stand
    anywhere in the class; an empty one does not count.

    Settings: `model-files`, `core-classes`.
    """,
    bad="""
    class Head(nn.Module):
        def forward(self, x):
            # 【工程层】 只取末位，省去其余位置的词表投影
            return self.proj(x[:, -1])
    """,
    good="""
    class Head(nn.Module):
        # 【结构层】 输出头：把隐藏状态投影到词表
        def forward(self, x):
            # 【工程层】 只取末位，省去其余位置的词表投影
            return self.proj(x[:, -1])
    """,
    check=check,
    counts_notes=True,
)
