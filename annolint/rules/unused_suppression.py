from __future__ import annotations

from collections.abc import Collection, Iterator

from annolint.language import Text
from annolint.rules import all_rules
from annolint.rules.base import Problem, Rule
from annolint.suggestions import nearest
from annolint.suppression import Suppressions

_MALFORMED = Text("this directive is not understood", "无法识别这条指令")
_FORM = Text(
    "Write `# annolint: ignore[rule-name] reason`, or `ignore-file[rule-name]`.",
    "请写成 `# annolint: ignore[规则名] 原因` 或 `ignore-file[规则名]`。",
)
_UNKNOWN = Text("there is no rule `{label}`", "不存在规则 `{label}`")
_MEANT = Text("Did you mean `{name}`?", "是否想写 `{name}`？")
_LIST = Text("`annolint rule` lists the rules.", "`annolint rule` 可列出全部规则。")
_UNUSED = Text(
    "there is no `{label}` finding to suppress here", "此处没有需要屏蔽的 `{label}` 问题"
)
_REMOVE = Text("Remove `{label}` from the directive.", "请从指令中删去 `{label}`。")


def find_unused(suppressions: Suppressions, ran: Collection[str]) -> Iterator[Problem]:
    codes = {label: rule.code for rule in all_rules() for label in (rule.name, rule.code)}
    for directive in suppressions.directives:
        if not directive.labels:
            yield Problem(directive.range, _MALFORMED, _FORM)
        for label in directive.labels:
            code = codes.get(label) or codes.get(label.upper())
            if code is None:
                name = nearest(label, codes)
                advice = _MEANT.format(name=name) if name else _LIST
                yield Problem(directive.range, _UNKNOWN.format(label=label), advice)
            elif code in ran and label not in directive.used:
                message, advice = _UNUSED.format(label=label), _REMOVE.format(label=label)
                yield Problem(directive.range, message, advice)


RULE = Rule(
    code="AL002",
    name="unused-suppression",
    summary="A directive silences nothing.",
    doc="""
    A suppression that outlives its finding will hide the next real one. A directive with a
    mistyped rule or form is reported too. One for a rule that did not run is left alone.
    """,
    bad="""
    scale = head_dim**-0.5  # annolint: ignore[unknown-name] set by the caller
    """,
    good="""
    scale = head_dim**-0.5
    """,
)
