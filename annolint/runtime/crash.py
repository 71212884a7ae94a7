"""Records the statement at which a run failed, and the tensors in it."""

from __future__ import annotations

import ast
import os
import sys
import time
import traceback
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType, FunctionType
from typing import NamedTuple

from annolint.runtime.calls import Function, begin_call
from annolint.runtime.objects import Facts, facts_of
from annolint.runtime.plan import Recorder
from annolint.runtime.scope import Scope
from annolint.runtime.tape import Tape

CRASHES = "crashes"
MAX_MESSAGE = 2000
_CONTROL_FLOW = (SystemExit, GeneratorExit, StopIteration, StopAsyncIteration)


class Crash(NamedTuple):
    path: str
    line: int
    error: str
    tensors: dict[str, Facts]
    time: int
    is_fatal: bool = False
    """False where the program, or pytest, may have caught the error."""


class CrashRecorder(Recorder):
    def __init__(self, sources: dict[str, bytes]) -> None:
        self.sources = sources
        self.last: Crash | None = None
        self.written: set[tuple[str, int]] = set()

    def failed(self, error: BaseException) -> None:
        # Checkpointing, for one, stops a recomputation with a private exception.
        if isinstance(error, _CONTROL_FLOW) or type(error).__name__.startswith("_"):
            return
        self.last = crash = self._describe(error)
        if crash and (crash.path, crash.line) not in self.written:
            self.written.add((crash.path, crash.line))
            self.journal.write(CRASHES, None, crash)

    def finish(self) -> None:
        crash = self.last
        if isinstance(uncaught := getattr(sys, "last_value", None), BaseException):
            crash = self._describe(uncaught)
            crash = crash and crash._replace(is_fatal=True)
        self.journal.write(CRASHES, None, crash)

    def _describe(self, error: BaseException) -> Crash | None:
        """At the innermost frame in a watched file."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            path = _real_path(frame.f_code.co_filename)
            if path in self.sources and line and line > 0:
                tensors = dict(_tensors(_statement_at(self.sources[path], line), frame))
                message = f"{type(error).__name__}: {_message(error)}"[:MAX_MESSAGE]
                return Crash(path, line, message, tensors, time.time_ns())
        return None


_real_path = lru_cache(maxsize=1024)(os.path.realpath)


def _message(error: BaseException) -> str:
    """`str` could run code of the user's."""
    return " ".join(part for part in error.args if type(part) is str)


@lru_cache(maxsize=64)
def _statement_at(source: bytes, line: int) -> tuple[ast.AST, ...]:
    """The expressions of the innermost statement, without those of its block."""
    covering = [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    parts = ast.iter_child_nodes(covering[-1]) if covering else ()
    return tuple(part for part in parts if isinstance(part, ast.expr | ast.withitem))


def _tensors(parts: tuple[ast.AST, ...], frame: FrameType) -> Iterator[tuple[str, Facts]]:
    variables = FunctionType((lambda: None).__code__, {**frame.f_globals, **frame.f_locals})
    scope = Scope(Tape(begin_call(Function(), variables, None)), {})
    nodes = [node for part in parts for node in ast.walk(part)]
    references = (n for n in nodes if isinstance(n, ast.Name | ast.Attribute | ast.Subscript))
    for node in sorted(references, key=lambda node: (node.lineno, node.col_offset)):
        name = ast.unparse(node)
        # A layer's weight is the other half of most shape errors.
        for reference in (name, f"{name}.weight"):
            if facts := facts_of(scope.find(reference).value):
                yield reference, facts
