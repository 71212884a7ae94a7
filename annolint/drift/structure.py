"""Edits that change no step: steps that traded places, and parts that came or went."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from annolint.drift import wording
from annolint.drift.comparison import Comparison
from annolint.drift.steps import Step, Version
from annolint.glossary import Glossary
from annolint.source.document import Note, Scope

_SWITCHED_OFF = ("False", "None")
_MOST_PARTS = 20


class Structure:
    def __init__(self, comparison: Comparison, glossary: Glossary) -> None:
        self._comparison, self._glossary = comparison, glossary
        self._gains: dict[Scope, dict[str, Step]] = {}

    def reordered(self, note: Note) -> Step | None:
        """An old step whose move changed the order that the note speaks of."""
        step = self._comparison.old.under(note)
        moved = self._moves.get(step) if step else None
        return moved if moved and wording.speaks_of_order(note.text) else None

    def added(self, note: Note) -> Step | None:
        """A new step that brings in what the note says its class or function does without."""
        scope = note.statement and note.statement.opens
        if not scope or scope not in self._comparison.scopes:
            return None
        for word in sorted(wording.denied_words(note.text, self._glossary)):
            if scope not in self._gains:
                self._gains[scope] = self._gained(scope)
            if word in self._gains[scope]:
                return self._gains[scope][word]
        return None

    def dropped(self, note: Note) -> Step | None:
        """The old step that last used a part which the note lists for its class or function."""
        scope = note.statement and note.statement.opens
        for attribute, step in self._unused.get(scope, [])[:_MOST_PARTS] if scope else ():
            if wording.speaks_of_part(note.text, attribute, self._glossary):
                return step
        return None

    @cached_property
    def _unused(self) -> dict[Scope, list[tuple[str, Step]]]:
        """By function and by class, the attributes that were cut out with nothing in their place."""
        comparison = self._comparison
        in_use = {
            word
            for step in comparison.new.within(comparison.new.document.module)
            if step.scope.name != "__init__"
            for word in step.words
        }
        unused: dict[Scope, list[tuple[str, Step]]] = {}
        for step in comparison.old.within(comparison.old.document.module):
            owner, now = step.scope.enclosing_class, comparison.became.get(step)
            if step in comparison.kept or step.scope.name == "__init__" or owner is None:
                continue
            if step.scope not in comparison.scopes or (now and not now.words <= step.words):
                continue
            own = (name.split(".")[1] for name in step.reads if name.startswith("self."))
            for attribute in own:
                if attribute not in in_use and attribute not in comparison.renamers:
                    for scope in (step.scope, owner):
                        unused.setdefault(scope, []).append((attribute, step))
        return unused

    def _gained(self, scope: Scope) -> dict[str, Step]:
        comparison = self._comparison
        had = _uses(comparison.old, scope)
        return {
            word: step
            for word, step in _uses(comparison.new, comparison.scopes[scope]).items()
            if word not in had and step not in comparison.settled
        }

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


def _uses(version: Version, scope: Scope) -> dict[str, Step]:
    """The folded names in a scope and their parts, each with the first step that has it."""
    uses: dict[str, Step] = {}
    for step in version.within(scope):
        tokens = step.form.tokens
        if step.is_parameter or step.is_header or step.statement.kind not in ("assign", "return"):
            continue
        for token, following in zip(tokens, (*tokens[1:], None), strict=True):
            is_off = (
                token.kind in ("keyword", "bind") and following and following.text in _SWITCHED_OFF
            )
            if token.kind in ("name", "bind", "member", "keyword") and not is_off:
                for word in (*token.text.split("."), *wording.name_parts(token.text)):
                    uses.setdefault(wording.fold(word), step)
    return uses
