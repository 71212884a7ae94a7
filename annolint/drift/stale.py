"""The notes that stayed the same while the code that they describe did not."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from annolint.drift import wording
from annolint.drift.changes import find_changes
from annolint.drift.comparison import Comparison
from annolint.drift.defaults import Defaults
from annolint.drift.derived import Derived
from annolint.drift.imported import compare_imports
from annolint.drift.past import Past
from annolint.drift.reliance import Ground, Reliance, find_users
from annolint.drift.shifts import Shifts
from annolint.drift.steps import Step, Version
from annolint.drift.structure import Structure
from annolint.drift.survivors import pair_notes
from annolint.errors import UnreadableSource
from annolint.glossary import Glossary
from annolint.notes.model import Mention, Span
from annolint.notes.subjects import is_prose
from annolint.source.document import Document, Note, Statement
from annolint.source.rereading import reread

_NEXT_WORD = re.compile(" [a-z]{3,}(?![a-z0-9_.(=])")


class Cause(enum.Enum):
    CHANGED = enum.auto()
    VANISHED = enum.auto()
    PARTED = enum.auto()
    """The statement is still there, and the note now sits on another."""
    RENAMED = enum.auto()
    RELIED_ON = enum.auto()
    REORDERED = enum.auto()
    ADDED = enum.auto()


class Drift(NamedTuple):
    note: Note
    cause: Cause
    old: Step | None
    new: Step | None
    """What stands in place of `old`, or what the note sits on now."""


def find_drift(document: Document, past: Past, placement: str, glossary: Glossary) -> list[Drift]:
    if all(map(wording.holds_only_claims, document.tagged_notes)):
        return []
    imports = compare_imports(past, placement)
    old_modules = {name: comparison.old for name, comparison in imports.items()}
    new = Version(document, modules={name: comparison.new for name, comparison in imports.items()})
    waiting = {note.line: note for note in document.tagged_notes}
    found = []

    def read(old: Document, now: Version) -> _Reading:
        comparison = Comparison(Version(old, new, old_modules), now, past.elsewhere)
        return _Reading(comparison, [*imports.values()], waiting, glossary)

    for source in past.sources:
        try:
            old = reread(document, source, placement)
        except UnreadableSource:
            continue
        best = read(old, new)
        if best.agreement < best.attached and (other := _other_reading(old, new, placement)):
            second = read(*other)
            best = second if second.agreement > best.agreement else best
        found += [drift._replace(note=waiting[drift.note.line]) for drift in best.drifts]
        for note in best.pairs.values():
            del waiting[note.line]
    return found


def _other_reading(old: Document, new: Version, setting: str) -> tuple[Document, Version] | None:
    """The placement setting may be newer than the old version, and an edit may tip a vote."""
    document = new.document
    if setting != "auto":
        opposite = "above" if setting == "below" else "below"
        return reread(old, old.data, opposite), new
    if old.placement != document.placement:
        turned = reread(document, document.data, old.placement)
        return old, Version(turned, new, new.modules)
    return None


class _Reading:
    """The drift between two versions, each read with one placement."""

    def __init__(
        self,
        comparison: Comparison,
        imports: list[Comparison],
        waiting: dict[int, Note],
        glossary: Glossary,
    ) -> None:
        self._comparison, self._glossary = comparison, glossary
        self._files = [comparison, *imports]
        self._changes = {
            change.step: change
            for file in self._files
            for change in find_changes(file, is_imported=file is not comparison)
        }
        self._users = find_users(self._changes)
        self._structure = Structure(comparison)
        self._shifts = Shifts(self._files, self._changes)
        self._derived = Derived(comparison, self._changes)
        self._defaults = Defaults(comparison.old, self._changes)
        self._grounds: dict[Statement | None, Ground] = {}
        news = [note for note in comparison.new.document.tagged_notes if note.line in waiting]
        self.pairs = pair_notes(comparison, news, glossary)
        self.drifts = [
            drift
            for old, new in self.pairs.items()
            if not old.detachment and not wording.holds_only_claims(new)
            for drift in self._judge(old, new)
        ]

    @property
    def attached(self) -> int:
        """How many notes were, or now are, on a statement."""
        return sum(bool(old.statement or new.statement) for old, new in self.pairs.items())

    @property
    def agreement(self) -> int:
        """How many notes sit on the statement that they sat on."""
        comparison = self._comparison
        return sum(
            comparison.became.get(before) is comparison.new.under(new)
            for old, new in self.pairs.items()
            if new.statement and (before := comparison.old.under(old))
        )

    def _judge(self, old: Note, new: Note) -> Iterator[Drift]:
        comparison = self._comparison
        before, after = comparison.old.under(old), comparison.new.under(new)
        own = before and self._own_cause(before, after)
        if own is Cause.PARTED and before in self._followed:
            own = None  # The author moved the statement with one note, and left this one.
        if before and own:
            shown = comparison.became.get(before, after) if own is Cause.CHANGED else after
            yield Drift(new, own, before, shown)
        elif renamed := self._renamed_in_code_only(old, new):
            yield Drift(new, Cause.RENAMED, renamed, self._successor(renamed))
        elif moved := self._structure.reordered(old):
            yield Drift(new, Cause.REORDERED, moved, comparison.became[moved])
        elif new_step := self._structure.spread(old) or self._structure.reworked(old, after):
            yield Drift(new, Cause.RELIED_ON, comparison.came_from.get(new_step), new_step)
        if own not in (None, Cause.CHANGED) or not (self._changes or self._shifts):
            return
        if old.statement not in self._grounds:
            self._grounds[old.statement] = Ground(old, comparison.old, self._changes, self._users)
        ground = self._grounds[old.statement]
        if steps := self._relied_on(old, ground):
            yield from (Drift(new, Cause.RELIED_ON, step, self._successor(step)) for step in steps)
        elif not own and (shift := self._shifts.contradicting(old, ground, after)):
            yield Drift(new, Cause.RELIED_ON if shift.old else Cause.ADDED, shift.old, shift.new)

    @cached_property
    def _followed(self) -> set[Step]:
        """The old steps that moved, and took a note along."""
        comparison = self._comparison
        return {
            before
            for old, new in self.pairs.items()
            if (before := comparison.old.under(old)) and before not in comparison.in_place
            if comparison.new.under(new) in comparison.kept.get(before, ())
        }

    def _successor(self, step: Step) -> Step | None:
        return next((file.became[step] for file in self._files if step in file.became), None)

    def _relied_on(self, note: Note, ground: Ground) -> list[Step]:
        if steps := [change.step for change in Reliance(note, ground, self._glossary).broken_by()]:
            return steps
        step = self._derived.outdated_by(note) or self._defaults.outdated_by(note, ground)
        return [step] if step and step is not ground.own else []

    def _own_cause(self, before: Step, after: Step | None) -> Cause | None:
        comparison = self._comparison
        successor = comparison.became.get(before)
        if before.statement.kind == "import":
            return None  # Sorting imports moves their comments about.
        if after and (comparison.same(before, after) or (before.is_header and after is successor)):
            return None
        if before not in comparison.kept:
            is_replaced = successor or (after and after not in comparison.came_from)
            return Cause.CHANGED if is_replaced else Cause.VANISHED
        if after is None or self._leads_to(after, comparison.kept[before]):
            return None
        # Where neither step moved, it is the author who moved the note.
        stayed = (
            before in comparison.in_place and comparison.came_from.get(after) in comparison.in_place
        )
        return None if stayed else Cause.PARTED

    def _leads_to(self, step: Step, work: list[Step]) -> bool:
        """Whether the step is part of the work, a block around it, or a call of its new home."""
        new = self._comparison.new
        called = (part for part in new.reach([step], 1) if part.scope is not step.scope)
        around = () if step.is_header else new.block(step.statement)
        return not set(work).isdisjoint([step, *around, *called])

    def _renamed_in_code_only(self, old: Note, new: Note) -> Step | None:
        """The step that gave a name which the note still uses, and the code no longer does."""
        comparison = self._comparison
        for word in wording.WORD.finditer(new.text):
            renamers = [step for file in self._files for step in file.renamers.get(word[0], ())]
            for step in renamers if renamers and _means_code(word, new) else ():
                if step.is_local:
                    if step.scope is old.scope and not comparison.new.binds(word[0], new.scope):
                        return step
                elif all(word[0] not in file.new.words for file in self._files):
                    return step
        return None


def _means_code(word: re.Match[str], note: Note) -> bool:
    """Not a lone letter of a formula, nor a word of the trade: `token`, `causal mask`."""
    if len(word[0]) == 1:
        return word[0] in {m.name for m in (*note.subjects, *(tie.variable for tie in note.ties))}
    if word[0].isalpha() and _NEXT_WORD.match(note.text, word.end()):
        return False
    is_owner = note.text.startswith(".", word.end())
    return is_owner or not is_prose(Mention(word[0], Span(*word.span())), note.text)
