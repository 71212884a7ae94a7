"""Which names a note may use in a given scope."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator

from annolint.source.document import Scope, Statement
from annolint.source.modules import CONFIG_NAME

_PLAIN_BASES = {"object", "ABC", "abc.ABC", "Module", "nn.Module", "torch.nn.Module"}
_MODULE_ATTRIBUTES = {"training", "parameters", "buffers", "modules", "state_dict", "forward"}
_MAX_ANCESTORS = 20


def lineage(owner: Scope, find: Callable[[str, Scope], Scope | None]) -> Iterator[Scope]:
    """A class, then its nearest ancestors; `find` looks up a class's base by name."""
    found = [owner]
    for current in found:
        yield current
        for name in current.header.syntax.bases if current.header else ():
            if (base := find(name, current)) and base not in found and len(found) < _MAX_ANCESTORS:
                found.append(base)


class NameIndex:
    def __init__(self, module: Scope) -> None:
        self._module = module
        self._classes = {scope.name: scope for scope in module.walk() if scope.kind == "class"}
        self._words: dict[Scope, frozenset[str]] = {}
        self._attributes: dict[Scope, frozenset[str]] = {}
        self._owners: dict[Scope, dict[str, list[Statement]]] = {}
        self._globals: frozenset[str] | None = None

    def exists(self, name: str, scope: Scope) -> bool:
        root, _, rest = name.partition(".")
        if name in scope.bound_names:
            return True
        if root == "self" and rest:
            return self._is_attribute(rest.partition(".")[0], scope) or self._has_unseen_base(scope)
        inner: Scope | None = scope
        while inner and (inner is scope or inner.kind == "def"):
            if root in inner.bound_names or root in self.words(inner):
                return True
            inner = inner.parent
        return self._is_attribute(root, scope) or self._is_global(root)

    def words(self, scope: Scope) -> frozenset[str]:
        """Every identifier in a scope, its header and the scopes inside it."""
        if scope not in self._words:
            statements = [scope.header, *scope.statements] if scope.header else scope.statements
            self._words[scope] = frozenset().union(
                *(statement.syntax.words for statement in statements),
                *map(self.words, scope.children),
            )
        return self._words[scope]

    def owners(self, name: str, scope: Scope) -> list[Statement]:
        """The statements of a scope that assign a name, with or without `self.`, in order."""
        if scope not in self._owners:
            table = self._owners[scope] = {}
            for statement in scope.statements:
                for assigned in statement.syntax.assigns:
                    table.setdefault(assigned.removeprefix("self."), []).append(statement)
        return self._owners[scope].get(name.removeprefix("self."), [])

    def _lineage(self, scope: Scope) -> list[Scope]:
        owner = scope.enclosing_class
        return list(lineage(owner, lambda name, _: self._classes.get(name))) if owner else []

    def _has_unseen_base(self, scope: Scope) -> bool:
        seen = self._lineage(scope)
        bases = {base for owner in seen if owner.header for base in owner.header.syntax.bases}
        return not seen or not bases <= _PLAIN_BASES | {owner.name for owner in seen}

    def _is_attribute(self, name: str, scope: Scope) -> bool:
        return any(name in self._attributes_of(owner) for owner in self._lineage(scope))

    def _attributes_of(self, owner: Scope) -> frozenset[str]:
        """What the class defines, and all that it reaches through `self` or a config."""
        if owner not in self._attributes:
            found = {*owner.bound_names, *_MODULE_ATTRIBUTES}
            for scope in owner.walk():
                for statement in scope.statements:
                    for name in statement.syntax.names:
                        if name.startswith(("self.", "config.", "cfg.", "args.")):
                            found.add(name.rpartition(".")[2])
            self._attributes[owner] = frozenset(found)
        return self._attributes[owner]

    def _is_global(self, name: str) -> bool:
        """Definitions, imports, constants and config fields; not a script's stray `x`."""
        if self._globals is None:
            found = {
                assigned
                for statement in self._module.statements
                for assigned in statement.syntax.assigns
                if statement.kind in ("def", "class", "import") or assigned.isupper()
            }
            configs = (c for c in self._classes.values() if CONFIG_NAME.search(c.name))
            self._globals = frozenset(found.union(*map(self._attributes_of, configs)))
        return name in self._globals or hasattr(builtins, name)
