"""The samples of all runs, gathered by statement."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from annolint.runtime.flow.recorder import EQUALITIES, SAMPLES, Sample, Site
from annolint.runtime.flow.terms import Atom, Term
from annolint.runtime.journal import Entries

Observations = dict[Site, list[Sample]]


def gather(processes: Iterable[Entries]) -> dict[str, Observations]:
    """By file, in source order."""
    found: Observations = {}
    for entries in processes:
        unify = _Unifier(entries.get(EQUALITIES, {}))
        for (site, _), sample in entries.get(SAMPLES, {}).items():
            found.setdefault(site, []).append(unify.sample(sample))
    files: dict[str, Observations] = {}
    for site in sorted(found, key=lambda site: site[:4]):
        files.setdefault(site.path, {})[site] = found[site]
    return files


class _Unifier:
    """An input's axis that an operation held to another size goes by that size's term."""

    def __init__(self, equalities: dict[Atom, Term]) -> None:
        self.equalities: dict[Atom, Term] = {}
        for atom, stated in equalities.items():
            meaning = stated.substitute(self.equalities.get)
            if atom not in meaning.leaves:
                solved = {atom: meaning}
                self.equalities = {a: t.substitute(solved.get) for a, t in self.equalities.items()}
                self.equalities |= solved
        self.term = cache(lambda term: term.substitute(self.equalities.get))

    def sample(self, sample: Sample) -> Sample:
        if not self.equalities:
            return sample
        names, references, legend = (
            {name: self.term(term) for name, term in table.items()}
            for table in (sample.names, sample.references, sample.legend)
        )
        axes = tuple(map(self.term, sample.axes))
        return sample._replace(axes=axes, names=names, references=references, legend=legend)
