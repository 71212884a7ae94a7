"""Density: statements with a valid note of their own, over all statements that count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from annolint.notes.tags import Layer
from annolint.source.document import Note, Scope, Statement


class Tally(NamedTuple):
    statements: int
    annotated: int
    layers: dict[Layer, int]
    """Statements with a valid note of each layer; stacked notes count in several."""

    @property
    def percent(self) -> float:
        return 100 * self.annotated / self.statements if self.statements else 100.0

    def __str__(self) -> str:
        # Rounded down, so that a file under 25% never reads as 25.0%.
        tenths = 1000 * self.annotated // self.statements if self.statements else 1000
        return f"{tenths / 10:.1f}%"


class Density:
    def __init__(self, valid_notes: Iterable[Note]) -> None:
        self._layers: dict[Statement, set[Layer]] = {}
        for note in valid_notes:
            if note.statement and note.layer and not note.detachment:
                self._layers.setdefault(note.statement, set()).add(note.layer)

    def of(self, scope: Scope) -> Tally:
        """A class or function with its header and all that it holds, or the whole module."""
        inside = (statement for inner in scope.walk() for statement in inner.statements)
        every = [scope.header, *inside] if scope.header else inside
        counted = [statement for statement in every if statement.counts_for_density]
        noted = [self._layers[statement] for statement in counted if statement in self._layers]
        layers = Counter(layer for held in noted for layer in held)
        return Tally(len(counted), len(noted), {layer: layers[layer] for layer in Layer})
