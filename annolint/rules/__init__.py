"""The rules. Every module here that defines `RULE` is one; nothing else registers it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from annolint.errors import AnnolintError
from annolint.rules.base import Rule
from annolint.suggestions import did_you_mean


@cache
def all_rules() -> tuple[Rule, ...]:
    files = os.listdir(__path__[0])
    names = (file.removesuffix(".py") for file in files if file.endswith(".py") and file[0] != "_")
    rules = (getattr(import_module(f"{__name__}.{name}"), "RULE", None) for name in names)
    return tuple(sorted(filter(None, rules), key=lambda rule: rule.code))


def matching_rules(selector: str) -> list[Rule]:
    """By name, code, or code prefix such as `AL4`; `ALL` is every rule."""
    code = selector.upper()
    return [
        rule
        for rule in all_rules()
        if selector == rule.name or code == "ALL" or (code[2:] and rule.code.startswith(code))
    ]


def unknown_rule(selector: str) -> str:
    known = [label for rule in all_rules() for label in (rule.name, rule.code)]
    return f"unknown rule `{selector}`{did_you_mean(selector, known)}"


def resolve(selectors: Iterable[str]) -> frozenset[str]:
    """The codes that the selectors stand for."""
    codes: set[str] = set()
    for selector in selectors:
        rules = matching_rules(selector)
        if not rules:
            raise AnnolintError(unknown_rule(selector))
        codes.update(rule.code for rule in rules)
    return frozenset(codes)
