"""The text of the notes that a file lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from annolint.annotate.axes import Symbol, Tensor
from annolint.annotate.dtypes import choose_dtype
from annolint.annotate.legend import extend_legend
from annolint.annotate.observations import Observations
from annolint.notes.tags import Layer
from annolint.source.document import Document, Statement

_UNSETTLED_DTYPE = "dtype 视运行而定"


class Description(NamedTuple):
    """Of one tensor."""

    tensor: Tensor
    dims: tuple[str, ...]
    dtype: str | None

    @property
    def target(self) -> str | None:
        return self.tensor.site.target

    @property
    def is_fully_named(self) -> bool:
        return "?" not in self.dims and "..." not in self.dims

    @property
    def quotes_old_value(self) -> bool:
        """`x.shape=(x.shape[0]//2,)` would read as a contradiction."""
        own = re.compile(rf"(?<![\w.]){re.escape(self.target or '')}\.(?:shape|dtype)")
        return self.target is not None and any(map(own.search, (*self.dims, self.dtype or "")))

    @property
    def facts(self) -> str:
        shape = ", ".join(self.dims) + "," * (len(self.dims) == 1)
        return f"shape=({shape}) | " + (f"dtype={self.dtype}" if self.dtype else _UNSETTLED_DTYPE)


class Draft(NamedTuple):
    statement: Statement
    descriptions: tuple[Description, ...]

    def texts(self, is_named: bool = True) -> list[str]:
        """One for each tensor; without its name, a note speaks of the statement's result."""
        only = self.descriptions[0]
        if self.is_single and (not is_named or only.target is None or only.quotes_old_value):
            return [only.facts]
        return [f"{description.target}.{description.facts}" for description in self.descriptions]

    @property
    def is_single(self) -> bool:
        only = self.descriptions[0].tensor
        return len(self.descriptions) == 1 and not only.samples[0].is_assigned


def draft_notes(
    document: Document, observations: Observations, legend: Mapping[str, str | None]
) -> tuple[list[Draft], list[Symbol]]:
    bare = {
        statement.line: statement
        for statement in document.statements
        if statement.kind in ("assign", "return") and _lacks_note(statement)
    }
    tensors = [
        Tensor(site, samples, legend) for site, samples in observations.items() if site.line in bare
    ]
    symbols = extend_legend(tensors, document, legend)
    drafts = [
        Draft(bare[line], tuple(_describe(list(group))))
        for line, group in groupby(tensors, key=lambda tensor: tensor.site.line)
    ]
    return drafts, symbols


def _lacks_note(statement: Statement) -> bool:
    """A comment cannot single out one of two statements that a `;` joins."""
    mates = statement.line_mates or [statement]
    notes = (note for mate in mates for note in mate.notes if note.layer is Layer.DATAFLOW)
    return sum(not mate.body for mate in mates) == 1 and not any(note.claims for note in notes)


def _describe(tensors: Sequence[Tensor]) -> Iterator[Description]:
    for tensor in tensors:
        dims, dtype = tuple(tensor.dims()), choose_dtype(tensor.samples, tensor.site.target)
        yield Description(tensor, dims, dtype)
