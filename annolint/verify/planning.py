"""Turns a document's claims into the checks that a run is to judge."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from annolint.notes.axes import is_wildcard
from annolint.notes.expressions import parse_expression
from annolint.notes.model import Claim, Shape
from annolint.runtime.checks import Check
from annolint.runtime.judge import FileChecks
from annolint.runtime.plan import Moment, Point
from annolint.source.document import Document, Note
from annolint.verify.readings import Doubt, Link, Locator, Readings
from annolint.verify.subjects import Reading
from annolint.verify.tree import Tree

Indices = tuple[int, ...]
"""The checks of one reading, as indices into the file's."""


class Part(NamedTuple):
    """One shape of a claim. The last also carries its dtype, device and `requires_grad`."""

    shape: Shape | None
    meant: tuple[Indices, ...]
    doubts: tuple[tuple[Doubt, Indices], ...]
    link: Link


class PlannedClaim(NamedTuple):
    note: Note
    claim: Claim
    parts: tuple[Part, ...]
    pairs: tuple[tuple[str, str], ...]
    namesakes: frozenset[str]
    """Variables that may share their name with an axis by accident."""


class FilePlan:
    """Raises `UnreadableSource` for syntax that this Python does not know."""

    def __init__(self, document: Document, dims: Mapping[str, str]) -> None:
        self.document = document
        own = {s: e.meaning if e.is_expression else None for s, e in document.legend.items()}
        shared = {s: meaning if _is_expression(meaning) else None for s, meaning in dims.items()}
        self.legend = own | {symbol: m for symbol, m in shared.items() if symbol not in own}
        self.checks: list[Check] = []
        self._groups: dict[object, int] = {}
        self._resets: dict[tuple[Point, int], None] = {}
        self._parts = itertools.count()
        found = [(note, claim) for note in document.notes for claim in note.claims]
        self._tree = Tree(document) if found else None
        self.claims = [self.add(note, claim) for note, claim in found]

    def for_judge(self) -> FileChecks:
        return FileChecks(self.legend, self.checks, list(self._resets))

    def add(self, note: Note, claim: Claim, as_written: Claim | None = None) -> PlannedClaim:
        """With `as_written`, `claim` is a variant of it, to be judged on the side."""
        assert self._tree is not None
        locator = Locator(self.document, self._tree, note, as_written or claim)
        pairs = _pairs(claim)
        group = None if as_written else self._group(note, locator)
        common = partial(
            Check, line=note.line, pairs=pairs, group=group, is_plain=not note.layer,
            is_aside=as_written is not None,
        )  # fmt: skip
        parts = [
            self._part(shape, locator.step(index, position, shape), common)
            for index, step in enumerate(claim.steps)
            for position, shape in enumerate(step)
        ]
        last = partial(
            common, dtype=claim.dtype, device=claim.device, requires_grad=claim.requires_grad
        )
        parts.append(self._part(claim.shape, locator.result(), last))
        return PlannedClaim(note, claim, tuple(parts), pairs, locator.namesakes())

    def _part(self, shape: Shape | None, readings: Readings, make: Callable[..., Check]) -> Part:
        part, dims = next(self._parts), shape.dims if shape else None
        is_sole = len(readings.meant) == 1 and readings.link is Link.SURE

        def add(reading: Reading, is_doubt: bool) -> Indices:
            start = len(self.checks)
            checks = (make(subject, dims, part=part, is_sole=is_sole) for subject in reading)
            self.checks += (
                check._replace(is_aside=True) if is_doubt else check for check in checks
            )
            return tuple(range(start, len(self.checks)))

        meant = tuple(add(reading, False) for reading in readings.meant)
        doubts = tuple((doubt, add(reading, True)) for doubt, reading in readings.doubts)
        return Part(shape, meant, doubts, readings.link)

    def _group(self, note: Note, locator: Locator) -> int | None:
        """A plain comment's free names are its own. Tagged notes share theirs, loop by loop."""
        assert self._tree is not None
        if note.layer:
            key = self._tree.loop_around(locator.statement)
            reset = key and Point.at(Moment.BODY, key)
            group = self._groups.setdefault(key, len(self._groups))
        elif locator.node and (len(note.claims) > 1 or note.claims[0].steps):
            is_function = locator.statement and locator.statement.opens
            reset = None if is_function else Point.at(Moment.BEFORE, locator.node)
            group = self._groups.setdefault(note, len(self._groups))
        else:
            return None
        if reset:
            self._resets[reset, group] = None
        return group


def _is_expression(meaning: str) -> bool:
    return meaning.isascii() and parse_expression(meaning) is not None


def _pairs(claim: Claim) -> tuple[tuple[str, str], ...]:
    """The names, and whole axes, that could be swapped unseen if they always had one size."""
    shapes = [*claim.inputs, *([claim.shape] if claim.shape else [])]
    axes_of = [list(dict.fromkeys(_named_axes(shape))) for shape in shapes]
    pairs = {pair for axes in axes_of for pair in itertools.combinations(axes, 2)}
    every_axis = dict.fromkeys(axis for axes in axes_of for axis in axes)
    for one, other in itertools.combinations(map(names_in, every_axis), 2):
        pairs.update((a, b) for a in one for b in other if a not in other or b not in one)
    return tuple(sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}))


def _named_axes(shape: Shape) -> Iterator[str]:
    for dim in shape.dims:
        axis = dim.rpartition("=")[2]
        if not is_wildcard(dim) and names_in(axis):
            yield axis


def names_in(axis: str) -> tuple[str, ...]:
    expression = parse_expression(axis)
    return expression.names if expression else (axis,)
