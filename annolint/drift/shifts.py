"""Topics that the code lost or gained, and the notes that still say otherwise."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from annolint.drift.changes import Change
from annolint.drift.comparison import Comparison
from annolint.drift.reliance import Ground
from annolint.drift.steps import Step
from annolint.drift.topics import Topic, all_topics, spell
from annolint.source.document import Note, Scope

_MOST_SHIFTS = 200
_SEVERAL = re.compile("都|均[不无没有为带]|所有|全部")


class Shift(NamedTuple):
    """A step that was changed, deleted or added."""

    old: Step | None
    new: Step | None
    owner: Scope
    """The old class, or function outside a class, that it is in."""


class Shifts:
    def __init__(self, files: Sequence[Comparison], changes: dict[Step, Change]) -> None:
        self._files, self._changes = files, changes
        self._comparison = files[0]
        self._totals: dict[tuple[Topic, Scope], tuple[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_topic)

    def contradicting(self, note: Note, ground: Ground, now: Step | None) -> Shift | None:
        """`note` is the old one, and `now` the step that it has come to sit on."""
        for (topic, is_loss), shifts in self._by_topic.items():
            if is_loss in topic.stances(note.text):
                for shift in shifts[:_MOST_SHIFTS]:
                    if self._is_meant(shift, topic, note, ground, now):
                        return shift
        return None

    def _is_meant(
        self, shift: Shift, topic: Topic, note: Note, ground: Ground, now: Step | None
    ) -> bool:
        own = ground.own
        if own is None:
            is_added_within = shift.new is not None and now is not None and _lies_in(shift.new, now)
            return shift.old in ground.near or is_added_within
        if shift.old is own:
            return False
        spelled = spell(own)
        if topic.uses(spelled) or topic.vetoes(spelled):
            # It is told of the note's own statement, unless the note takes in the neighbours too.
            return shift.old in ground.surroundings and _SEVERAL.search(note.text) is not None
        if shift.old in ground.near or shift.old in ground.users:
            return True
        if now and shift.new in now.version.reach([now], 2):
            return True
        if now and shift.new and now in shift.new.version.reach([shift.new], 1):
            return True
        return shift.owner is _owner(own.scope) and not all(self._total(topic, shift.owner))

    def _total(self, topic: Topic, owner: Scope) -> tuple[int, int]:
        """How often the owner used the topic, and how often it does now."""
        if (topic, owner) not in self._totals:
            comparison = self._comparison
            now = comparison.scopes.get(owner)
            sides = comparison.old.within(owner), comparison.new.within(now) if now else ()
            was, is_now = (sum(topic.uses(spell(step)) for step in steps) for steps in sides)
            self._totals[topic, owner] = was, is_now
        return self._totals[topic, owner]

    @cached_property
    def _by_topic(self) -> dict[tuple[Topic, bool], list[Shift]]:
        """By topic and whether it was lost. What another step of the owner makes up for is left out."""
        moves = [(*move, shift) for shift in self._shifts() for move in _moves(shift)]
        balance: Counter[tuple[Topic, Scope | None]] = Counter()
        for topic, gain, shift in moves:
            balance[topic, shift.owner] += gain
        in_new_scopes = " ".join(map(spell, self._in_new_scopes()))
        rehomed = {topic for topic in {move[0] for move in moves} if topic.uses(in_new_scopes)}
        found: dict[tuple[Topic, bool], list[Shift]] = {}
        for topic, gain, shift in moves:
            if gain * balance[topic, shift.owner] > 0 and (gain > 0 or topic not in rehomed):
                found.setdefault((topic, gain < 0), []).append(shift)
        return found

    def _shifts(self) -> Iterator[Shift]:
        for step, change in self._changes.items():
            yield Shift(step, change.successor, _owner(step.scope))
        for file in self._files:
            for before, after in file.scopes.items():
                for step in file.new.steps[after]:
                    if file.is_added(step) and step.statement.kind != "import":
                        yield Shift(None, step, _owner(before))

    def _in_new_scopes(self) -> Iterator[Step]:
        for file in self._files:
            known = set(file.scopes.values())
            for scope, steps in file.new.steps.items():
                if scope not in known:
                    yield from (step for step in steps if step not in file.settled)


def _moves(shift: Shift) -> Iterator[tuple[Topic, int]]:
    was, now = spell(shift.old), spell(shift.new)
    for topic in all_topics():
        gain = topic.uses(now) - topic.uses(was)
        # A layer that comes or goes with `bias=False` changes no bias.
        if (shift.old and shift.new) or not topic.code:
            gain -= topic.vetoes(now) - topic.vetoes(was)
        if gain:
            yield topic, gain


def _owner(scope: Scope) -> Scope:
    return scope.enclosing_class or scope


def _lies_in(step: Step, header: Step) -> bool:
    scope: Scope | None = step.scope
    while scope and scope is not header.scope:
        scope = scope.parent
    return scope is not None
