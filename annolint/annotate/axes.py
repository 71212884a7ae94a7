"""Chooses what to write for each axis of a tensor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from annolint.annotate.spelling import Speller, Spelling, join, literal
from annolint.notes.axes import read_axis
from annolint.runtime.flow.recorder import Sample, Site
from annolint.runtime.flow.terms import Atom, Origin, Term, evaluate, number
from annolint.runtime.scope import Legend

LEGEND_COST = 0.8
PLAIN_COST = 1.35
"""The most that a variable or an attribute of `self` costs."""
MAX_COST = 11
ENOUGH_SIZES = 3
"""An axis of unknown origin has to take this many sizes before numbers alone earn it arithmetic."""

Role = tuple[object, ...]


def role_of(term: Term) -> Role:
    """What kind of size it is. A symbol is kept to one kind, whatever else its reference meets."""
    for origin in (Origin.UNKNOWN, Origin.DATA):
        if origin in term.origins:
            return (origin,)
    if Origin.GROWN in term.origins:
        return (Origin.GROWN,) if term.is_grown else (Origin.UNKNOWN,)
    inputs = {atom.label.axis for atom in term.leaves if atom.origin is Origin.INPUT}
    return (Origin.INPUT, *sorted(inputs)) if inputs else (Origin.SETTING,)


class Symbol(NamedTuple):
    """An entry that is added to the legend."""

    name: str
    reference: str
    role: Role


class Tensor:
    """A site's samples, with the names that `verify` would resolve in each."""

    def __init__(self, site: Site, samples: Sequence[Sample], legend: Legend) -> None:
        self.site, self.samples = site, samples
        self.costs = dict.fromkeys(legend, LEGEND_COST)
        self.definitions = {meaning: name for name, meaning in legend.items()}
        self.tables = [self._names(sample, legend) for sample in samples]
        ranks = {len(sample.axes) for sample in samples}
        self.has_one_rank = len(ranks) == 1
        rank = min(ranks)
        places = (
            range(rank)
            if self.has_one_rank
            else [0] * (rank > 1) + [*range(-max(rank - 1, 1), 0)] * (rank > 0)
        )
        self.axes = [Axis(self, place) for place in places]

    def _names(self, sample: Sample, legend: Legend) -> dict[str, Term]:
        target = self.site.target
        names = {name: term for name, term in sample.names.items() if name not in legend}
        if sample.is_assigned:
            names = {n: term for n, term in names.items() if not n.startswith(f"{target}.shape[")}
        for name in names:
            self.costs.setdefault(name, _cost(name, target))
        return names | sample.legend

    def meanings(self, reference: str) -> list[Term | None]:
        """What a legend's reference would give in each sample."""
        return [sample.references.get(reference) for sample in self.samples]

    def has_plain_name(self, meanings: Sequence[Term | None]) -> bool:
        names = (name for name, term in self.tables[0].items() if term == meanings[0])
        return any(
            self.costs[name] <= PLAIN_COST and [t.get(name) for t in self.tables] == meanings
            for name in names
        )

    def learn(self, symbol: Symbol) -> None:
        meanings = self.meanings(symbol.reference)
        is_meant = any(term and role_of(term) == symbol.role for term in meanings)
        is_rebound = is_meant and not self.samples[0].is_assigned
        replaced = [table.get(symbol.name) for table in self.tables]
        leaves = {atom for term in (*meanings, *replaced) if term for atom in term.leaves}
        self.definitions[symbol.reference] = symbol.name
        is_setting = symbol.reference.startswith("self.")
        self.costs[symbol.name] = (1.1 if is_setting else LEGEND_COST) + len(
            self.definitions
        ) / 1000
        for table, term in zip(self.tables, meanings, strict=True):
            table.pop(symbol.name, None)
            if term and is_meant:
                table[symbol.name] = term
        for axis in self.axes:
            if axis.defines(symbol.reference, symbol.role):
                # Where the old value had such an axis too, say how the statement changes it.
                axis.defined = Spelling(MAX_COST / 2 if is_rebound else PLAIN_COST, symbol.name)
            is_unsure = axis.spelling is None or any(map(_is_lost, axis.terms))
            uses_name = axis.spelling and symbol.name in axis.spelling.text
            if axis.defined or uses_name or (leaves and is_unsure) or leaves & axis.leaves:
                axis.choose()

    def dims(self) -> list[str]:
        texts = [axis.spelling.text if axis.spelling else "?" for axis in self.axes]
        if self.has_one_rank:
            return texts
        head = [text for text, axis in zip(texts, self.axes, strict=True) if axis.place == 0]
        tail = texts[len(head) :]
        while "?" in tail:
            del tail[0]
        return [*(text for text in head if text != "?"), "...", *tail]


def _cost(name: str, target: str | None) -> float:
    """The shorter of two like names wins."""
    if name.startswith(f"{target}.shape["):
        base = 3.6
    elif name.endswith("]"):
        base = 2.0 if ".shape[" not in name else 2.9 if name.startswith("self.") else 2.8
    elif name.count(".") > 1 and not name.startswith(("self.config.", "self.cfg.", "self.args.")):
        base = 2.65 if name.endswith("in_features") else 2.6
    else:
        base = 1.25 if "." in name else 1
    return base + min(len(name), 90) / 1000


class Axis:
    def __init__(self, tensor: Tensor, place: int) -> None:
        self.tensor, self.place = tensor, place
        self.terms = [sample.axes[place] for sample in tensor.samples]
        sizes = {(s.path, term.size) for s, term in zip(tensor.samples, self.terms, strict=True)}
        occasions = Counter(path for path, _ in {(s.path, s.occasion) for s in tensor.samples})
        self.variety = Counter(path for path, _ in sizes) & occasions
        """For each chain of callers, how many sizes the axis took. One pass counts as one size, as
        its stages shrink a square image's height and width in step."""
        self.leaves = frozenset[Atom]().union(*(term.leaves for term in self.terms))
        self.defined: Spelling | None = None
        """The symbol that the legend defines as this very axis."""
        if name := tensor.definitions.get(self.reference):
            is_own_length = all(t.is_sequence or Origin.DATA in t.origins for t in self.terms)
            self.defined = Spelling(MAX_COST, name) if is_own_length else None
        self.spelling: Spelling | None = None
        self.choose()

    @property
    def reference(self) -> str:
        return f"{self.tensor.site.target}.shape[{self.place}]"

    @property
    def yields_to_runs(self) -> bool:
        """Not so a length that the code itself can make differ from the one that it equals."""
        if any(Origin.DATA in term.origins for term in self.terms):
            return False
        return any(map(_is_lost, self.terms)) or all(t.is_settled or t.is_batch for t in self.terms)

    def defines(self, reference: str, role: Role) -> bool:
        return reference == self.reference and any(role_of(term) == role for term in self.terms)

    def choose(self) -> None:
        options = [self._traced(), self.defined]
        if not any(option and option.cost < 2 for option in options):
            options.append(self._counted())
        self.spelling = min(filter(None, options), default=None)

    def _traced(self) -> Spelling | None:
        """A spelling whose term is the axis's own."""
        tables, costs = self.tensor.tables, self.tensor.costs
        shared = set(tables[0]).intersection(*tables)
        tried: set[object] = set()
        for term, table in zip(self.terms, tables, strict=True):
            names = {
                name: meaning
                for name, meaning in table.items()
                if name in shared and (meaning == term or not term.is_number)
            }
            form = len(term.parts), term.origins, *(n for n, t in names.items() if t == term)
            if form in tried:
                continue
            tried.add(form)
            for spelling in sorted(set(Speller(names, costs).spellings(term))):
                if spelling.cost <= MAX_COST and self._holds(spelling.text):
                    return spelling
        return None

    def _holds(self, text: str) -> bool:
        if read_axis(text) is None:
            return False
        exact_terms = []
        for term, sample, table in zip(
            self.terms, self.tensor.samples, self.tensor.tables, strict=True
        ):
            rounded, exact = (evaluate(t, table.get) for t in (text, text.replace("//", "/")))
            if rounded is None or rounded.size != term.size:
                return False
            if _unfixed(term) in map(_unfixed, (rounded, exact or rounded)):
                exact_terms.append(term)
            elif _is_lost(term) or _is_lost(rounded):
                if self.variety[sample.path] == 1:
                    return False
            # `(n+1)//2` also covers the runs in which `n` was even.
            elif not (term.is_settled and not term.is_whole and term.leaves == rounded.leaves):
                return False
        return len(exact_terms) == len(self.terms) or not all(map(_is_lost, exact_terms))

    def look_alikes(self) -> list[Spelling]:
        """The plain names that always had this axis's size: one for each different term."""
        return _distinct(
            (spelling, terms)
            for spelling, terms in self._plain_names()
            if [term.size for term in terms] == [term.size for term in self.terms]
        )

    def _plain_names(self) -> Iterator[tuple[Spelling, tuple[Term, ...]]]:
        tables, costs = self.tensor.tables, self.tensor.costs
        for name in set(tables[0]).intersection(*tables):
            if costs[name] <= PLAIN_COST and read_axis(name):
                yield Spelling(costs[name], name), tuple(table[name] for table in tables)

    def _counted(self) -> Spelling | None:
        """Where the trace was lost: the one name that kept step with the axis as it varied."""
        pairs = zip(self.tensor.samples, self.terms, strict=True)
        lost = [self.variety[sample.path] for sample, term in pairs if _is_lost(term)]
        count = min(lost or self.variety.values())
        if count == 1 or not self.yields_to_runs:
            return None
        found = self.look_alikes()
        if not found and count >= ENOUGH_SIZES:
            found = _distinct(self._arithmetic())
        if len(found) != 1:
            return None
        return found[0]._replace(cost=found[0].cost + (1 if count >= ENOUGH_SIZES else 4))

    def _arithmetic(self) -> Iterator[tuple[Spelling, tuple[Term, ...]]]:
        sizes = [term.size for term in self.terms]
        by_terms = {terms: name for name, terms in sorted(self._plain_names(), reverse=True)}
        varied = [
            (name, terms) for terms, name in by_terms.items() if len({t.size for t in terms}) > 1
        ]
        options = [
            join(first, operator, second)
            for (first, left), (second, right) in combinations_with_replacement(varied[::-1], 2)
            for operator, size in (
                ("*", left[0].size * right[0].size),
                ("+", left[0].size + right[0].size),
            )
            if size == sizes[0]
        ]
        for name, _ in varied:
            options += [join(literal(n), "*", name) for n in (2, 3, 4)]
            options += [
                join(name, *pair)
                for pair in (("+", literal(1)), ("-", literal(1)), ("//", literal(2)))
            ]
        for option in options:
            terms = tuple(filter(None, (evaluate(option.text, t.get) for t in self.tensor.tables)))
            if [term.size for term in terms] == sizes:
                yield option, terms


def _distinct(options: Iterator[tuple[Spelling, tuple[Term, ...]]]) -> list[Spelling]:
    cheapest = {
        terms: spelling for spelling, terms in sorted(options, key=lambda o: o[0], reverse=True)
    }
    return sorted(cheapest.values())


def _is_lost(term: Term) -> bool:
    return Origin.UNKNOWN in term.origins


def _unfixed(term: Term) -> Term:
    if Origin.FIXED not in term.origins:
        return term
    return term.substitute(lambda a: number(a.size) if a.origin is Origin.FIXED else None)
