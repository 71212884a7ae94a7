"""Which tensor each shape of a claim is about, and what else a plain comment might mean."""

from __future__ import annotations

import ast
import enum
import re
from dataclasses import dataclass, field

from annolint.notes.model import Claim, Shape
from annolint.notes.subjects import refers_to
from annolint.runtime.instrument import Definition
from annolint.runtime.plan import Moment
from annolint.source.document import Document, Note, Scope, Side, Statement
from annolint.verify import subjects, tree, wording
from annolint.verify.namesakes import namesakes_in
from annolint.verify.subjects import Reading, results, variable

MAX_PARAGRAPH = 12


class Doubt(enum.Enum):
    INNER = enum.auto()
    """Counts only if it differs from the result by axes of size 1."""
    INPUT = enum.auto()
    NEIGHBOUR = enum.auto()
    LATER = enum.auto()
    """A passing step further down. It excuses no swap, as a transpose often comes next."""
    PART = enum.auto()


class Link(enum.IntEnum):
    """How surely a comment is about the tensor that it was held against."""

    SURE = enum.auto()
    LOOSE = enum.auto()
    """It is refuted only if it resembles the tensor: by its sizes, or by a rank of 3 or more."""
    GUESS = enum.auto()


@dataclass
class Readings:
    meant: list[Reading]
    """The shape holds if it holds for any one of these."""
    doubts: list[tuple[Doubt, Reading]] = field(default_factory=list)
    link: Link = Link.SURE

    def weakened(self, link: Link, when: bool = True) -> Readings:
        self.link = max(self.link, link) if when else self.link
        return self

    def doubting(self, doubt: Doubt, readings: list[Reading]) -> Readings:
        known = [*self.meant, *(reading for _, reading in self.doubts if doubt is Doubt.INNER)]
        self.doubts += [(doubt, reading) for reading in readings if reading not in known]
        return self


class Locator:
    """For one claim."""

    def __init__(self, document: Document, nodes: tree.Tree, note: Note, claim: Claim) -> None:
        self.document, self.nodes, self.note, self.claim = document, nodes, note, claim
        self.is_plain = note.layer is None
        self.statement = _subject_statement(note, claim)
        self.scope = (
            (self.statement.opens or self.statement.scope) if self.statement else note.scope
        )
        self.is_own_line = note.comments[0].own_line
        if self.is_plain and self.is_own_line and note.side is Side.ABOVE and claim.steps:
            self.statement = self._first_to_use(claim.target) or self.statement
        self.node = nodes.node(self.statement)

    def result(self) -> Readings:
        target = self.claim.target
        is_step = self.is_plain and self.is_own_line and not (target or self.claim.steps)
        if is_step and self.node and wording.is_continued(self.document, self.note):
            return self._earlier_step(self.node)
        if target and self._is_variable(target) and not self._is_chain_input(target):
            readings = self._named(target)
            user = self.nodes.node(self.note.after) if self.is_own_line else self.node
            readings.doubting(Doubt.PART, subjects.views_of(user, target) if user else [])
        else:
            readings = self._unnamed()
            is_prose = target and not (
                self._is_variable(target) or wording.role_of(self.note, self.claim)
            )
            if target and is_prose and not self.is_plain:
                readings = Readings(self._at_note(target))
            elif target and is_prose:
                readings.meant[:0] = self._at_note(target)
                inputs = subjects.inputs(self.node) if self.node else []
                readings.doubting(Doubt.INPUT, inputs).weakened(Link.LOOSE)
        if not self.is_plain:
            return Readings(readings.meant, [], readings.link)
        readings.weakened(Link.LOOSE, wording.has_unclear_rank(self.claim.shape))
        return readings.weakened(Link.GUESS, self.statement is not self.note.statement)

    def step(self, index: int, position: int, shape: Shape) -> Readings:
        """For a shape before an arrow: operand `position` of step `index`."""
        node, count = self.node, len(self.claim.steps[index])
        if node is None:
            return Readings([])
        computed = self._line_value() or tree.value_of(node)
        name = shape.name or (self.claim.target if count == 1 else None)
        operations = []
        if computed and count > 1:
            first, second = self.claim.steps[index][:2]
            sign = self.note.text[first.span.end : second.span.start]
            operations = tree.operands_of(computed, count, sign)
        if index > 0:
            inner = subjects.inner_values(node, computed)
            steps = [reading for reading in inner if not reading[0].references]
            is_seen = computed and not tree.calls_other_code(computed)
            is_guess = not is_seen or len(steps) < len(self.claim.steps) - 1
            meant = inner if count > 1 else [*steps, *results(node)] if is_guess else steps
            return Readings(meant).weakened(Link.GUESS, is_guess)
        if name and (shape.name or self._reads(name)) and self._is_variable(name):
            is_def = isinstance(node, Definition)
            readings = Readings([variable(Moment.BODY if is_def else Moment.BEFORE, node, name)])
        elif operations:
            chosen = [operands[position] for operands in operations]
            readings = Readings([subjects.operand(node, part) for part in chosen])
            inner = subjects.inner_values(node, chosen[0])
            readings.weakened(Link.LOOSE, self.is_plain and wording.has_unclear_rank(shape))
            return readings.doubting(Doubt.PART, inner) if self.is_plain else readings
        else:
            readings = Readings(subjects.inputs(node)).weakened(Link.GUESS, count > 1)
        # A chain may start midway, but not from what is already the result.
        if self.is_plain and not (self.claim.shape and self.claim.shape.dims == shape.dims):
            readings.doubting(Doubt.PART, subjects.inner_values(node))
            readings.doubting(Doubt.PART, results(node) if self.is_own_line else [])
        return readings.weakened(Link.LOOSE, self.is_plain and wording.has_unclear_rank(shape))

    def namesakes(self) -> frozenset[str]:
        header = self.nodes.node(self.scope.header)
        names = namesakes_in(header) if header and self.is_plain else frozenset()
        # Beside a `W`, an `H` is the height.
        has_width = self.claim.shape and {"W", "w"}.intersection(self.claim.shape.dims)
        return names - {"H", "h"} if has_width else names

    def _earlier_step(self, node: ast.stmt) -> Readings:
        """A line of a chain that the next line carries on."""
        inner = subjects.inner_values(node)
        if wording.continues_chain(self.note):
            return Readings([step for step in inner if not step[0].references], link=Link.GUESS)
        return Readings(subjects.inputs(node), link=Link.GUESS).doubting(Doubt.PART, inner)

    def _unnamed(self) -> Readings:
        node, role = self.node, wording.role_of(self.note, self.claim)
        element = wording.element_of(self.note, self.claim)
        if isinstance(node, Definition):
            return self._of_function(node, role, element)
        if node is None or (hasattr(node, "body") and not self._is_about_header(node)):
            return Readings(self._first_in_block(), link=Link.GUESS)
        if role is wording.INPUT_WORD:
            readings = Readings(subjects.inputs(node))
            readings.doubting(Doubt.PART, [*results(node), *subjects.inner_values(node)])
            return readings.weakened(Link.LOOSE, self.is_plain and self.is_own_line)
        if line_value := self._line_value():
            readings = Readings([subjects.value(line_value)])
            readings.doubting(Doubt.INNER, subjects.inner_values(node, line_value))
            if self.is_own_line:
                readings.doubting(Doubt.PART, subjects.inner_values(node))
            return readings.doubting(Doubt.PART, results(node))
        readings = Readings(results(node, element)).weakened(Link.GUESS, tree.fills_slice(node))
        readings.doubting(Doubt.INNER, subjects.inner_values(node))
        if wording.is_in_passing(self.note, self.claim):
            readings.doubting(Doubt.PART, subjects.inner_values(node))
        # The list is often described as the tensor that it will be stacked into.
        readings.weakened(Link.LOOSE, self.is_plain and tree.appends(node))
        return self._with_neighbours(readings, node) if self.is_own_line else readings

    def _with_neighbours(self, readings: Readings, node: ast.stmt) -> Readings:
        """A plain comment on a line of its own is often only loosely tied to one statement."""
        note, claim, statement = self.note, self.claim, self.statement
        assert statement is not None
        computed = tree.value_of(node)
        if not claim.steps:
            readings.doubting(Doubt.INPUT, subjects.inputs(node))
        if computed and len(tree.targets_of(node)) > 1 and (whole := tree.receiver_of(computed)):
            readings.doubting(Doubt.INPUT, [subjects.value(whole)])
        other = note.after if note.before is statement else note.before
        if other and not other.opens:
            readings.doubting(Doubt.NEIGHBOUR, results(self.nodes.node(other)))
        # A chain, a sentence or the steps that build one variable may take several statements.
        measured = computed and subjects.measured(computed)
        built, steps = {*statement.syntax.assigns, measured}, []
        follows_data = bool(claim.steps) or wording.is_in_sentence(note, claim)
        for later in self._paragraph():
            step = self.nodes.node(later)
            goes_on = step and follows_data and not built.isdisjoint(tree.variables_in(step))
            if goes_on or not built.isdisjoint(later.syntax.assigns):
                built.update(later.syntax.assigns if follows_data else ())
                steps += results(step)
        readings.doubting(Doubt.NEIGHBOUR, steps if claim.steps else steps[-1:])
        readings.doubting(Doubt.LATER, steps)
        in_essay = self.is_plain and wording.is_in_essay(self.document, note, claim)
        readings.weakened(Link.LOOSE, in_essay)
        return readings.weakened(Link.GUESS, self.is_plain and bool(claim.steps and measured))

    def _of_function(
        self, node: Definition, role: re.Pattern[str] | None, element: subjects.Element
    ) -> Readings:
        note, parameters = self.note, tree.inputs_of(node)
        line = note.end_line + 1 if self.is_own_line else note.line
        is_signature = note.side in (Side.INSIDE, Side.TRAILING)
        here = [p for p in parameters if is_signature and p.lineno <= line <= (p.end_lineno or 0)]
        if (
            self.claim.steps
            or role is wording.OUTPUT_WORD
            or (note.side is Side.TRAILING and not here)
        ):
            readings = Readings(results(node, element))
        elif element and element[1] == len(here or parameters):
            readings = Readings([variable(Moment.BODY, node, (here or parameters)[element[0]].arg)])
        else:
            readings = Readings([variable(Moment.BODY, node, p.arg) for p in here or parameters])
            if note.side is not Side.INSIDE:
                readings.doubting(Doubt.PART, results(node))
        if note.side is Side.OPENING and self.statement is note.statement:
            readings.doubting(Doubt.NEIGHBOUR, results(self.nodes.node(note.after)))
        return readings

    def _named(self, target: str) -> Readings:
        statement, node = self.statement, self.node
        if statement and node and not statement.body and _assigns(statement, target):
            targets = [tree.reference_to(part) for part in tree.targets_of(node)]
            is_result = targets == [target] and len(results(node)) == 1
            readings = Readings(
                results(node) if is_result else [variable(Moment.AFTER, node, target)]
            )
            if self.note.side is Side.ABOVE and not self.claim.steps and self._reads(target):
                readings.doubting(Doubt.INPUT, [variable(Moment.BEFORE, node, target)])
            readings.doubting(Doubt.INNER, subjects.inner_values(node))
            later = self._later_values(target)
            return readings.doubting(Doubt.NEIGHBOUR, later[-1:]).doubting(Doubt.LATER, later)
        if not self._is_bound(target):
            values = [
                variable(Moment.BODY if later.body else Moment.AFTER, step, target)
                for later in self._later_statements()
                if _assigns(later, target) and (step := self.nodes.node(later))
            ]
            if values:
                return Readings(values[:1]).doubting(Doubt.NEIGHBOUR, values[-1:])
        readings = Readings(self._at_note(target)).weakened(Link.GUESS, statement is None)
        return readings.doubting(Doubt.LATER, self._later_values(target))

    def _later_values(self, target: str) -> list[Reading]:
        paragraph = self._paragraph() if self.is_own_line else []
        nodes = (self.nodes.node(s) for s in paragraph if _assigns(s, target) and not s.body)
        return [variable(Moment.AFTER, node, target) for node in nodes if node]

    def _at_note(self, target: str) -> list[Reading]:
        """A variable that the statement does not assign."""
        note, statement, node = self.note, self.statement, self.node
        if statement is None:
            after, before = self.nodes.node(note.after), self.nodes.node(note.before)
            if after:
                return [variable(Moment.BEFORE, after, target)]
            return [variable(Moment.AFTER, before, target)] if before else []
        if node is None or isinstance(node, ast.Try | ast.ClassDef | ast.Match):
            first = self.nodes.node(statement.body[0])
            return [variable(Moment.BEFORE, first, target)] if first else []
        if statement.opens or (statement.body and self._is_inside_block(statement, target)):
            return [variable(Moment.BODY, node, target)]
        if statement.body:
            return [
                variable(Moment.AFTER if note.side is Side.BELOW else Moment.BEFORE, node, target)
            ]
        # A call may change an attribute, or a tensor in place.
        is_changed = _changes_in_place(node, target) or not (
            self._reads(target) or target.isidentifier()
        )
        is_after = is_changed and (note.side is not Side.ABOVE or isinstance(node, ast.Expr))
        return [variable(Moment.AFTER if is_after else Moment.BEFORE, node, target)]

    def _is_inside_block(self, header: Statement, target: str) -> bool:
        return _assigns(header, target) or self.note.side not in (Side.ABOVE, Side.BELOW)

    def _is_about_header(self, node: ast.stmt) -> bool:
        return bool(tree.targets_of(node)) and self.note.side in (Side.TRAILING, Side.OPENING)

    def _first_in_block(self) -> list[Reading]:
        statement = self.statement
        if statement is None or statement.opens:
            return []
        end = -1 if self.note.side is Side.BELOW else 0
        while statement.body and not statement.opens:
            statement = statement.body[end]
        return results(self.nodes.node(statement))

    def _line_value(self) -> ast.expr | None:
        """What a comment within a long statement stands beside."""
        note, node = self.note, self.node
        if node is None or note.side is not Side.INSIDE:
            return None
        placement = self.document.plain_placement if self.is_plain else self.document.placement
        if not self.is_own_line:
            return subjects.on_line(node, note.line, starts_there=False)
        step = 1 if placement == "above" else -1
        line = note.line + step
        while self.document.line_text(line).lstrip().startswith("#"):
            line += step
        return subjects.on_line(node, line, starts_there=step > 0)

    def _later_statements(self) -> list[Statement]:
        start = min(self.note.line, self.statement.line if self.statement else self.note.line)
        return [s for s in self.scope.statements if s.line >= start]

    def _paragraph(self) -> list[Statement]:
        """The statements from the note down to the next blank line or comment."""
        paragraph: list[Statement] = []
        later = [s for s in self.scope.statements if s.line > self.note.line][:MAX_PARAGRAPH]
        for statement in later:
            if statement.opens or (paragraph and statement.line > paragraph[-1].end_line + 1):
                break
            paragraph.append(statement)
        return paragraph

    def _first_to_use(self, name: str | None) -> Statement | None:
        """Chains may be stacked above their statements: `q: … -> …`, then `k: … -> …`."""
        for statement in self._paragraph() if name else ():
            node = None if statement.body else self.nodes.node(statement)
            used = [*statement.syntax.assigns, *(tree.variables_in(node) if node else ())]
            if name and refers_to(name, used):
                return statement
        return None

    def _reads(self, name: str) -> bool:
        if isinstance(self.node, Definition):
            return name in self.scope.parameters
        return self.node is not None and refers_to(name, tree.variables_in(self.node))

    def _is_chain_input(self, target: str) -> bool:
        """`x: (B, D) -> (B, H)` on `y = f(x)`."""
        if not self.claim.steps or self.statement is None or _assigns(self.statement, target):
            return False
        return self._reads(target) and not (self.node and _changes_in_place(self.node, target))

    def _is_bound(self, target: str) -> bool:
        """Whether the function has given it a value by the note's line, or never does."""
        root = _root(target)
        if root in self.scope.parameters and root != "self":
            return True
        assigning = [s for s in self.scope.statements if _assigns(s, target)]
        is_attribute = root == "self" and self.scope.name != "__init__"
        return is_attribute or not assigning or assigning[0].line <= self.note.line

    def _is_variable(self, target: str) -> bool:
        scope: Scope | None = self.scope
        while scope:
            if _root(target) in scope.bound_names and (
                scope.kind != "class" or scope is self.scope
            ):
                return True
            scope = scope.parent
        return self._reads(target) or bool(self.statement and _assigns(self.statement, target))


def _root(reference: str) -> str:
    return re.split(r"[.\[]", reference, maxsplit=1)[0]


def _assigns(statement: Statement, target: str) -> bool:
    return refers_to(target.partition("[")[0], statement.syntax.assigns)


def _changes_in_place(node: ast.stmt, target: str) -> bool:
    is_in_place = isinstance(node, ast.Expr) and (tree.called(node.value) or "").endswith("_")
    return is_in_place and target in tree.variables_in(node)


def _subject_statement(note: Note, claim: Claim) -> Statement | None:
    """What is said of a class is said of the attribute that it names, or else of `forward`."""
    scope = note.statement.opens if note.statement else None
    if scope is None or scope.kind != "class":
        return note.statement
    methods = {method.name: method for method in scope.children}
    forward, initialiser = methods.get("forward"), methods.get("__init__")
    if claim.target and initialiser and not (forward and claim.target in forward.parameters):
        for statement in initialiser.statements:
            if _assigns(statement, claim.target):
                return statement
    return forward.header if forward else None
