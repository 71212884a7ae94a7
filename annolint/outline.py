"""A file boiled down to figures and references, for `report`, `order` and the site."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annolint.context import Context
from annolint.density import Tally
from annolint.linking import Linker, Namespace
from annolint.source.document import Document, Scope


class Definition(NamedTuple):
    """A class, or a function at the top level of its file."""

    path: str
    name: str
    kind: str
    line: int
    is_core: bool
    tally: Tally
    uses: tuple[str, ...]
    """The dotted names that it takes from outside itself."""

    @property
    def key(self) -> tuple[str, str]:
        return self.path, self.name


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
    definitions = [
        Definition(
            document.path, scope.qualified_name, scope.kind, scope.header.line,
            scope in context.core_classes, context.density.of(scope),
            _uses(scope) if with_uses else (),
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


def _uses(scope: Scope) -> tuple[str, ...]:
    assert scope.header is not None
    found = list(filter(None, scope.header.syntax.bases))
    for inner in scope.walk():
        shadowed = inner.bound_names if inner.kind == "def" else ()
        # A header holds only annotations and decorators.
        names = (n for s in inner.statements if not s.opens for n in sorted(s.syntax.names))
        found += (name for name in names if name.partition(".")[0] not in shadowed)
    return tuple(dict.fromkeys(found))


class Step(NamedTuple):
    definition: Definition
    level: int
    """0 for a leaf; otherwise one more than the highest that it uses."""
    uses: list[Definition]


def leaves_first(files: Sequence[tuple[Outline, Namespace]]) -> list[Step]:
    """Every definition after those that it uses. A cycle is cut where it closes."""
    linker = Linker(namespace for _, namespace in files)
    users = [(found, namespace) for outline, namespace in files for found in outline.definitions]
    definitions = [found for found, _ in users]
    numbers = {found.key: number for number, found in enumerate(definitions)}

    def used_by(user: Definition, namespace: Namespace) -> list[int]:
        targets = filter(None, (linker.find(name, namespace) for name in user.uses))
        keys = dict.fromkeys((target.namespace.path, target.name) for target in targets)
        return [numbers[key] for key in keys if key in numbers and key != user.key]

    edges = [used_by(*user) for user in users]
    levels = _levels(edges)
    return [
        Step(definitions[index], levels[index], [definitions[used] for used in edges[index]])
        for index in sorted(levels, key=lambda index: (levels[index], index))
    ]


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
