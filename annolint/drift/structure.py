"""Edits that change no step: steps that traded places, and new uses of what a note describes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from annolint.drift import wording
from annolint.drift.comparison import Comparison
from annolint.drift.reliance import BUILDERS
from annolint.drift.steps import Step
from annolint.notes.tags import Layer
from annolint.source.document import Note

_WORKING_KINDS = ("assign", "return", "expr")


class Structure:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def reordered(self, note: Note) -> Step | None:
        """An old step whose move changed the order that the note speaks of."""
        step = self._comparison.old.under(note)
        moved = self._moves.get(step) if step else None
        return moved if moved and wording.speaks_of_order(note.text) else None

    def spread(self, note: Note) -> Step | None:
        """A new use of a part or a setting that the note says is used in one place only."""
        own = self._comparison.old.under(note)
        if own is None or own.is_header or own.is_local or not wording.confines(note.text):
            return None
        layers = (
            name for name in own.reads if own.version.binds(name, own.version.document.module)
        )
        names = (name.rpartition(".")[2] for name in (*own.binds, *layers))
        return next((self._new_uses[name] for name in names if name in self._new_uses), None)

    def reworked(self, note: Note, now: Step | None) -> Step | None:
        """A new step that alters the mask, table or scale which an algorithm note's statement reads."""
        own = self._comparison.old.under(note)
        if own is None or now is None or note.layer is not Layer.ALGORITHM:
            return None
        for name in dict.fromkeys(now.reads):
            was, step = own.version.binding(name, own), now.version.binding(name, now)
            is_built = was is not None and was.is_local and not BUILDERS.isdisjoint(was.words)
            if is_built and step and self._comparison.is_added(step) and step.updates_variable:
                return step if any(t.kind == "operator" for t in step.form.tokens) else None
        return None

    @cached_property
    def _new_uses(self) -> dict[str, Step]:
        """The names that the functions which stayed now read more often, each with such a step."""
        comparison = self._comparison
        counts: Counter[str] = Counter()
        users: dict[str, Step] = {}
        for before, after in comparison.scopes.items():
            for step in comparison.old.steps[before]:
                counts.subtract(_read_members(step) if step not in comparison.kept else ())
            for step in comparison.new.steps[after]:
                if step not in comparison.settled and step.statement.kind in _WORKING_KINDS:
                    counts.update(_read_members(step))
                    users |= dict.fromkeys(_read_members(step), step)
        return {name: step for name, step in users.items() if counts[name] > 0}

    @cached_property
    def _moves(self) -> dict[Step, Step]:
        """The steps that a move rewired and the headers around them, each with the moved step."""
        comparison = self._comparison
        moves: dict[Step, Step] = {}
        shuffled = (step.scope for step in comparison.became if step not in comparison.in_place)
        for scope in dict.fromkeys(scope for scope in shuffled if scope.kind == "def"):
            for reader in comparison.old.steps[scope]:
                for steps in self._rewirings(reader):
                    if moved := next((s for s in steps if s not in comparison.in_place), None):
                        headers = (s.header for s in (scope, scope.enclosing_class) if s)
                        around = (comparison.old.step_of[h] for h in headers if h)
                        moves |= dict.fromkeys([*steps, *around], moved)
        return moves

    def _rewirings(self, reader: Step) -> Iterator[list[Step]]:
        """The reader with its old and its new source, for each name that it now gets elsewhere."""
        comparison = self._comparison
        if (successor := comparison.became.get(reader)) is None:
            return
        for name in dict.fromkeys(name.partition(".")[0] for name in reader.reads):
            was, now = comparison.old.binding(name, reader), comparison.new.binding(name, successor)
            other = now and comparison.came_from.get(now)
            if was in comparison.became and was and other and other is not was:
                steps = [step for step in (reader, was, other) if not step.is_parameter]
                # Branches of an `if` may trade places freely.
                if all(step.statement.parent is reader.statement.parent for step in steps):
                    yield steps


def _read_members(step: Step) -> list[str]:
    return [name.rpartition(".")[2] for name in step.reads]
