"""The notes that stayed the same while the code that they describe did not."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from annolint.drift import wording
from annolint.drift.comparison import Comparison
from annolint.drift.pairing import pair_by, unpaired
from annolint.drift.past import Past
from annolint.drift.reliance import Reliance, find_changes
from annolint.drift.steps import Step, Version
from annolint.errors import UnreadableSource
from annolint.glossary import Glossary
from annolint.notes.model import Mention, Span
from annolint.notes.subjects import is_prose
from annolint.source.document import Document, Note
from annolint.source.reader import read_document


class Cause(enum.Enum):
    CHANGED = enum.auto()
    VANISHED = enum.auto()
    PARTED = enum.auto()
    """The statement is still there, and the note now sits on another."""
    RENAMED = enum.auto()
    RELIED_ON = enum.auto()


class Drift(NamedTuple):
    note: Note
    cause: Cause
    old_document: Document
    old: Step
    new: Step | None
    """What stands in place of `old`, or what the note sits on now."""


def find_drift(document: Document, past: Past, placement: str, glossary: Glossary) -> list[Drift]:
    if all(map(wording.holds_only_claims, document.tagged_notes)):
        return []
    new = Version(document)
    waiting = {note.line: note for note in document.tagged_notes}
    found = []
    for source in past.sources:
        try:
            old = read_document(source, document.path, placement)
        except UnreadableSource:
            continue
        best = _Reading(Comparison(Version(old), new, past.elsewhere), waiting, glossary)
        if best.drifts and (other := _other_reading(old, new, placement)):
            second = _Reading(Comparison(*other, past.elsewhere), waiting, glossary)
            best = second if second.agreement > best.agreement else best
        found += [drift._replace(note=waiting[drift.note.line]) for drift in best.drifts]
        for note in best.pairs.values():
            del waiting[note.line]
    return found


def _other_reading(old: Document, new: Version, setting: str) -> tuple[Version, Version] | None:
    """The placement setting may be newer than the old version, and an edit may tip a vote."""
    document = new.document
    if setting != "auto":
        opposite = "above" if setting == "below" else "below"
        return Version(read_document(old.data, old.path, opposite)), new
    if old.placement != document.placement:
        return Version(old), Version(read_document(document.data, document.path, old.placement))
    return None


def _lines_outside_notes(version: Version) -> Iterator[str]:
    document = version.document
    taken = {c.line for note in document.tagged_notes for c in note.comments if c.own_line}
    return (line for number, line in enumerate(document.lines, 1) if number not in taken)


class _Reading:
    """The drift between two versions, each read with one placement."""

    def __init__(
        self, comparison: Comparison, waiting: dict[int, Note], glossary: Glossary
    ) -> None:
        self._comparison, self._glossary = comparison, glossary
        self._changes = find_changes(comparison)
        news = [note for note in comparison.new.document.tagged_notes if note.line in waiting]
        self.pairs = self._pair_notes(comparison.old.document.tagged_notes, news)
        self.drifts = [
            drift
            for old, new in self.pairs.items()
            if not old.detachment and not wording.holds_only_claims(new)
            for drift in self._judge(old, new)
        ]

    @property
    def agreement(self) -> int:
        """How many notes sit on the statement that they sat on."""
        comparison = self._comparison
        return sum(
            comparison.became.get(before) is self._step(new, comparison.new)
            for old, new in self.pairs.items()
            if new.statement and (before := self._step(old, comparison.old))
        )

    def _pair_notes(self, olds: Sequence[Note], news: Sequence[Note]) -> dict[Note, Note]:
        """Notes that say the same. Of several such, the one on the same step or in the same scope."""
        comparison = self._comparison
        gists = {note: wording.gist(note.text, self._glossary) for note in olds}
        # An edit can leave a plain comment, or code that it switched off, right under a note.
        foreign = {
            line.strip().lstrip("#").strip() for line in _lines_outside_notes(comparison.old)
        }
        was_said = set(gists.values())
        for note in news:
            gists[note] = wording.gist(note.text, self._glossary)
            if gists[note] not in was_said:
                first, *rest = note.text.split("\n")
                own = takewhile(lambda line: line not in foreign, rest)
                gists[note] = wording.gist("\n".join([first, *own]), self._glossary)
        said = {gists[note] for note in news}
        steps: dict[Note, object] = {note: self._step(note, comparison.new) for note in news}
        scopes: dict[Note, object] = {note: note.scope for note in news}
        for note in olds:
            if gists[note] not in said and comparison.renames:
                gists[note] = wording.gist(self._with_new_names(note), self._glossary)
            step = self._step(note, comparison.old)
            steps[note] = step and comparison.became.get(step, step)
            scopes[note] = comparison.scopes.get(note.scope)
        pairs = pair_by(olds, news, lambda note: (gists[note], steps[note], scopes[note]))
        pairs |= pair_by(*unpaired(olds, news, pairs), lambda note: (gists[note], scopes[note]))
        # A sentence that the file repeats says nothing of where one of its copies went.
        counts = [[gists[note] for note in side] for side in (olds, news)]
        repeated = {g for side in counts for g, count in Counter(side).items() if count > 1}
        left = (
            [n for n in side if gists[n] not in repeated] for side in unpaired(olds, news, pairs)
        )
        return pairs | pair_by(next(left), next(left), gists.__getitem__)

    def _with_new_names(self, note: Note) -> str:
        names = {
            old: new
            for old, new in self._comparison.renames
            if self._comparison.is_renamed(old, new, note.scope)
        }
        return wording.WORD.sub(lambda word: names.get(word[0], word[0]), note.text)

    @staticmethod
    def _step(note: Note, version: Version) -> Step | None:
        return version.step_of.get(note.statement) if note.statement else None

    def _judge(self, old: Note, new: Note) -> Iterator[Drift]:
        comparison = self._comparison
        document = comparison.old.document
        before, after = self._step(old, comparison.old), self._step(new, comparison.new)
        own = before and self._own_cause(before, after)
        if before and own:
            shown = comparison.became.get(before, after) if own is Cause.CHANGED else after
            yield Drift(new, own, document, before, shown)
        elif renamed := self._renamed_in_code_only(old, new):
            yield Drift(new, Cause.RENAMED, document, renamed, comparison.became[renamed])
        if self._changes and own in (None, Cause.CHANGED):
            for change in Reliance(old, comparison, self._glossary).broken_by(self._changes):
                yield Drift(new, Cause.RELIED_ON, document, change.step, change.successor)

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
            for step in comparison.renamers.get(word[0], ()):
                if is_prose(Mention(word[0], Span(*word.span())), new.text) and word[0].islower():
                    continue
                if step.is_local:
                    if step.scope is old.scope and not comparison.new.binds(word[0], new.scope):
                        return step
                elif word[0] not in comparison.new.words:
                    return step
        return None
