"""What each changed step lost: the words, numbers and switches that a note may have quoted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from annolint.drift.arithmetic import computes_otherwise, joins_otherwise, nests_otherwise
from annolint.drift.comparison import Comparison
from annolint.drift.steps import Step
from annolint.drift.wording import fold
from annolint.source.form import CALL, Token
from annolint.source.modules import LIBRARIES

_EVERYDAY_WORDS = {"self", "torch", "nn", "f", "math", "config", "none", "true", "false"}
_ACTIVATIONS = {"relu", "leakyrelu", "elu", "gelu", "silu"}
_AXES = {"0", "1", "2", "3"}
_OPERANDS = {Token("node", "left"), Token("node", "right")}
_REAL = re.compile(r"[0-9.]+(?:e[-+][0-9]+)?")
_CLASS_NAME = re.compile(r"(?:^|\.)[A-Z][A-Z0-9]*[a-z]\w*$|\bnn\.[A-Z]")


class Change:
    """An old step that now does something else, or is gone."""

    def __init__(self, step: Step, comparison: Comparison) -> None:
        self.step, self.successor = step, comparison.became.get(step)
        self._comparison = comparison
        self._was = step.form.tokens
        self._now = self.successor.form.tokens if self.successor else ()

    @cached_property
    def names(self) -> set[str]:
        """What it assigned, folded."""
        return {fold(name.rpartition(".")[2]) for name in self.step.binds}

    @cached_property
    def lost_numbers(self) -> set[float]:
        value = self.step.form.value or self._was
        # In a part's definition, a small number is a size and no axis.
        was = numbers_in(value) if self._defines_part else _quantities(value)
        return was - numbers_in(self._now)

    @property
    def _defines_part(self) -> bool:
        step = self.step
        return step.scope.name == "__init__" and not step.is_local and self.successor is not None

    @cached_property
    def lost_words(self) -> set[str]:
        """Functions and layers that it no longer uses, and names that ceased to exist."""
        comparison = self._comparison
        lost = set(self.step.words - (self.successor.words if self.successor else set()))
        lost -= comparison.renamers.keys()
        if self.step.statement.kind == "for":
            lost -= set(self.step.binds)
        lost -= {token.text for token in self._was if token.kind == "keyword"}
        if scope := comparison.scopes.get(self.step.scope):
            # A variable that is still there is only used differently.
            binds = comparison.new.binds
            lost = {w for w in lost if not binds(w, scope) and not binds(f"self.{w}", scope)}
        return telling(lost)

    @cached_property
    def flipped(self) -> set[str]:
        """The switches, such as `bias=False`, that were set, dropped or reversed."""
        differing = _switches(self._was) ^ _switches(self._now) if self.successor else ()
        return {fold(name) for name, _ in differing}

    @cached_property
    def alters_order(self) -> bool:
        return nests_otherwise(self._was, self._now)

    @cached_property
    def alters_joining(self) -> bool:
        return joins_otherwise(self._was, self._now)

    @cached_property
    def alters_value(self) -> bool:
        """It surely computes something else now."""
        return self.successor is not None and computes_otherwise(self._was, self._now)

    @property
    def alters_variable(self) -> bool:
        """It gives another value, or it was deleted and had updated its variable: `x = x / n`."""
        return self.alters_value if self.successor else self.step.updates_variable

    @property
    def swaps_activation(self) -> bool:
        return self.successor is not None and not _ACTIVATIONS.isdisjoint(self.lost_words)

    @cached_property
    def alters_arithmetic(self) -> bool:
        """A number changed or an operator was added or replaced; `a @ b` to `matmul` is neither."""
        gained = {token for token in self._now if token.kind == "operator"}.difference(self._was)
        return bool(gained) or _quantities(self._was) != _quantities(self._now)

    @property
    def is_default(self) -> bool:
        return self.step.is_parameter or self.step.scope.kind == "class"

    @cached_property
    def alters_constant(self) -> bool:
        """A constant's value or formula changed, or a layer became another kind of layer."""
        step, imports = self.step, self._comparison.old.imports
        if self.is_default or step.is_header or not step.binds or not self.successor:
            return False
        if step.is_local and step.reads:
            return False
        classes = [name for name in step.reads if _CLASS_NAME.search(name)]
        used = classes + [name for name in step.reads if name.partition(".")[0] in imports]
        if telling(name.rpartition(".")[2] for name in used) & self.lost_words:
            return True
        differing = set(self._was) ^ set(self._now)
        return not classes and any(t.kind in ("number", "operator", "literal") for t in differing)


def find_changes(comparison: Comparison, is_imported: bool) -> Iterator[Change]:
    return (
        Change(step, comparison)
        for step in comparison.old.within(comparison.old.document.module)
        if step not in comparison.kept and not _may_have_moved_out(step, comparison)
        # What an imported file lost, such as a field, may be in a file that is not read.
        if step in comparison.became or not is_imported
    )


def _may_have_moved_out(step: Step, comparison: Comparison) -> bool:
    """It left with its scope, was a top-level definition, or defined what is still in use."""
    successor = comparison.became.get(step)
    if "import" in (step.statement.kind, successor and successor.statement.kind):
        return True
    if successor:
        return _hands_over(successor, comparison)
    names = (name.removeprefix("self.") for name in step.binds)
    is_still_used = not step.is_local and not comparison.new.words.isdisjoint(names)
    return is_still_used or step.home.kind == "module" or step.home not in comparison.scopes


def _hands_over(new: Step, comparison: Comparison) -> bool:
    """Whether it takes its value from a constant or a function that was newly imported for it."""
    root = new.reads[0].partition(".")[0] if new.reads else ""
    path = comparison.new.imports.get(root, "") if root not in comparison.old.imports else ""
    is_own = bool(path) and not path.startswith(LIBRARIES) and not _CLASS_NAME.search(root)
    return is_own and new.form.value[:2] in ((Token("name", root),), (CALL, Token("name", root)))


def telling(words: Iterable[str]) -> set[str]:
    """Folded, less those that a note could hold by chance."""
    return {fold(word) for word in words if len(word) > 1} - _EVERYDAY_WORDS


def numbers_in(tokens: Iterable[Token]) -> set[float]:
    texts = (token.text for token in tokens if token.kind == "number")
    return {float(text) for text in texts if _REAL.fullmatch(text)}


def _quantities(tokens: Sequence[Token]) -> set[float]:
    """The numbers, less the small ones that are likely axes: `transpose(1, 2)`, `dim=-1`."""
    if len(tokens) == 1:
        return numbers_in(tokens)
    return numbers_in(
        token
        for before, token in pairwise(tokens)
        if token.text not in _AXES
        or before in _OPERANDS
        or (before.kind == "keyword" and before.text not in ("dim", "axis"))
    )


def _switches(tokens: Sequence[Token]) -> set[tuple[str, str]]:
    return {
        (name.text, value.text)
        for name, value in pairwise(tokens)
        if name.kind == "keyword" and value.text in ("True", "False")
    }
