"""From a name to its definition, across a set of files and without importing any."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from annolint.source.document import Document, Scope

_MAX_HOPS = 6


class Namespace(NamedTuple):
    """What one file defines and imports."""

    module: tuple[str, ...]
    """Its absolute path without the suffix, and without a last part `__init__`."""
    parent: tuple[str, ...]
    path: str
    defined: frozenset[str]
    """The qualified names of its classes and functions."""
    imports: dict[str, str]
    """The dotted source of each name; a relative one keeps its leading dots."""
    stars: tuple[str, ...]
    bases: dict[str, tuple[str, ...]]
    members: dict[str, dict[str, tuple[str, ...]]]
    """For each class and attribute, the capitalised names in the statements that set it."""


def listed_scopes(scope: Scope) -> Iterator[Scope]:
    """Classes and functions, less what stands inside a function."""
    for child in scope.children:
        yield child
        if child.kind == "class":
            yield from listed_scopes(child)


def read_namespace(document: Document) -> Namespace:
    imports, stars = {}, []
    for statement in document.statements:
        if statement.kind != "import":
            continue
        for bound, (module, name) in statement.syntax.imports.items():
            if name == "*":
                stars.append(module)
            elif name:
                imports[bound] = _join(module, name)
            else:
                imports[bound] = bound if module.startswith(f"{bound}.") else module
    scopes = list(listed_scopes(document.module))
    classes = {scope: scope.header for scope in scopes if scope.kind == "class" and scope.header}
    parts = PurePath(os.path.abspath(document.path)).with_suffix("").parts
    return Namespace(
        parts[:-1] if parts[-1] == "__init__" else parts, parts[:-1], document.path,
        frozenset(scope.qualified_name for scope in scopes), imports, tuple(stars),
        {scope.qualified_name: header.syntax.bases for scope, header in classes.items()},
        {scope.qualified_name: _members(scope) for scope in classes},
    )  # fmt: skip


def _join(module: str, name: str) -> str:
    return module + name if module.endswith(".") else f"{module}.{name}"


def _members(owner: Scope) -> dict[str, tuple[str, ...]]:
    members: dict[str, tuple[str, ...]] = {}
    for statement in (s for m in owner.children if m.name == "__init__" for s in m.statements):
        if statement.kind in ("assign", "expr") and len(statement.syntax.assigns) == 1:
            (target,) = statement.syntax.assigns
            if target.startswith("self.") and target.count(".") == 1:
                built = sorted(filter(_is_class_name, statement.syntax.names))
                members[target[5:]] = (*members.get(target[5:], ()), *built)
    return members


def _is_class_name(name: str) -> bool:
    return name.rpartition(".")[2].lstrip("_")[:1].isupper() and not name.startswith("self.")


class Target(NamedTuple):
    namespace: Namespace
    name: str
    """Empty for the file itself."""


class Linker:
    def __init__(self, namespaces: Iterable[Namespace]) -> None:
        self._modules: dict[tuple[str, ...], Namespace] = {}
        self._by_tail: dict[tuple[str, ...], list[Namespace]] = {}
        self._by_name: dict[tuple[tuple[str, ...], str], list[Namespace]] = {}
        for namespace in namespaces:
            module = namespace.module
            self._modules[module] = namespace
            for start in range(len(module) - 1):
                self._by_tail.setdefault(module[start:], []).append(namespace)
            for name in namespace.defined:
                for within in ((), namespace.parent):
                    self._by_name.setdefault((within, name), []).append(namespace)

    def find(self, name: str, namespace: Namespace, hops: int = _MAX_HOPS) -> Target | None:
        """`Class.attribute` leads to a method, or to the one class that is stored there."""
        if not name or name in namespace.defined:
            return Target(namespace, name)
        root, _, rest = name.partition(".")
        if hops == 0:
            return None
        if root in namespace.imports:
            return self._imported(namespace.imports[root] + name[len(root) :], namespace, hops - 1)
        if stored := namespace.members.get(root, {}).get(rest):
            only = len(set(stored)) == 1
            return self.find(stored[0], namespace, hops - 1) if only else None
        if root in namespace.bases:
            found = (
                self.find(f"{base}.{rest}", namespace, hops - 1) for base in namespace.bases[root]
            )
        else:
            found = (
                self._imported(_join(star, name), namespace, hops // 2) for star in namespace.stars
            )
        return next(filter(None, found), None)

    def _imported(self, source: str, user: Namespace, hops: int) -> Target | None:
        parts = tuple(source.lstrip(".").split("."))
        dots = len(source) - len(source.lstrip("."))
        for cut in range(len(parts), -1 if dots else 0, -1):
            if dots:
                module = self._modules.get(user.parent[: len(user.parent) + 1 - dots] + parts[:cut])
            else:
                module = self._absolute(parts[:cut], user)
            if module:
                return self.find(".".join(parts[cut:]), module, hops)
        return None

    def _absolute(self, parts: tuple[str, ...], user: Namespace) -> Namespace | None:
        """Beside the file or a folder above it; else anywhere, if only one file has that path."""
        for depth in range(len(user.parent), 0, -1):
            module = self._modules.get(user.parent[:depth] + parts)
            if module and module is not user:
                return module
        candidates = self._by_tail.get(parts, [])
        return candidates[0] if len(candidates) == 1 else None

    def find_anywhere(self, name: str, user: Namespace) -> Target | None:
        for within in (user.parent, ()):
            if len(candidates := self._by_name.get((within, name), [])) == 1:
                return Target(candidates[0], name)
        return None
