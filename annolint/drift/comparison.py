"""Two versions of a file side by side: which steps still do the same, under any new names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from annolint.drift.pairing import pair_scopes, pair_steps
from annolint.drift.past import NameChange
from annolint.drift.steps import Step, Version
from annolint.source.document import Scope
from annolint.source.form import RETURN, Form, Token, statement_form, with_members

_LONGEST_EXPANSION = 2_000
_MOST_PIECES = 20
_MOST_CANDIDATES = 40
_NEAR = 4
_PIECE = re.compile(r"\w+|\W+", re.ASCII)


class Comparison:
    def __init__(self, old: Version, new: Version, elsewhere: NameChange) -> None:
        self.old, self.new, self._elsewhere = old, new, elsewhere
        self.scopes = pair_scopes(old, new)
        self.became: dict[Step, Step] = {}
        """Each old step's successor, changed or not."""
        self.in_place: set[Step] = set()
        for before, after in self.scopes.items():
            pairs, in_place = pair_steps(old.steps[before], new.steps[after])
            self.became |= pairs
            self.in_place |= in_place
        self._renames: dict[str, dict[str, set[Scope | None]]] = {}
        """Old and new name, with the old scopes where that holds; None stands for all."""
        self.renamers: dict[str, list[Step]] = {}
        """For each name that was replaced, the old steps that assigned it."""
        for step, successor in self.became.items():
            self._learn_renames(step, successor)
        self.kept = {step: [now] for step, now in self.became.items() if self.same(step, now)}
        """The old steps whose work is still done, each with the new steps that do it."""
        self.settled = {now for (now,) in self.kept.values()}
        """The new steps that do old work."""
        self._follow_splits()
        self._follow_moves()
        self.came_from = {now: step for step, now in self.became.items()}

    def same(self, old: Step, new: Step) -> bool:
        if self._same_form(old.form, new.form, old.scope):
            return True
        if (
            old.is_parameter
            or new.is_parameter
            or Counter(old.form.tokens) != Counter(new.form.tokens)
        ):
            return False
        was, now = (statement_form(s.statement.syntax, sort_keywords=True) for s in (old, new))
        return was == now

    def is_added(self, new: Step) -> bool:
        return new not in self.settled and new not in self.came_from

    def is_renamed(self, old: str, new: str, scope: Scope | None = None) -> bool:
        """With no scope, whether it is so anywhere."""
        places = self._renames.get(old, {}).get(new, set())
        if (places and scope is None) or None in places:
            return True
        while scope:
            if scope in places:
                return True
            scope = scope.parent
        return old in self._elsewhere.dropped and new in self._elsewhere.added

    def new_name(self, old: str, scope: Scope) -> str:
        candidates = self._renames.get(old, ())
        return next((new for new in candidates if self.is_renamed(old, new, scope)), old)

    def _learn_renames(self, step: Step, successor: Step) -> None:
        """A rename shows where a name is assigned, so `silu` to `gelu` never is one."""
        if step.statement.kind == "import" or len(step.binds) != len(successor.binds):
            return
        home = step.home
        for old, new in zip(step.binds, successor.binds, strict=True):
            *old_owner, old_word = old.split(".")
            *new_owner, new_word = new.split(".")
            is_ours = old_owner == new_owner and old_owner in ([], ["self"])
            if old != new and is_ours and not self.old.binds(new, home):
                is_local = home.kind == "def" and not old_owner
                places = self._renames.setdefault(old_word, {}).setdefault(new_word, set())
                places.add(home if is_local else None)
                self.renamers.setdefault(old_word, []).append(step)

    def _same_form(self, old: Form, new: Form, scope: Scope) -> bool:
        if old == new:
            return True
        # `return f(x)` and `y = f(x)` do the same work.
        heads_agree = (RETURN in (old.head, new.head) and bool(old.value)) or self._same_tokens(
            old.head, new.head, scope
        )
        return heads_agree and self._same_tokens(old.value, new.value, scope)

    def _same_tokens(self, olds: Sequence[Token], news: Sequence[Token], scope: Scope) -> bool:
        return len(olds) == len(news) and all(
            old == new or (old.kind == new.kind and self._same_name(old, new, scope))
            for old, new in zip(olds, news, strict=True)
        )

    def _same_name(self, old: Token, new: Token, scope: Scope) -> bool:
        if old.kind in ("keyword", "member"):
            return self.is_renamed(old.text, new.text, None if old.kind == "keyword" else scope)
        if old.kind == "literal":
            # A string may hold names: `register_buffer("mask", …)`, or an error message.
            return self._same_words(_PIECE.findall(old.text), _PIECE.findall(new.text), scope)
        if old.kind not in ("name", "bind"):
            return False
        if _full_path(old.text, self.old) == _full_path(new.text, self.new):
            return True
        return self._same_words(old.text.split("."), new.text.split("."), scope)

    def _same_words(self, olds: list[str], news: list[str], scope: Scope) -> bool:
        return len(olds) == len(news) and all(
            was == now or self.is_renamed(was, now, scope)
            for was, now in zip(olds, news, strict=True)
        )

    def _follow_splits(self) -> None:
        """A step cut in two, two joined, or a literal given a name: the same once written out."""
        settled_old, settled_new = set(self.kept), set(self.settled)
        for step, successor in self.became.items():
            if step in settled_old or not step.form.value:
                continue
            old_run = _nearby(step, self.old, settled_old)
            new_run = _nearby(successor, self.new, settled_new)
            old_forms = [_expand(s, self.old, settled_old.__contains__) for s in old_run]
            new_forms = [_expand(s, self.new, settled_new.__contains__) for s in new_run]
            for old_form, old_pieces in old_forms:
                for new_form, new_pieces in new_forms:
                    if self._same_form(old_form, new_form, step.scope):
                        self.kept |= dict.fromkeys(old_pieces, new_pieces)
                        self.settled.update(new_pieces)

    def _follow_moves(self) -> None:
        """Steps that went to another scope, as into a new helper, whose variables are its own."""
        fresh: dict[Hashable, list[Step]] = {}
        for step in _computing(self.new.within(self.new.document.module)):
            if step not in self.settled:
                fresh.setdefault(_outline(step), []).append(step)
        for step in _computing(self.old.within(self.old.document.module)):
            candidates = [] if step in self.kept else fresh.get(_outline(step), [])
            for now in candidates[:_MOST_CANDIDATES]:
                if self.scopes.get(step.scope) is not now.scope and self._moved_to(step, now):
                    self.kept[step] = [now]
                    self.settled.add(now)
                    candidates.remove(now)
                    break

    def _moved_to(self, step: Step, now: Step) -> bool:
        stands_for: dict[str, str] = {}
        for old, new in zip(_work(step), _work(now), strict=True):
            root, dot, members = new.text.partition(".")
            is_variable = new.kind in ("name", "bind") and now.scope.kind == "def"
            if is_variable and root != "self" and self.new.binds(root, now.scope):
                was = old.text.removesuffix(dot + members)
                if not old.text.endswith(dot + members) or stands_for.setdefault(root, was) != was:
                    return False
            elif not self._same_tokens([old], [new], step.scope):
                return False
        return True


def _work(step: Step) -> tuple[Token, ...]:
    return step.form.value or step.form.head


def _outline(step: Step) -> Hashable:
    return step.shape[-len(_work(step)) :]


def _computing(steps: Iterable[Step]) -> Iterable[Step]:
    """A lone name or literal is too common to be followed from scope to scope."""
    return (s for s in steps if len(_work(s)) > 3 and not (s.is_parameter or s.is_header))


def _full_path(name: str, version: Version) -> str:
    root, dot, rest = name.partition(".")
    return version.imports.get(root, root) + dot + rest


def _nearby(step: Step, version: Version, settled: set[Step]) -> list[Step]:
    """The step, and the changed ones just after it."""
    steps = version.steps[step.scope]
    start = version.position(step)
    return [other for other in steps[start : start + _NEAR] if other not in settled]


def _expand(
    step: Step, version: Version, is_settled: Callable[[Step], bool]
) -> tuple[Form, list[Step]]:
    """The step with the values of changed or new assignments in place of their names."""
    pieces = [step]

    def write_out(reader: Step) -> list[Token]:
        tokens: list[Token] = []
        for token in reader.form.value:
            root, *members = token.text.split(".")
            source = version.binding(root, reader) if token.kind == "name" else None
            has_room = len(pieces) < _MOST_PIECES and len(tokens) < _LONGEST_EXPANSION
            if source and has_room and _is_plain_assignment(source) and not is_settled(source):
                pieces.append(source)
                tokens += with_members(write_out(source), members)
            else:
                tokens.append(token)
        return tokens

    return Form(step.form.head, tuple(write_out(step))), pieces


def _is_plain_assignment(step: Step) -> bool:
    return len(step.form.head) == 1 and bool(step.form.value) and not step.is_parameter
