"""Keeps, for each tensor that a statement makes, the executions that tell something new."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from annolint.runtime import conditions
from annolint.runtime.calls import Call
from annolint.runtime.flow import syntax
from annolint.runtime.flow.branches import Branch, Shortcut, read_branch, read_exits
from annolint.runtime.flow.frames import variable
from annolint.runtime.flow.interpreter import Interpreter, Probes, assign, updated
from annolint.runtime.flow.names import Visible, look_up, own_names
from annolint.runtime.flow.shadows import Array, Precision, Shadow, storable
from annolint.runtime.flow.terms import Atom, Origin, Term, evaluate, of_atom, symbol
from annolint.runtime.instrument import Definition, own_nodes
from annolint.runtime.plan import Moment, Point, Recorder
from annolint.runtime.scope import SETTINGS_NAMES, Legend, Scope
from annolint.runtime.tape import Tape

SAMPLES = "samples"
"""Journal topic, keyed by `Site` and a serial number."""
EQUALITIES = "equalities"
"""Journal topic: an atom, and the term that an operation held it to."""

ALWAYS_KEPT = 6
MAX_FORMS = 24
MAX_SEEN = 512
MAX_EQUALITIES = 512

Simple = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr
_QUOTABLE = re.compile(rf"\w+\.shape\[\d+\]|self\.(?:(?:{'|'.join(SETTINGS_NAMES)})\.)?\w+")
_GIVEN = {Origin.SETTING, Origin.FIXED, Origin.INPUT}


class Site(NamedTuple):
    path: str
    line: int
    column: int
    place: int
    """Among the statement's targets."""
    target: str | None
    """None for a returned value."""


class Sample(NamedTuple):
    axes: tuple[Term, ...]
    precision: Precision
    names: dict[str, Term]
    """What an axis could say here."""
    references: dict[str, Term]
    """What a legend could say: this call's names, and else those of the nearest caller."""
    legend: dict[str, Term]
    """The symbols that the file has already."""
    precisions: dict[str, Precision]
    fits_model: bool | None
    """Whether `dtype=model` holds; None outside any module with parameters."""
    is_building: bool
    is_assigned: bool
    """Whether the names were read after the assignment, and not before it."""
    path: int = 0
    """The same for one chain of callers, in every run."""
    occasion: int = 0
    """The same until the model gets new inputs."""


class _History:
    """Of one site. It stops growing, however long the run."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.forms: set[object] = set()
        self.constant: dict[object, set[object]] = {}
        """For each rank and dtype, the equalities that have held in every execution."""
        self.count = 0

    def is_news(self, sample: Sample) -> bool:
        equalities: set[object] = {("model", sample.fits_model), sample.precision}
        for place, axis in enumerate(sample.axes):
            equalities |= {(place, axis.size), (place, axis)}
            for kind, table in enumerate((sample.names, sample.references, sample.legend)):
                for name, term in table.items():
                    if term.size == axis.size:
                        equalities |= {
                            (place, kind, name, False),
                            (place, kind, name, term == axis),
                        }
        equalities |= {name for name, p in sample.precisions.items() if p == sample.precision}
        key = len(sample.axes), sample.precision.dtype
        before = self.constant.get(key)
        self.constant[key] = equalities if before is None else before & equalities
        form = tuple((axis.origins, len(axis.parts), len(axis.atoms)) for axis in sample.axes)
        is_new_form = form not in self.forms and len(self.forms) < MAX_FORMS
        if is_new_form:
            self.forms.add(form)
        return self.constant[key] != before or is_new_form or self.count < ALWAYS_KEPT


class FlowRecorder(Recorder):
    def __init__(self, files: Mapping[str, tuple[bytes, Legend]]) -> None:
        self.files = files
        self.interpreter: Interpreter | None = None
        self.histories: dict[Site, _History] = {}
        self.equated: set[Atom] = set()

    def forked(self) -> None:
        self.histories, self.equated = {}, set()

    def probes(self, path: str) -> Probes:
        self.interpreter = self.interpreter or Interpreter(self._equate)
        if path in self.files:
            source, legend = self.files[path]
            yield from _File(self, self.interpreter, path, legend).block(ast.parse(source).body)

    def _equate(self, first: Term, second: Term) -> None:
        """Solves for an axis whose trace was lost, or else for an input's."""
        if first == second or first.size != second.size or len(self.equated) == MAX_EQUALITIES:
            return
        for term, other in sorted(((first, second), (second, first)), key=_givers_first):
            is_lost = term.lone_atom and term.origins == {Origin.UNKNOWN}
            unknowns = [atom for atom in term.atoms if is_lost or atom.origin is Origin.INPUT]
            known = _GIVEN | ({Origin.GROWN, Origin.DATA} if is_lost else set())
            if (
                len(unknowns) == 1
                and other.origins <= known
                and (is_lost or term.origins <= _GIVEN | {Origin.GROWN})
            ):
                meaning = other - term + of_atom(unknowns[0])
                if unknowns[0] not in meaning.leaves and unknowns[0] not in self.equated:
                    self.equated.add(unknowns[0])
                    self.journal.write(EQUALITIES, unknowns[0], meaning)
                return


def _givers_first(pair: tuple[Term, Term]) -> tuple[object, ...]:
    """`mask.shape[1] - past` gives way to `ids.shape[1]`; else any fixed order will do."""
    term = pair[0]
    return -len(term.parts), [atom.label for atom in term.atoms if atom.origin is Origin.INPUT]


class _File:
    def __init__(self, recorder: FlowRecorder, interpreter: Interpreter, path: str, legend: Legend):
        self.recorder, self.interpreter = recorder, interpreter
        self.path, self.legend = path, legend
        self.visible = Visible(interpreter.memory)

    def block(self, body: list[ast.stmt]) -> Probes:
        exits = read_exits(body)
        for node in own_nodes(body):
            if isinstance(node, Definition):
                yield Point.at(Moment.BODY, node), partial(self._enter, node)
                yield from self.block(node.body)
            elif isinstance(node, ast.ClassDef):
                yield from self.block(
                    [n for n in node.body if isinstance(n, Definition | ast.ClassDef)]
                )
            elif isinstance(node, ast.If):
                yield from self._branch(node)
            elif isinstance(node, ast.For):
                yield from self._loop(node)
            elif isinstance(node, Simple):
                yield from self._statement(node, exits)

    def _branch(self, node: ast.If) -> Probes:
        branch = read_branch(node)
        for comparison in branch.shortcut.comparisons:
            yield from self.interpreter.probes(comparison)
            yield Point.at(Moment.VALUE, comparison), partial(self._discard, comparison)
        if branch.matters:
            yield Point.at(Moment.AFTER, node), partial(self._branched, node, branch)

    def _loop(self, node: ast.For) -> Probes:
        items: Any = node.iter
        is_range = getattr(getattr(items, "func", None), "id", "") == "range"
        if is_range and len(items.args) == 1 and not isinstance(items.args[0], ast.Starred):
            items = items.args[0]
        yield from self.interpreter.probes(items)
        yield Point.at(Moment.VALUE, items), partial(self._begin_loop, node, items)
        yield Point.at(Moment.BODY, node), partial(self._iterate, node)
        if lists := syntax.appended(node):
            yield Point.at(Moment.AFTER, node), partial(self._end_loop, node, lists)

    def _statement(self, node: Simple, exits: Shortcut) -> Probes:
        value = node.value
        if value is None or (isinstance(node, ast.Expr) and not isinstance(value, ast.Call)):
            return
        if isinstance(node, ast.AugAssign):
            yield Point.at(Moment.BEFORE, node), partial(self._read_target, node)
        if not isinstance(value, ast.Constant):
            yield from self.interpreter.probes(value)
        if isinstance(node, ast.Return):
            yield Point.at(Moment.VALUE, value), partial(self._return, node, value, exits)
        elif isinstance(node, ast.Expr):
            yield Point.at(Moment.VALUE, value), partial(self._discard, value)
        else:
            whole: list[ast.expr] = node.targets if isinstance(node, ast.Assign) else [node.target]
            leaves = [leaf for target in whole for leaf in syntax.targets(target)]
            sites = [
                Site(self.path, node.lineno, node.col_offset, place, name)
                for place, leaf in enumerate(leaves)
                if (name := syntax.reference(leaf))
            ]
            is_literal = not any(isinstance(part, ast.Name) for part in ast.walk(value))
            # `verify` reads the names of `x = f(x)` before the assignment, and all others after it.
            if [type(t) for t in whole] == [ast.Name] and not isinstance(node, ast.AugAssign):
                yield Point.at(Moment.VALUE, value), partial(self._assigning, value, sites)
                sites = []
            yield (
                Point.at(Moment.AFTER, node),
                partial(self._assigned, node, whole, sites, is_literal),
            )

    def _enter(self, node: Definition, call: Call, _: object) -> None:
        self.interpreter.frame(call).enter(call, node)

    def _begin_loop(self, node: ast.For, items: ast.expr, call: Call, _: object) -> None:
        frame = self.interpreter.frame(call)
        frame.loops[node] = storable(frame.operand(items))
        frame.operands.pop(items, None)

    def _iterate(self, node: ast.For, call: Call, _: object) -> None:
        frame = self.interpreter.frame(call)
        items = frame.loops.get(node)
        row = Array(items.axes[1:], items.precision) if isinstance(items, Array) else None
        assign(frame, call, node.target, row, is_literal=False)
        if row is None and not (frame.has_inputs or frame.is_building):
            frame.take_batch(call, filter(None, map(syntax.reference, syntax.targets(node.target))))

    def _end_loop(self, node: ast.For, lists: list[str], call: Call, _: object) -> None:
        frame = self.interpreter.frame(call)
        items = frame.loops.get(node)
        turns = items.axes[0] if isinstance(items, Array) else items
        if isinstance(turns, Term):
            frame.counts |= dict.fromkeys(lists, turns)

    def _branched(self, node: ast.If, branch: Branch, call: Call, _: object) -> None:
        frame = self.interpreter.frame(call)
        branch.allow_for(frame, call, frame.label(node))

    def _discard(self, value: ast.expr, call: Call, _: object) -> None:
        frame = self.interpreter.frame(call)
        result = frame.operands.pop(value, None)
        # `x.transpose_(1, 2)` changes every variable that holds the tensor.
        if isinstance(result, Array) and syntax.is_in_place(value):
            same = (
                n
                for n, s in frame.variables.items()
                if getattr(s, "identity", 0) == result.identity
            )
            frame.variables |= dict.fromkeys(same, result)

    def _read_target(self, node: ast.AugAssign, call: Call, _: object) -> None:
        name = syntax.reference(node.target)
        shadow = storable(self._read(call, name)) if name else None
        self.interpreter.frame(call).operands[node.target] = shadow

    def _read(self, call: Call, name: str) -> Shadow:
        owner, _, member = name.rpartition(".")
        if not owner:
            return self.interpreter.frame(call).read(call, name, variable(call, name))
        scope = Scope(Tape(call), {})
        return self.interpreter.memory.attribute(
            scope.find(owner).value, member, scope.find(name).value
        )

    def _return(
        self, node: ast.Return, value: ast.expr, exits: Shortcut, call: Call, _: object
    ) -> None:
        frame = self.interpreter.frame(call)
        shadow = frame.operand(value)
        frame.give_back(exits.blur(frame, shadow, frame.label(node)))
        if syntax.reference(value) is None:
            self._sample(
                Site(self.path, node.lineno, node.col_offset, 0, None), shadow, call, False
            )

    def _assigning(self, value: ast.expr, sites: list[Site], call: Call, _: object) -> None:
        for site in sites:
            self._sample(site, self.interpreter.frame(call).operand(value), call, False)

    def _assigned(
        self, node: ast.Assign | ast.AnnAssign | ast.AugAssign, whole: list[ast.expr],
        sites: list[Site], is_literal: bool, call: Call, _: object,
    ) -> None:  # fmt: skip
        frame = self.interpreter.frame(call)
        shadow = frame.operand(node.value)
        if isinstance(node, ast.AugAssign):
            shadow = updated(frame, frame.operand(node.target), node.op, shadow)
        frame.operands.clear()
        for target in whole:
            assign(frame, call, target, shadow, is_literal)
        for site in sites:
            # A buffer still has the dtype that it was made with.
            is_whole = isinstance(node, ast.Assign) and isinstance(whole[0], ast.Attribute)
            value = shadow if is_whole else self._read(call, site.target or "")
            self._sample(site, value, call, is_assigned=True)

    def _sample(self, site: Site, shadow: Shadow, call: Call, is_assigned: bool) -> None:
        if not isinstance(shadow, Array) or shadow.precision is None or conditions.is_in_backward():
            return
        frame = self.interpreter.frame(call)
        history = self.recorder.histories.setdefault(site, _History())
        scope = Scope(Tape(call), self.legend)
        model = conditions.model_of(scope)
        fits_model = model and shadow.precision.dtype in (model[0], *conditions.autocast_dtypes())
        local = (s for s in frame.variables.values() if isinstance(s, Term | Array))
        key = hash((shadow, fits_model, frame.path, frame.receiver, *local))
        if key in history.seen:
            return
        if len(history.seen) == MAX_SEEN:
            history.seen.clear()
        history.seen.add(key)
        own = own_names(call, self.interpreter.memory)
        visible = self.visible.under(call, own)
        names = _relevant(own.sizes, shadow, lambda name, _: name.isidentifier())
        quotable = {name: term for name, term in visible.items() if _is_quotable(name)}
        references = _relevant(quotable, shadow, lambda _, term: Origin.INPUT in term.origins)
        sample = Sample(
            shadow.axes, shadow.precision,
            names, references, self._symbols(scope, visible),
            own.precisions, fits_model, frame.is_building, is_assigned, frame.path,
            hash((os.getpid(), self.interpreter.memory.epoch)),
        )  # fmt: skip
        if history.is_news(sample):
            history.count += 1
            self.recorder.journal.write(SAMPLES, (site, history.count), sample)

    def _symbols(self, scope: Scope, visible: dict[str, Term]) -> dict[str, Term]:
        """`verify`'s own resolution gives each symbol's size; its term has to be traced."""
        terms: dict[str, Term] = {}

        def term_of(name: str) -> Term | None:
            size = scope.size(name)
            if name not in terms and size and type(size.value) is int:
                terms[name] = symbol(Origin.UNKNOWN, name, size.value)
                traced = evaluate(self.legend[name] or name, partial(meaning, name))
                terms[name] = traced if traced and traced.size == size.value else terms[name]
            return terms.get(name)

        def meaning(defined: str, name: str) -> Term | None:
            return (
                term_of(name) if name in self.legend and name != defined else look_up(visible, name)
            )

        return {name: term for name in self.legend if (term := term_of(name))}


@lru_cache(maxsize=8192)
def _is_quotable(name: str) -> bool:
    """A new legend entry refers to an axis of a variable, or to a setting of `self`."""
    return _QUOTABLE.fullmatch(name) is not None


def _relevant(
    sizes: dict[str, Term], array: Array, also: Callable[[str, Term], object]
) -> dict[str, Term]:
    leaves = frozenset[Atom]().union(*(axis.leaves for axis in array.axes))
    shape = array.shape
    return {
        name: term
        for name, term in sizes.items()
        if term.size in shape or not leaves.isdisjoint(term.leaves) or also(name, term)
    }
