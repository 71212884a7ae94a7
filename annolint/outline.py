"""A file boiled down to figures and references, for `report`, `order` and the site."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from annolint.context import Context
from annolint.density import Tally
from annolint.source.document import Document, Scope


class Definition(NamedTuple):
    """A class, or a function at the top level of its file."""

    path: str
    name: str
    kind: str
    line: int
    is_core: bool
    tally: Tally
    uses: tuple[tuple[str, str], ...]
    """Names from outside it, each as (module, name); the module is empty for its own file."""


class Outline(NamedTuple):
    path: str
    is_model_file: bool
    tally: Tally
    tagged_lines: int
    code_lines: int
    definitions: list[Definition]


def outline(context: Context, with_uses: bool = True) -> Outline:
    """`context` comes from `engine.analyze`, so that faulty notes earn nothing."""
    document = context.document
    finder = _UseFinder(document) if with_uses else None
    definitions = [
        Definition(
            document.path, scope.qualified_name, scope.kind, scope.header.line,
            scope in context.core_classes, context.density.of(scope),
            finder.uses(scope) if finder else (),
        )
        for scope in document.module.walk()
        if scope.header and (scope.kind == "class" or scope.parent is document.module)
    ]  # fmt: skip
    tagged_lines = sum(len(note.comments) for note in document.tagged_notes)
    return Outline(
        document.path, context.is_model_file, context.density.of(document.module),
        tagged_lines, _code_lines(document), definitions,
    )  # fmt: skip


def _code_lines(document: Document) -> int:
    """Lines that hold code; blank lines, comments and docstrings do not."""
    lines = {
        line
        for statement in document.statements
        if statement.kind != "docstring"
        for line in range(statement.first_line, statement.end_line + 1)
        if not document.lines[line - 1].isspace()
    }
    return len(lines - {comment.line for comment in document.comments if comment.own_line})


class _UseFinder:
    def __init__(self, document: Document) -> None:
        self._own = {scope.name for scope in document.module.children}
        self._imports = {
            name: source
            for statement in document.statements
            if statement.kind == "import"
            for name, source in statement.syntax.imports.items()
        }

    def uses(self, scope: Scope) -> tuple[tuple[str, str], ...]:
        assert scope.header is not None
        found = dict.fromkeys(filter(None, map(self._source, scope.header.syntax.bases)))
        for inner in scope.walk():
            shadowed = inner.bound_names if inner.kind == "def" else ()
            for statement in inner.statements:
                if statement.opens is None:  # A header holds only annotations and decorators.
                    names = (
                        name for name in sorted(statement.syntax.names) if name not in shadowed
                    )
                    found |= dict.fromkeys(filter(None, map(self._source, names)))
        return tuple(found)

    def _source(self, name: str) -> tuple[str, str] | None:
        if name in self._own:
            return "", name
        root, _, rest = name.partition(".")
        if (source := self._imports.get(root)) is None:
            return None
        module, _, last = ".".join(filter(None, [*source, rest])).rpartition(".")
        return (module, last) if module else None


class Step(NamedTuple):
    definition: Definition
    level: int
    """0 for a leaf; otherwise one more than the highest that it uses."""
    uses: list[Definition]


def leaves_first(outlines: Sequence[Outline]) -> list[Step]:
    """Every definition after those that it uses. A cycle is cut where it closes."""
    definitions = [definition for outline in outlines for definition in outline.definitions]
    by_name: dict[str, list[int]] = {}
    own = {(d.path, d.name): index for index, d in enumerate(definitions)}
    for index, definition in enumerate(definitions):
        by_name.setdefault(definition.name, []).append(index)

    def used_by(user: Definition) -> Iterator[int]:
        for module, name in user.uses:
            if module:
                candidates = by_name.get(name, ())
                yield from islice(
                    (i for i in candidates if _is_in(definitions[i], module, user)), 1
                )
            elif (user.path, name) in own and name != user.name:
                yield own[user.path, name]

    edges = [list(dict.fromkeys(used_by(definition))) for definition in definitions]
    levels = _levels(edges)
    return [
        Step(definitions[index], levels[index], [definitions[used] for used in edges[index]])
        for index in sorted(levels, key=lambda index: (levels[index], index))
    ]


def _is_in(definition: Definition, module: str, user: Definition) -> bool:
    """Whether the module, or a package that may re-export from it, is where it is defined."""
    parts = [part for part in module.split(".") if part]
    if not parts:
        return PurePath(definition.path).is_relative_to(PurePath(user.path).parent)
    return parts[-1] in PurePath(os.path.abspath(definition.path)).with_suffix("").parts[-2:]


def _levels(edges: list[list[int]]) -> dict[int, int]:
    levels: dict[int, int] = {}
    entered = set()
    stack = list(reversed(range(len(edges))))
    while stack:
        node = stack[-1]
        if node not in entered:
            entered.add(node)
            stack += (used for used in edges[node] if used not in entered)
        elif stack.pop() not in levels:
            levels[node] = 1 + max((levels.get(used, -1) for used in edges[node]), default=-1)
    return levels
