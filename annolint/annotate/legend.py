"""Chooses the few symbols that a file's legend lacks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from annolint.annotate.axes import PLAIN_COST, Axis, Role, Symbol, Tensor, role_of
from annolint.notes.expressions import parse_expression
from annolint.notes.legend import parse_legend
from annolint.notes.tags import Layer
from annolint.runtime.flow.terms import Origin
from annolint.source.document import Document

TITLE = "图例："
MIN_GAIN = 3
UNNAMED_COST = 5
MAX_SYMBOLS = 24

_SHORT = re.compile(r"[A-Z][A-Za-z]?")
_ASIDES: dict[Role, str] = {(Origin.GROWN,): "（可随缓存增长）", (Origin.DATA,): "（随数据而变）"}
_LETTERS: dict[Role, tuple[str, ...]] = {
    (Origin.GROWN,): ("T", "Skv"),
    (Origin.DATA,): ("M",),
    (Origin.INPUT, 0): ("B", "Bs"),
    (Origin.INPUT, 1): ("S", "L"),
    (Origin.INPUT, 2): ("D",),
}
_WORDS = (
    (re.compile(r"batch|\bbsz?\b"), (Origin.INPUT, 0)),
    (re.compile(r"len(?:gth)?\b|steps\b"), (Origin.INPUT, 1)),
)
_IMAGE_LETTERS: dict[Role, tuple[str, ...]] = {
    (Origin.INPUT, 1): ("C",),
    (Origin.INPUT, 2): ("H",),
    (Origin.INPUT, 3): ("W",),
}


def entry(symbol: Symbol) -> str:
    return f"{symbol.name}={symbol.reference}{_ASIDES.get(symbol.role, '')}"


def extend_legend(
    tensors: Sequence[Tensor], document: Document, legend: Mapping[str, str | None]
) -> list[Symbol]:
    """Teaches the tensors one symbol after another, each time the one that helps the most."""
    taken = set(_taken_names(document, legend))
    symbols: list[Symbol] = []
    tried: set[tuple[str, Role]] = set()
    while len(symbols) < MAX_SYMBOLS:
        gains: Counter[tuple[str, Role]] = Counter()
        for axis in (axis for tensor in tensors for axis in tensor.axes):
            gains.update(dict(_gains(axis)))
        best = next(
            (key for key, gain in gains.most_common() if gain >= MIN_GAIN and key not in tried),
            None,
        )
        if best is None:
            break
        tried.add(best)
        options = (Symbol(name, *best) for name in _names(*best, tensors) if name not in taken)
        if symbol := next(
            (s for s in options if _is_readable(s) and not _shadows(s, tensors)), None
        ):
            symbols.append(symbol)
            taken.add(symbol.name)
            for tensor in tensors:
                tensor.learn(symbol)
    return symbols


def _names_in(text: str) -> Sequence[str]:
    expressions = map(parse_expression, text.split("="))
    return [name for expression in expressions if expression for name in expression.names]


def _taken_names(document: Document, legend: Mapping[str, str | None]) -> Iterator[str]:
    """A new symbol must not change the meaning of anything that is written already."""
    for symbol, meaning in legend.items():
        yield from (symbol, *_names_in(meaning or ""))
    for note in document.notes:
        shapes = (shape for c in note.claims for shape in (*c.inputs, c.shape) if shape)
        yield from (name for shape in shapes for dim in shape.dims for name in _names_in(dim))


def _gains(axis: Axis) -> Iterator[tuple[tuple[str, Role], float]]:
    spelling = axis.spelling
    if spelling and spelling.cost < UNNAMED_COST and not _is_roundabout(axis, spelling.text):
        return
    gain = (spelling.cost if spelling else UNNAMED_COST) - 1
    tensor = axis.tensor
    first = max(range(len(axis.terms)), key=lambda index: len(axis.terms[index].leaves))
    term = axis.terms[first]
    if role_of(term) in _ASIDES and term.lone_atom and axis.place >= 0 and tensor.site.target:
        yield (axis.reference, role_of(term)), gain
    for reference, meaning in tensor.samples[first].references.items():
        role, meanings = role_of(meaning), tensor.meanings(reference)
        is_setting = reference.startswith("self.")
        if role == (Origin.UNKNOWN,) or meaning.is_settled != is_setting or not all(meanings):
            continue
        if meanings == axis.terms:
            yield (reference, role), gain
        elif meaning.lone_atom in term.leaves and not tensor.has_plain_name(meanings):
            yield (reference, role), 1 if spelling else MIN_GAIN


def _is_roundabout(axis: Axis, text: str) -> bool:
    return any(axis.tensor.costs[name] > PLAIN_COST for name in _names_in(text))


def _names(reference: str, role: Role, tensors: Sequence[Tensor]) -> Iterator[str]:
    """A setting keeps its own name; a length takes the code's letter for it, or a usual one."""
    if reference.startswith("self."):
        yield reference.rpartition(".")[2]
        return
    letters = _LETTERS.get(role, ("N",))
    for sample in (sample for tensor in tensors for sample in tensor.samples):
        term = sample.references.get(reference)
        if term and role_of(term) == role:
            yield from (n for n, t in sample.names.items() if t == term and _SHORT.fullmatch(n))
            # With time first, as in `steps, batch = x.shape`, the code knows better than the place.
            called = " ".join(n for n, t in sample.names.items() if t == term and n.isidentifier())
            if spoken := next((_LETTERS[r] for word, r in _WORDS if word.search(called)), None):
                letters = spoken if role[0] is Origin.INPUT else letters
            elif any(atom.origin is Origin.INPUT and atom.label.rank == 4 for atom in term.leaves):
                letters = _IMAGE_LETTERS.get(role, letters)
    yield from chain(letters, (f"{letters[0]}{n}" for n in range(2, MAX_SYMBOLS)))


def _is_readable(symbol: Symbol) -> bool:
    entries = parse_legend(TITLE + entry(symbol), Layer.DATAFLOW)
    return [(e.symbol, e.meaning) for e in entries] == [symbol[:2]]


def _shadows(symbol: Symbol, tensors: Sequence[Tensor]) -> bool:
    """Whether the code uses the name for another size, and has no other way to say that one."""
    for sample in (sample for tensor in tensors for sample in tensor.samples):
        term = sample.names.get(symbol.name)
        if term and term != sample.references.get(symbol.reference):
            matters = any(not term.leaves.isdisjoint(axis.leaves) for axis in sample.axes)
            if matters and not any(name.endswith(f".{symbol.name}") for name in sample.names):
                return True
    return False
