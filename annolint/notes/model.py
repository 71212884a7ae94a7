"""The things a note can state. Every span indexes the note's text."""

from __future__ import annotations

from typing import NamedTuple

MODEL_DTYPE = "model"


class Span(NamedTuple):
    start: int
    end: int


class Shape(NamedTuple):
    """A list of axes such as `(B, S, H*D)`."""

    dims: tuple[str, ...]
    """As written, less the spaces around operators; `n(=3)` becomes `n=3`."""
    span: Span
    """With its brackets, if it has any."""
    dim_spans: tuple[Span, ...]
    name: str | None = None
    """The tensor that an operand names for itself, as in `q (B, T) @ k (T, D) -> (B, D)`."""


class Claim(NamedTuple):
    """What a comment states about one tensor."""

    span: Span
    target: str | None = None
    """`q`, `self.weight` or `out[0]`; None for the statement's result."""
    target_span: Span | None = None
    shape: Shape | None = None
    """The last shape of an arrow chain or product."""
    steps: tuple[tuple[Shape, ...], ...] = ()
    """The shapes before each arrow; a step with several holds the operands of a product."""
    dtype: str | None = None
    """A torch name with no prefix, `MODEL_DTYPE`, or another tensor's as `x.dtype`."""
    dtype_span: Span | None = None
    device: str | None = None
    """`cpu`, `cuda`, `cuda:0`, `meta`, `mps`, or another tensor's as `x.device`."""
    requires_grad: bool | None = None

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return tuple(shape for step in self.steps for shape in step)


class LegendEntry(NamedTuple):
    """One axis of a legend: `H=n_heads`, or `M=单个专家分到的词元数`."""

    symbol: str
    meaning: str
    is_expression: bool
    """False for prose, which leaves the symbol free."""
    span: Span


class Mention(NamedTuple):
    """A name from the code, as a note spells it."""

    name: str
    span: Span


class Tie(NamedTuple):
    """A formula symbol tied to code: `θ对应inv_freq`."""

    symbol: str
    symbol_span: Span
    variable: Mention
