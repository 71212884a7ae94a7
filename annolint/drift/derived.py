"""Numbers that a note quotes and the code works out, as `0.9` is by `keep = 1 - config.rate`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from annolint.drift.changes import Change, numbers_in
from annolint.drift.comparison import Comparison
from annolint.drift.numerals import numbers
from annolint.drift.steps import Step, Version
from annolint.source.configs import Configs
from annolint.source.document import Note, Scope
from annolint.source.values import Bindings, Values, as_number

_COMMON_RESULTS = {0, 1, 2}
_MOST_NAMES = 40


class Derived:
    def __init__(self, comparison: Comparison, changes: dict[Step, Change]) -> None:
        self._comparison, self._changes = comparison, changes
        self._old, self._new = map(_values, (comparison.old, comparison.new))
        self._matters = any(change.lost_numbers for change in changes.values())

    def outdated_by(self, note: Note) -> Step | None:
        """The constant whose change gave a quoted result another value."""
        own = self._comparison.old.under(note)
        if own is None or not self._matters:
            return None
        said = set(numbers(note.text))
        if not (quoted := said - _COMMON_RESULTS - numbers_in(own.form.tokens)):
            return None
        for name, step in self._results(own):
            was = _number(self._old, name, step.home)
            if was in quoted and (scope := self._comparison.scopes.get(step.home)):
                now = _number(self._new, name, scope)
                if now is not None and now not in said and (cause := self._cause(step)):
                    return cause
        return None

    def _results(self, own: Step) -> Iterator[tuple[str, Step]]:
        """What the step assigns or reads; for a field, also what the file works out from it."""
        if own.is_header:
            return
        yield from ((name, own) for name in (*own.binds, *own.reads)[:_MOST_NAMES])
        if own.scope.kind == "class" and own.binds:
            yield from self._made_from.get(own.binds[0], [])[:_MOST_NAMES]

    @cached_property
    def _made_from(self) -> dict[str, list[tuple[str, Step]]]:
        """For each attribute, the variables and properties that are calculated from it."""
        old = self._comparison.old
        found: dict[str, list[tuple[str, Step]]] = {}
        for step in old.within(old.document.module):
            if any(token.kind == "operator" for token in step.form.value):
                result = old.steps[step.scope][0] if step.statement.kind == "return" else step
                for attribute in {name.rpartition(".")[2] for name in step.reads if "." in name}:
                    found.setdefault(attribute, []).extend((n, result) for n in result.binds[:1])
        return found

    def _cause(self, step: Step) -> Step | None:
        old = self._comparison.old
        body = old.steps[step.scope] if step.is_header else []
        changed = (self._changes.get(one) for one in (*body, *old.reach([step, *body])))
        causes = (change.step for change in changed if change and change.lost_numbers)
        return min(causes, key=lambda cause: cause.place, default=None)


def _values(version: Version) -> Values:
    modules = {name: module.document for name, module in version.modules.items()}
    configs = Configs(version.document, lambda path: None, modules)
    return Values(Bindings(version.document, configs), None, None)


def _number(values: Values, name: str, scope: Scope) -> float | None:
    value = values.variable(name, scope)
    number = as_number(value.constant) if value else None
    return float(f"{number:.12g}") if isinstance(number, float) else number
