from __future__ import annotations

import math
from collections.abc import Iterator

from annolint.context import Context
from annolint.density import Density
from annolint.language import Text
from annolint.rules.base import Problem, Rule
from annolint.source.document import Range, Scope

_FUNCTIONS_NAMED = 3

_FILE = Text("the file", "文件")
_CLASS = Text("core class `{name}`", "核心类 `{name}` ")
_MESSAGE = Text(
    "{what} has a note density of {tally} ({tally.annotated} of {tally.statements} statements), "
    "under {threshold:g}%{barest}",
    "{what}的注释密度为 {tally}（{tally.statements} 条语句中有 {tally.annotated} 条），"
    "低于 {threshold:g}%{barest}",
)
_BAREST = Text("; barest: {functions}", "；最缺注释的是 {functions}")
_HELP = Text(
    "Annotate {missing} more; a note that fails a rule earns nothing.",
    "还需注释 {missing} 条语句；未通过其他规则的注释不计入。",
)


def check(context: Context) -> Iterator[Problem]:
    if not context.is_model_file:
        return
    settings, document = context.settings, context.document
    for scope in document.module.walk():
        if scope.header is None:
            what, threshold = _FILE, settings.min_density
        elif scope in context.core_classes:
            what, threshold = _CLASS.format(name=scope.name), settings.min_core_density
        else:
            continue
        tally = context.density.of(scope)
        missing = math.ceil(threshold * tally.statements / 100) - tally.annotated
        if missing > 0:
            barest = _barest(scope, context.density)
            yield Problem(
                document.name_range(scope) if scope.header else Range(1, 1, 1, 1),
                _MESSAGE.format(what=what, tally=tally, threshold=threshold, barest=barest),
                _HELP.format(missing=missing),
                scope=scope.qualified_name,
                anchor="",
                measure=tally.percent,
            )


def _barest(scope: Scope, density: Density) -> Text | str:
    tallies = [(inner, density.of(inner)) for inner in scope.walk() if inner.kind == "def"]
    tallies.sort(key=lambda pair: pair[1].annotated - pair[1].statements)
    functions = ", ".join(
        f"`{function.qualified_name}` ({tally.annotated}/{tally.statements})"
        for function, tally in tallies[:_FUNCTIONS_NAMED]
        if tally.annotated < tally.statements
    )
    return functions and _BAREST.format(functions=functions)


RULE = Rule(
    code="AL201",
    name="low-density",
    summary="A model file or a core class has too few annotated statements.",
    doc="""
    Density is the share of statements that have a valid note of their own. Imports, docstrings
    and `pass` are not counted, and a note that fails another rule earns nothing. Statements are
    counted, not lines, so a formatter cannot move the figure. `annolint report` shows it.

    Settings: `min-density`, `min-core-density`, `model-files`, `core-classes`.
    """,
    bad="""
    class Block(nn.Module):
        # 【结构层】 残差块：归一化之后经过一个子层
        def forward(self, x):
            h = self.norm(x)
            h = self.mixer(h)
            return x + h
    """,
    good="""
    class Block(nn.Module):
        # 【结构层】 残差块：归一化之后经过一个子层
        def forward(self, x):
            h = self.norm(x)
            h = self.mixer(h)
            return x + h
            # 【工程层】 残差支路不经过归一化，梯度可以直达浅层
    """,
    check=check,
    counts_notes=True,
)
