"""Changes outside a note's own statement that the note relies on.

Any change is near some note, so each of these needs a sign in the note's own words.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from annolint.drift import wording
from annolint.drift.comparison import Comparison
from annolint.drift.steps import Step
from annolint.glossary import Glossary
from annolint.notes.tags import Layer
from annolint.source.document import Note, Side
from annolint.source.form import Token

_SHORT_BLOCK = 3
_PARAGRAPH = 4
_EVERYDAY_NUMBERS = {0, 1}
_EVERYDAY_WORDS = {"self", "torch", "nn", "f", "math", "config", "none", "true", "false"}
_DEFAULT = re.compile("默认|缺省|default", re.IGNORECASE)


class Change:
    """An old step that now does something else, or is gone."""

    def __init__(self, step: Step, comparison: Comparison) -> None:
        self.step, self.successor = step, comparison.became.get(step)
        self._comparison = comparison
        self._now = self.successor.form.tokens if self.successor else ()

    @cached_property
    def lost(self) -> set[Token]:
        return set(self.step.form.tokens).difference(self._now)

    @cached_property
    def lost_numbers(self) -> set[float]:
        return _numbers(self.step.form.tokens) - _numbers(self._now)

    @cached_property
    def lost_words(self) -> set[str]:
        """Functions, layers and switches that it no longer uses, and names that ceased to exist."""
        step, comparison = self.step, self._comparison
        lost = step.words - (self.successor.words if self.successor else set())
        lost -= {old for old, _ in comparison.renames}
        scope = comparison.scopes.get(step.scope)
        if scope:
            # A variable that is still there is only used differently.
            remaining = (
                comparison.new.binds(f"{o}{w}", scope) and w for w in lost for o in _OWNERS
            )
            lost -= set(remaining)
        lost -= {token.text for token in self.lost if token.kind == "keyword"}
        if self.successor:
            lost |= {name for name, _ in _switches(step.form.tokens) ^ _switches(self._now)}
        folded = {wording.fold(word) for word in lost if len(word) > 1}
        return folded - _EVERYDAY_WORDS

    @cached_property
    def names(self) -> set[str]:
        return {wording.fold(name.rpartition(".")[2]) for name in self.step.binds}

    @cached_property
    def is_setting(self) -> bool:
        """A default, which notes that speak of the variable in general survive."""
        return self.step.is_parameter or self.step.scope.kind == "class"

    @cached_property
    def alters_constant(self) -> bool:
        """A constant's value or formula changed, or a layer became another kind of layer."""
        step, old = self.step, self._comparison.old
        if self.is_setting or step.is_header or not step.binds or not self.successor:
            return False
        value = step.form.value
        if step.is_local and any(token.kind == "name" for token in value):
            return False
        read = [token.text for token in value if token.kind == "name"]
        outside = [name for name in read if name.partition(".")[0] in old.imports or name.istitle()]
        if any(name.rpartition(".")[2] not in self.successor.words for name in outside):
            return True
        builds_layer = any(re.match("[A-Z].*[a-z]", name.rpartition(".")[2]) for name in read)
        differing = self.lost | set(self._now).difference(step.form.tokens)
        return not builds_layer and any(
            t.kind in ("number", "operator", "literal") for t in differing
        )


_OWNERS = ("", "self.")


def find_changes(comparison: Comparison) -> dict[Step, Change]:
    old, new = comparison.old, comparison.new
    changes = {}
    for step in old.within(old.document.module):
        if step in comparison.kept or step.statement.kind == "import":
            continue
        if step not in comparison.became:
            # What is gone from here but still in use was moved to another file.
            home = step.statement.scope if step.is_header else step.scope
            names = (name.rpartition(".")[2] for name in step.binds)
            if home not in comparison.scopes or (
                not step.is_local and new.words.intersection(names)
            ):
                continue
        changes[step] = Change(step, comparison)
    return changes


class Reliance:
    """What one note of the old version says, and the code that it stands for."""

    def __init__(self, note: Note, comparison: Comparison, glossary: Glossary) -> None:
        self._note, self._comparison, self._glossary = note, comparison, glossary
        old, statement = comparison.old, note.statement
        self._own = old.step_of.get(statement) if statement else None
        self._block = list(old.block(statement) if statement else old.within(old.document.module))
        if self._own and self._own.is_header:
            self._block += [
                step for step in old.steps[self._own.scope] if step.statement is statement
            ]

    def broken_by(self, changes: dict[Step, Change]) -> Iterator[Change]:
        own = [self._own] if self._own and not self._own.is_header else []
        hops = self._comparison.old.reach([*own, *self._block])
        hops |= dict.fromkeys([*self._block, *self._paragraph()], 0)
        direct = self._comparison.old.reach(own, 1) if own else {}
        told: set[str | float] = set()
        for step in own:
            # What its own statement holds is what the note means, and is judged there.
            told = {*map(wording.fold, step.words), *_numbers(step.form.tokens)}
        for step in sorted(hops.keys() & changes.keys(), key=lambda step: (hops[step], step.order)):
            if step in own:
                continue
            change, is_direct = changes[step], step in direct
            signs = self._signs(change, is_direct) - told
            told |= signs
            if signs or self._stands_for(step) or self._rests_on(change, is_direct):
                yield change

    @cached_property
    def _words(self) -> set[str]:
        return wording.words(self._note.text, self._glossary)

    @cached_property
    def _numbers(self) -> set[float]:
        return set(wording.numbers(self._note.text))

    def _signs(self, change: Change, is_direct: bool) -> set[str | float]:
        """The words and numbers of the note that the change took out of the code."""
        quoted = self._numbers & change.lost_numbers
        is_named = bool(change.names & self._words)
        if not (is_named or (is_direct and not change.step.is_local)):
            quoted -= _EVERYDAY_NUMBERS
        return {*quoted, *(self._words & change.lost_words)}

    def _rests_on(self, change: Change, is_direct: bool) -> bool:
        is_named = bool(change.names & self._words)
        if change.is_setting:
            has_new_value = change.successor is not None and bool(change.step.form.value)
            return has_new_value and is_named and _DEFAULT.search(self._note.text) is not None
        if not change.alters_constant:
            return False
        is_specific = self._note.layer is Layer.ALGORITHM or bool(self._numbers)
        if change.step.scope.kind == "module":
            return is_named or (is_direct and is_specific)
        return is_direct and (is_named or is_specific)

    def _stands_for(self, step: Step) -> bool:
        """Whether the note is on the step's line, or on a block so short that it describes it all."""
        note, header = self._note, self._note.statement
        if header is None or step not in self._block:
            return False
        if step.statement is header:
            on_line = self._comparison.old.document.line_text(note.line)[: note.comments[0].offset]
            is_beside = note.side is Side.INSIDE and step.is_parameter
            return is_beside and step.binds[0] in wording.WORD.findall(on_line)
        if header.opens and (header.kind == "class" or note.layer is not Layer.ALGORITHM):
            return False
        body = [other for other in self._block if other.statement is not header]
        return len(body) <= _SHORT_BLOCK and not _is_explained(step)

    def _paragraph(self) -> Iterator[Step]:
        """The steps with no note of their own that lead up to the note's, or go on from it."""
        own, old = self._own, self._comparison.old
        if own is None or own.is_header or self._note.side not in (Side.ABOVE, Side.BELOW):
            return
        steps, at = old.steps[own.scope], old.position(own)
        run = steps[at + 1 :][:_PARAGRAPH]
        if self._note.side is Side.BELOW:
            run = steps[max(at - _PARAGRAPH, 0) : at][::-1]
        for step in run:
            if step.statement.notes or step.statement.parent is not own.statement.parent:
                return
            yield step


def _is_explained(step: Step) -> bool:
    return any(note.layer and not wording.holds_only_claims(note) for note in step.statement.notes)


def _numbers(tokens: Iterable[Token]) -> set[float]:
    plain = (token.text for token in tokens if token.kind == "number")
    return {float(text) for text in plain if re.fullmatch(r"[0-9.]+(?:e[-+][0-9]+)?", text)}


def _switches(tokens: Iterable[Token]) -> set[tuple[str, str]]:
    """Such as `bias=False`."""
    return {
        (name.text, value.text)
        for name, value in pairwise(tokens)
        if name.kind == "keyword" and value.text in ("True", "False")
    }
