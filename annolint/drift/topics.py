"""The things that both a note's words and a step's names can tell, as `topics.toml` lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from annolint.drift.steps import Step
from annolint.drift.wording import clauses
from annolint.notes.model import Span
from annolint.notes.stance import setting_of
from annolint.settings import read_toml
from annolint.source.form import Token

_MOST_MENTIONS = 20
_MARKS = {"step": "::", "Break": "<break>", "Continue": "<continue>", "If": "<if>"}
_DENIAL = re.compile(
    r"(?:没有|不(?![同变仅只是会能必过])|而不是|无(?![法论需须穷])|未(?!来))[^时]{0,8}$"
)
_CONDITION = re.compile("[若就会则时]|如果|否则")
_ONLY_BEFORE = re.compile("(?:(?<!不)[只仅](?!是)|单个|同一[个张]|[共通]用一[个张]).{0,8}$")


class Topic(NamedTuple):
    note: str
    code: str = ""
    against: str = ""

    def uses(self, spelled: str) -> int:
        return len(re.findall(self.code, spelled)) if self.code else 0

    def vetoes(self, spelled: str) -> int:
        return len(re.findall(self.against, spelled)) if self.against else 0

    def stances(self, text: str) -> set[bool]:
        """True if the note says that the code has it; False if it says that it has none, or no more."""
        found = set()
        for mention in list(re.finditer(self.note, text, re.IGNORECASE))[:_MOST_MENTIONS]:
            setting = setting_of(text, Span(*mention.span()))
            rest = clauses(setting.after)[0]
            if _DENIAL.search(setting.clause):
                if not _CONDITION.search(setting.clause + rest) and not rest.startswith("的"):
                    found.add(False)
            elif setting.is_asserted:
                found.add(True)
                if _ONLY_BEFORE.search(setting.clause):
                    found.add(False)
        return found


@cache
def all_topics() -> list[Topic]:
    groups = read_toml(Path(__file__).with_suffix(".toml"))
    return [Topic(**fields) for group in groups.values() for fields in group.values()]


def describes(text: str, step: Step) -> bool:
    """Whether the note speaks of something that the step does."""
    spelled = spell(step)
    return any(topic.uses(spelled) and True in topic.stances(text) for topic in all_topics())


def spell(step: Step | None) -> str:
    """Its names, literals and operators in lower case. Reading a variable says nothing of a topic."""
    if step is None or step.form.value == (Token("literal", "None"),):
        return ""
    return "".join(_pieces(step)).lower().rstrip()


def _pieces(step: Step) -> Iterator[str]:
    version, scope = step.version, step.scope
    is_setting = len(step.form.head) == len(step.form.value) == 1
    for kind, text in step.form.tokens:
        root, dot, members = text.partition(".")
        if kind == "name" and scope.kind == "def" and version.binds(root, scope):
            text = dot + members or "x"
        if kind == "node":
            yield f"{_MARKS[text]} " if text in _MARKS else ""
        elif kind == "keyword" or (kind == "bind" and is_setting):
            yield f"{text}="
        else:
            yield {"operator": f"<{text}> ", "member": f".{text} "}.get(kind, f"{text} ")
