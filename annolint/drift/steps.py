"""One version of a file as steps, and the definitions that each step reads."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

from annolint.drift.neighbours import BESIDE
from annolint.drift.wording import fold
from annolint.source.document import Document, Note, Scope, Statement
from annolint.source.form import Form, Token, parameter_forms, statement_form
from annolint.source.modules import CONFIG_NAME
from annolint.source.names import lineage

_REACH = 3
# These keep the cost of a note constant in a file of any size.
_MOST_DEFINITIONS = 8
_MOST_REACHED = 400
_NAMED = ("name", "bind", "member", "keyword")


@dataclass(eq=False)
class Step:
    """A statement, or one parameter of a `def`."""

    version: Version = field(repr=False)
    statement: Statement
    form: Form
    scope: Scope
    """A header and its parameters belong to the scope that they open."""
    order: int
    is_parameter: bool = False

    @cached_property
    def binds(self) -> tuple[str, ...]:
        """What it assigns, also by `x += y` and `register_buffer`."""
        bound = tuple(token.text for token in self.form.tokens if token.kind == "bind")
        is_update = self.statement.kind == "assign" and not self.form.value and not bound
        if is_update or any(name.startswith("self.register_") for name in self.reads):
            return tuple(sorted(self.statement.syntax.assigns))
        return bound

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(token.text for token in self.form.tokens if token.kind == "name")

    @cached_property
    def words(self) -> frozenset[str]:
        named = (token.text for token in self.form.tokens if token.kind in (*_NAMED, "literal"))
        return frozenset(word for text in named for word in text.split("."))

    @cached_property
    def shape(self) -> tuple[Token | str, ...]:
        """The form with every name blanked, so that a rename keeps it."""
        tokens = (token.kind if token.kind in _NAMED else token for token in self.form.tokens)
        return (str(self.is_parameter), *tokens)

    @property
    def place(self) -> tuple[int, str]:
        """Sorts the steps of several files."""
        return self.order, self.version.document.path

    @property
    def updates_variable(self) -> bool:
        """As `x = x / n` and `x /= n` do."""
        roots = {name.partition(".")[0] for name in self.reads}
        return self.statement.kind == "assign" and not roots.isdisjoint(
            self.statement.syntax.assigns
        )

    @property
    def is_header(self) -> bool:
        return self.statement.opens is not None and not self.is_parameter

    @property
    def home(self) -> Scope:
        """Where the names that it assigns live."""
        return self.statement.scope if self.is_header else self.scope

    @property
    def is_local(self) -> bool:
        """Whether all that it assigns ends with the call of its function."""
        in_function = self.scope.kind == "def" and not self.is_header
        return in_function and not any("." in name for name in self.binds)


class Version:
    def __init__(
        self,
        document: Document,
        other: Version | None = None,
        modules: Mapping[str, Version] | None = None,
    ) -> None:
        """Code that `other` also holds is not taken apart again. Imports lead into `modules`."""
        self.document = document
        self.modules = modules or {}
        self._forms: dict[str, list[Form]] = other._forms if other else {}
        self._sources: dict[Step, list[Step]] = {}
        self.steps: dict[Scope, list[Step]] = {scope: [] for scope in document.module.walk()}
        self.step_of: dict[Statement, Step] = {}
        self._bindings: dict[tuple[Scope, str], list[Step]] = {}
        self._members: dict[str, list[Step]] = {}
        self._own_members: dict[tuple[Scope | None, str], list[Step]] = {}
        self._settings: dict[str, list[Step]] = {}
        self._count = 0
        for statement in document.statements:
            if statement.kind != "docstring":
                own, *parameters = self._forms_of(statement)
                self.step_of[statement] = self._add(statement, own)
                for form in parameters:
                    self._add(statement, form, is_parameter=True)

    def _forms_of(self, statement: Statement) -> list[Form]:
        # Statements that share a line share their text too.
        code = "" if statement.line_mates else self.document.code(statement)
        if not code or code not in self._forms:
            syntax = statement.syntax
            self._forms[code] = [statement_form(syntax), *parameter_forms(syntax)]
        return self._forms[code]

    def _add(self, statement: Statement, form: Form, is_parameter: bool = False) -> Step:
        self._count += 1
        scope = statement.opens or statement.scope
        step = Step(self, statement, form, scope, self._count, is_parameter)
        self.steps[step.scope].append(step)
        for name in step.binds:
            self._bindings.setdefault((step.home, name), []).append(step)
            if step.home.kind == "class" or name.startswith("self."):
                member = name.removeprefix("self.")
                self._members.setdefault(member, []).append(step)
                self._own_members.setdefault((step.home.enclosing_class, member), []).append(step)
                if _is_setting(step):
                    self._settings.setdefault(member, []).append(step)
        return step

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(step.words for step in self.within(self.document.module)))

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full path of each imported name."""
        return {
            name: f"{module}.{member}" if member else module
            for statement in self.document.statements
            if statement.kind == "import"
            for name, (module, member) in statement.syntax.imports.items()
        }

    @cached_property
    def constants(self) -> dict[str, list[Step]]:
        """By folded name, the settings and module constants of the file and its `modules`."""
        found: dict[str, list[Step]] = {}
        settings = (*self._settings.values(), *self._imported_settings.values())
        modules = (v.steps[v.document.module] for v in (self, *self.modules.values()))
        for step in chain(*settings, *modules):
            for name in step.binds if step.form.value else ():
                steps = found.setdefault(fold(name.removeprefix("self.")), [])
                if len(steps) < _MOST_DEFINITIONS:
                    steps.append(step)
        return found

    def under(self, note: Note) -> Step | None:
        return self.step_of.get(note.statement) if note.statement else None

    def position(self, step: Step) -> int:
        """Its index among its scope's steps."""
        return bisect_left(self.steps[step.scope], step.order, key=lambda other: other.order)

    def within(self, scope: Scope) -> Iterator[Step]:
        return (step for inner in scope.walk() for step in self.steps[inner])

    def block(self, header: Statement) -> Iterator[Step]:
        """The steps under a header, at any depth."""
        for statement in header.body:
            if statement in self.step_of:
                yield self.step_of[statement]
                yield from self.block(statement)

    def binds(self, name: str, scope: Scope) -> bool:
        """Whether the scope assigns the name; for `self.x` and in a class, whether the class does."""
        if name.startswith("self.") or scope.kind == "class":
            return (scope.enclosing_class, name.removeprefix("self.")) in self._own_members
        return (scope, name) in self._bindings

    def binding(self, name: str, reader: Step) -> Step | None:
        """The step that last assigned a name before the reader, else an outer scope's."""
        scope: Scope | None = reader.scope
        while scope:
            steps = self._bindings.get((scope, name), [])
            if scope is reader.scope:
                if index := bisect_left(steps, reader.order, key=lambda step: step.order):
                    return steps[index - 1]
            elif steps and scope.kind != "class":
                return steps[-1]
            scope = scope.parent
        return None

    def definitions(self, name: str, reader: Step) -> Iterator[Step]:
        """Where the parts of a dotted name get their values."""
        root, *attributes = name.split(".")
        if root != "self" and (step := self.binding(root, reader)):
            yield self._imported(root, step) or step
        if root in self.imports:
            return
        owner = reader.scope.enclosing_class
        for index, attribute in enumerate(attributes):
            steps = self.settings(attribute)
            if root == "self" and index == 0:
                inherited = self._members.get(attribute, [])
                steps = self._own_members.get((owner, attribute), inherited)
            yield from steps[:_MOST_DEFINITIONS]

    def settings(self, name: str) -> list[Step]:
        """What `config.name` may mean."""
        return self._settings.get(name) or self._imported_settings.get(name, [])

    @cached_property
    def _imported_settings(self) -> dict[str, list[Step]]:
        """Those of the classes that it imports, with their bases, and of a config beside it."""
        paths = set(self.imports.values())
        found: dict[str, list[Step]] = {}
        for module, other in self.modules.items():
            owners = {
                owner
                for scope in other.document.module.children
                if f"{module}.{scope.name}" in paths or module.startswith(BESIDE)
                for owner in lineage(scope, _sibling)
            }
            for name, steps in other._settings.items():
                found.setdefault(name, []).extend(
                    s for s in steps if s.scope.enclosing_class in owners
                )
        return found

    def _imported(self, name: str, step: Step) -> Step | None:
        module, member = step.statement.syntax.imports.get(name, ("", None))
        other = self.modules.get(module) if member else None
        found = other._bindings.get((other.document.module, member or "")) if other else None
        return found[-1] if found else None

    def reach(self, readers: Iterable[Step], limit: int = _REACH) -> set[Step]:
        """The definitions that the readers rest on, up to `limit` hops away."""
        found: set[Step] = set()
        frontier = list(readers)
        for _ in range(limit):
            reached = chain.from_iterable(step.version._sources_of(step) for step in frontier)
            room = _MOST_REACHED + _MOST_DEFINITIONS * len(frontier)
            frontier = [step for step in dict.fromkeys(islice(reached, room)) if step not in found]
            found.update(frontier)
        return found

    def _sources_of(self, reader: Step) -> list[Step]:
        if reader not in self._sources:
            parts = (
                part
                for name in dict.fromkeys(reader.reads)
                for definition in self.definitions(name, reader)
                for part in _parts(definition)
            )
            self._sources[reader] = list(islice(parts, _MOST_REACHED))
        return self._sources[reader]


def _parts(definition: Step) -> list[Step]:
    """To call a function is to rest on its body; to call a class, on its defaults."""
    steps = definition.version.steps
    if not definition.is_header:
        return [definition]
    if definition.scope.kind == "def":
        return steps[definition.scope]
    makers = (scope for scope in definition.scope.children if scope.name == "__init__")
    return [definition, *(step for scope in makers for step in steps[scope] if step.is_parameter)]


def _is_setting(step: Step) -> bool:
    """What `config.x` may mean: a class-level field, or an attribute of a config class."""
    owner = step.scope.enclosing_class
    is_field = step.scope.kind == "class" and not step.is_header
    return is_field or (owner is not None and CONFIG_NAME.search(owner.name) is not None)


def _sibling(name: str, heir: Scope) -> Scope | None:
    siblings = heir.parent.children if heir.parent else ()
    return next((scope for scope in siblings if scope.name == name), None)
