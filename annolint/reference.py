"""The rule and settings references as Markdown, from the same source that defines them."""

from __future__ import annotations

import json
from inspect import cleandoc

from annolint.rules import all_rules
from annolint.rules.base import Rule
from annolint.settings import KEYS, Settings


def rule_traits(rule: Rule) -> str:
    return " Fixable." * rule.fixable + " Opt-in." * (not rule.default)


def explain_rule(rule: Rule) -> str:
    return "\n\n".join(
        [
            f"## {rule.code} {rule.name}",
            rule.summary + rule_traits(rule),
            cleandoc(rule.doc).strip(),
            f"Reported:\n\n```python\n{cleandoc(rule.bad).strip()}\n```",
            f"Accepted:\n\n```python\n{cleandoc(rule.good).strip()}\n```",
        ]
    )


def rules_page() -> str:
    rows = (
        f"| {rule.code} | [{rule.name}](#{rule.code.lower()}-{rule.name}) "
        f"| {rule.summary}{rule_traits(rule)} |"
        for rule in all_rules()
    )
    index = "\n".join(["| Code | Name | Finds |", "|---|---|---|", *rows])
    return "\n\n".join(["# Rules", index, *map(explain_rule, all_rules())]) + "\n"


def settings_page() -> str:
    lines = [
        "# Settings",
        "",
        "Settings stand under `[tool.annolint]` in `pyproject.toml`, or at the top level of",
        "`annolint.toml`. Each file follows the nearest of these above it; they are never merged.",
        "Paths and patterns are relative to that settings file. An unknown key is an error.",
        "",
        "| Key | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, key in KEYS.items():
        default = getattr(Settings(), key.name)
        shown = "unset" if default is None else f"`{json.dumps(default)}`"
        lines.append(f"| `{name}` | {shown} | {key.metadata['doc']} |")
    return "\n".join(lines) + "\n"
