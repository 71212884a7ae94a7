"""Changes outside a note's own statement that the note relies on.

Any change is near some note, so nearly all of these need a sign in the note's own words.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from operator import attrgetter

from annolint.drift import wording
from annolint.drift.changes import Change, numbers_in, telling
from annolint.drift.numerals import numbers
from annolint.drift.steps import Step, Version
from annolint.drift.topics import describes
from annolint.glossary import Glossary
from annolint.notes.tags import Layer
from annolint.source.document import Note, Side

_PLACE = attrgetter("place")
_MOST_CHANGES = 200
_SHORT_BLOCK = 3
_PARAGRAPH = 3
_EVERYDAY_NUMBERS = {0, 1}
_RATIO = re.compile("倍|一半|分之")
BUILDERS = {"arange", "linspace", "ones", "zeros", "full", "eye", "triu", "tril", "math"}
_FORMULA = re.compile("[=＝←]")


def find_users(changed: Iterable[Step]) -> dict[Step, set[Step]]:
    """For each definition of a part or a setting, the changed steps that read it."""
    users: dict[Step, set[Step]] = {}
    for step in changed:
        for definition in step.version.reach([step], 1):
            if not definition.is_local and len(users.get(definition, ())) < _MOST_CHANGES:
                users.setdefault(definition, set()).add(step)
    return users


class Ground:
    """The old code that the notes of one statement stand on, and the changes within it."""

    def __init__(
        self,
        note: Note,
        version: Version,
        changes: dict[Step, Change],
        users: dict[Step, set[Step]],
    ) -> None:
        self.version, statement, step = version, note.statement, version.under(note)
        self.own = step if step and not step.is_header else None
        self.block = set(
            version.block(self.own.statement) if self.own else version.within(note.scope)
        )
        self.is_short = (
            sum(other.statement is not statement for other in self.block) <= _SHORT_BLOCK
        )
        own = [self.own] if self.own else []
        self.direct = version.reach(own, 1)
        self.surroundings = self._surroundings()
        reached = version.reach([*own, *sorted(self.block, key=_PLACE)])
        # A function in another file has notes of its own there.
        reached = {s for s in reached if s.version is version or not s.is_local or s in self.direct}
        self.near = {*reached, *self.block, *self.surroundings, *self.headers()} - {self.own}
        self.users = users.get(self.own, set()) if self.own else set()
        """The changed steps that read the part or setting which the note's step defines."""
        self._changes = changes
        self.changes = self.changes_among(self.near)

    def changes_among(self, steps: Iterable[Step]) -> list[Change]:
        changed = sorted(filter(self._changes.__contains__, steps), key=_PLACE)
        return [self._changes[step] for step in changed[:_MOST_CHANGES]]

    def _surroundings(self) -> set[Step]:
        """The header above the note's step, and the steps beside it that have no note."""
        own = self.own
        if own is None:
            return set()
        steps, at = self.version.steps[own.scope], self.version.position(own)
        parent = own.statement.parent
        found = {self.version.step_of[parent]} if parent and not parent.opens else set()
        for run in (steps[max(at - _PARAGRAPH, 0) : at][::-1], steps[at + 1 : at + 1 + _PARAGRAPH]):
            found.update(takewhile(lambda s: s.statement.parent is parent and not _notes(s), run))
        return found

    def headers(self) -> Iterator[Step]:
        """The blocks around the note's step, up to its function with the decorators."""
        statement = self.own.statement if self.own else None
        while statement and not statement.opens and (statement := statement.parent):
            yield self.version.step_of[statement]


class Reliance:
    """What one note of the old version says of its ground."""

    def __init__(self, note: Note, ground: Ground, glossary: Glossary) -> None:
        self._note, self._ground, self._glossary = note, ground, glossary

    def broken_by(self) -> Iterator[Change]:
        tests = (
            self._rests_on, self._tells_of, self._spans, self._is_fed_by, self._orders,
            self._stands_for,
        )  # fmt: skip
        told: set[str | float] = set()
        if own := self._ground.own:
            # What its own statement holds is what the note means, and is judged there.
            told = {*telling(own.words), *numbers_in(own.form.tokens)}
        ground = self._ground
        yield from filter(self._orders, ground.changes_among(ground.users - ground.near))
        named = ground.changes_among(self._named() - ground.near - {own})
        for change in (*ground.changes, *named):
            signs = self._signs(change) - told
            told |= signs
            if signs or any(test(change) for test in tests):
                yield change

    def _named(self) -> set[Step]:
        """The settings and constants that the note names, wherever they are defined."""
        version, scope = self._ground.version, self._note.scope
        owner = scope.enclosing_class
        homes = [
            scope,
            *(one for one in (owner.children if owner else ()) if one.name == "__init__"),
        ]
        free = self._words - {wording.fold(name) for home in homes for name in home.parameters}
        return {step for word in free for step in version.constants.get(word, ())}

    @cached_property
    def _words(self) -> set[str]:
        return wording.words(self._note.text, self._glossary)

    @cached_property
    def _numbers(self) -> set[float]:
        return set(numbers(self._note.text))

    def _signs(self, change: Change) -> set[str | float]:
        """The words and numbers of the note that the change took out of the code."""
        quoted = self._numbers & change.lost_numbers
        reads_constant = change.step in self._ground.direct and not change.step.is_local
        if not (reads_constant or change.names & self._words):
            quoted -= _EVERYDAY_NUMBERS
            if self._is_unrelated_field(change.step):
                quoted = set()
        return {*quoted, *(self._words & (change.lost_words | change.flipped))}

    def _is_unrelated_field(self, step: Step) -> bool:
        """Among a config's many small numbers, one that a note holds is mostly chance."""
        own, version = self._ground.own, self._ground.version
        if own is None or own.scope.kind != "class" or step not in self._ground.surroundings:
            return False
        lists_values = bool(self._numbers & numbers_in(own.form.tokens))
        is_far = abs(version.position(step) - version.position(own)) > 1
        # A note that names other fields has said where its numbers come from.
        others = set(wording.WORD.findall(self._note.text)).difference(own.binds)
        return not lists_values and (is_far or any(version.binds(w, own.scope) for w in others))

    def _rests_on(self, change: Change) -> bool:
        """Whether it is a constant or a default that the note needs, though it quotes no value."""
        is_named, is_direct = bool(change.names & self._words), change.step in self._ground.direct
        if change.is_default:
            has_new_value = change.successor is not None and bool(change.step.form.value)
            own = self._ground.own
            is_field = (
                own is not None and own.scope is change.step.scope and own.scope.kind == "class"
            )
            needs = wording.speaks_of_default(self._note.text) or (
                is_field and _RATIO.search(self._note.text)
            )
            return has_new_value and is_named and bool(needs)
        if not change.alters_constant:
            return False
        is_specific = self._note.layer is Layer.ALGORITHM or bool(self._numbers)
        if change.step.version is not self._ground.version:
            # Many files read a shared constant, and most of their notes hold at any value.
            return is_direct and is_named and bool(self._numbers - _EVERYDAY_NUMBERS)
        if change.step.scope.kind == "module":
            return is_named or (is_direct and is_specific)
        is_part = self._ground.own is None and change.step in self._ground.block
        return (is_direct and is_specific) or (is_named and (is_direct or is_part))

    def _tells_of(self, change: Change) -> bool:
        """Whether the note describes a variable that its statement reads, which has changed."""
        step = change.step
        if step not in self._ground.direct or not step.is_local or step.is_parameter:
            return False
        if _is_explained(step) or (change.successor and _is_explained(change.successor)):
            return False
        is_named = any(wording.characterises(self._note.text, name) for name in step.binds)
        return is_named and self._note.layer is not Layer.DATAFLOW and change.alters_variable

    def _spans(self, change: Change) -> bool:
        """Whether the note goes on to describe this step, which has no word of its own."""
        note, step = self._note, change.step
        if step.is_parameter or not change.successor or note.layer is Layer.DATAFLOW:
            return False
        is_beside = step in self._ground.surroundings or (
            step in self._ground.direct and step.is_local
        )
        is_formula = note.layer is Layer.ALGORITHM and _FORMULA.search(note.text) is not None
        in_formula = (
            is_formula and change.alters_arithmetic and (is_beside or step in self._ground.block)
        )
        if _is_explained(step) or not (in_formula or (is_beside and not _notes(step))):
            return False
        used = telling(word for name in step.reads for word in name.split("."))
        own_words = telling(self._ground.own.words) if self._ground.own else set()
        return bool((used - own_words) & self._words)

    def _is_fed_by(self, change: Change) -> bool:
        """Whether the step is an unexplained part of the computation that the note explains."""
        note, ground, step = self._note, self._ground, change.step
        if note.layer is not Layer.ALGORITHM or ground.own is None:
            return False
        if step.is_parameter or not step.is_local or _is_explained(step):
            return False
        is_beside = step in ground.surroundings and not _notes(step)
        if step in ground.direct:
            # A mask, a table of positions or a scale has no meaning apart from its use.
            is_part = is_beside or not BUILDERS.isdisjoint(step.words)
        else:
            goes_on = note.side is Side.ABOVE and ground.own in ground.version.reach([step], 1)
            is_part = is_beside and (goes_on or bool(change.names & self._words))
        gained_note = change.successor is not None and _is_explained(change.successor)
        # A note that tells what its own statement does is not about an activation beside it.
        is_aside = is_part and change.swaps_activation and describes(note.text, ground.own)
        return is_part and not (gained_note or is_aside) and change.alters_value

    def _orders(self, change: Change) -> bool:
        """Whether the note tells the order of a block in which one step's parts traded places."""
        is_within = change.step in self._ground.block and self._note.statement is not None
        text = self._note.text
        if (is_within or change.step in self._ground.direct) and change.alters_joining:
            return wording.places_pieces(text)
        is_about = is_within or change.step in self._ground.users
        return is_about and change.alters_order and wording.speaks_of_order(text)

    def _stands_for(self, change: Change) -> bool:
        """Whether the note is on the step's line, or on a block so short that it covers it all."""
        note, statement, step = self._note, self._note.statement, change.step
        if statement is None or _is_explained(step, besides=note):
            return False
        if step.statement is statement:
            code = self._ground.version.document.line_text(note.line)[: note.comments[0].offset]
            is_beside = note.side is Side.INSIDE and step.is_parameter
            return is_beside and step.binds[0] in wording.WORD.findall(code)
        if step.statement is statement.parent:
            return step.statement.kind in ("if", "elif") and len(step.statement.body) == 1
        if statement.opens and (statement.kind == "class" or note.layer is not Layer.ALGORITHM):
            return False
        if step not in self._ground.block or (_notes(step) and not change.alters_arithmetic):
            return False
        return self._ground.is_short


def _notes(step: Step) -> list[Note]:
    return [] if step.is_parameter else [note for note in step.statement.notes if note.layer]


def _is_explained(step: Step, besides: Note | None = None) -> bool:
    return any(n is not besides and not wording.holds_only_claims(n) for n in _notes(step))
