"""The stack of running calls in the watched files."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

Question = Callable[["Call"], Any]
"""Something that a call may be able to tell; None means "ask my caller"."""


class Function:
    """An instrumented function, class body or module."""

    __slots__ = ("cells", "receiver")

    def __init__(self, receiver: str | None = None) -> None:
        self.receiver = receiver
        """The name of a method's first parameter."""
        self.cells: dict[str, int] | None = None
        """Where each variable is among a call's cells; known from the first call on."""


class Call:
    """Sees its variables through the cells of a closure, not through `frame.f_locals`.

    That would be slower, and would keep a deleted tensor alive until the function returns.
    """

    __slots__ = ("borrowed", "cells", "closure", "function", "model", "on_leave", "parent", "state")

    function: Function
    closure: Any
    """A function; mypy would take one for a method here."""
    cells: tuple[CellType, ...]
    parent: Call | None
    model: tuple[str, str] | None
    """The running model's dtype and device, once something has asked."""
    borrowed: dict[Question, Any]
    state: dict[Any, Any]
    """For recorders, until the call ends."""
    on_leave: Callable[[Call], None] | None

    @property
    def variables(self) -> dict[str, int]:
        function = self.function
        if function.cells is None:
            function.cells = {name: i for i, name in enumerate(self.closure.__code__.co_freevars)}
        return function.cells

    def cell(self, index: int, unset: object = None) -> object:
        try:
            return self.cells[index].cell_contents
        except ValueError:
            return unset

    def borrow(self, question: Question) -> Any:
        """The answer of the nearest caller that has one. Callers stand still, so it is kept."""
        borrowed = self.borrowed
        if question in borrowed:
            return borrowed[question]
        parent = self.parent
        answer = None
        if parent is not None:
            answer = question(parent)
            if answer is None:
                answer = parent.borrow(question)
        borrowed[question] = answer
        return answer


def begin_call(function: Function, closure: FunctionType, parent: Call | None) -> Call:
    """Python calls a plain function much faster than an `__init__`."""
    call = Call()
    call.function = function
    call.closure = closure
    call.cells = closure.__closure__ or ()
    call.parent = parent
    call.model = None if parent is None else parent.model
    call.borrowed = {}
    call.state = {}
    call.on_leave = None
    return call
