"""Notes that say `默认` of a setting which their own statement need not read."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import cached_property

from annolint.drift import wording
from annolint.drift.changes import Change, numbers_in
from annolint.drift.numerals import numbers
from annolint.drift.reliance import Ground
from annolint.drift.steps import Step, Version
from annolint.source.document import Note, Scope

_COMMON_COUNTS = {0, 1, 2, 3}
_UNUSUAL = 1000
_MOST_RIVALS = 8
_RESULT = re.compile(r"(?<=[0-9)])( ?[=≈] ?[0-9.]+)")
_SWITCH = re.compile("默认[^，。；]{0,8}(?:[开关][启闭]|[启禁]用|打开|不|[为是] ?[零0](?![.0-9]))")
_SWITCH_VALUES = {"True", "False", "None", "0", "0.0"}


class Defaults:
    def __init__(self, version: Version, changes: dict[Step, Change]) -> None:
        self._version = version
        self._changes = {s: c for s, c in changes.items() if c.is_default and c.successor}
        self._read_by: dict[Scope, set[Step]] = {}

    def outdated_by(self, note: Note, ground: Ground) -> Step | None:
        if not self._changes or not wording.speaks_of_default(note.text):
            return None
        return self._switched(note, ground) or self._quoted(note, ground)

    def _switched(self, note: Note, ground: Ground) -> Step | None:
        """The switch of a step that is said to be on or off by default."""
        if ground.own is None or not _SWITCH.search(note.text):
            return None
        read = self._version.reach([ground.own, *ground.headers()], 1)
        steps = (change.step for change in ground.changes_among(read & self._changes.keys()))
        return next((s for s in steps if {t.text for t in s.form.value} & _SWITCH_VALUES), None)

    def _quoted(self, note: Note, ground: Ground) -> Step | None:
        """The default whose old value is quoted, where nothing else accounts for the number."""
        if ground.own is None:
            return None
        sources = (ground.own, *self._version.reach([ground.own]))
        held = numbers_in(token for step in sources for token in step.form.tokens)
        quoted = (number for number in numbers(_RESULT.sub("", note.text)) if number not in held)
        is_passed_in = any(step.is_parameter and not step.form.value for step in sources)
        for number in quoted:
            for step in self._by_value.get(number, [])[:_MOST_RIVALS]:
                # A power of two is the size of many things, as 10000 and 0.999 are not.
                is_odd = number * 10 % 1 or (number >= _UNUSUAL and math.log2(number) % 1)
                if is_odd and is_passed_in:
                    return step
                if self._holders[number] == 1 and self._is_used_near(step, ground.own):
                    return step
        return None

    def _is_used_near(self, setting: Step, own: Step) -> bool:
        owner = own.scope.enclosing_class or own.scope
        if owner not in self._read_by:
            self._read_by[owner] = self._version.reach(self._version.within(owner), 1)
        return own.scope.kind == "def" and setting in self._read_by[owner]

    @cached_property
    def _by_value(self) -> dict[float, list[Step]]:
        found: dict[float, list[Step]] = {}
        for step, change in self._changes.items():
            for number in change.lost_numbers - _COMMON_COUNTS:
                found.setdefault(number, []).append(step)
        return found

    @cached_property
    def _holders(self) -> Counter[float]:
        """How many settings and constants had each value."""
        settings = {step for steps in self._version.constants.values() for step in steps}
        return Counter(number for step in settings for number in numbers_in(step.form.value))
