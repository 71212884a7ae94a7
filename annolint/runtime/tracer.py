"""The object that instrumented code calls."""

from __future__ import annotations

import builtins
import os
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, ModuleType

from annolint.runtime.calls import Function, begin_call
from annolint.runtime.journal import Journal
from annolint.runtime.plan import Hit, Probe, Recorder

FAULTS = "faults"


def _never() -> bool:
    return False


class Tracer:
    def __init__(self, recorders: Sequence[Recorder], journal: Journal) -> None:
        self.recorders, self.journal = recorders, journal
        self.name = "__annolint__"
        """Among the builtins. `pytest --annolint` may itself run under `annolint verify`."""
        while hasattr(builtins, self.name):
            self.name += "_"
        self.functions: dict[int, Function] = {}
        self.probes: list[Probe] = []
        self.hits: list[Hit] = []
        self.thread = threading.local()
        """Its `top` is a list of one item, the running call, as that is cheaper to replace."""
        self.has_compiler = False
        """Until torch's compiler is imported, there is no need to ask whether it is at work."""
        self.is_compiling: Callable[[], object] = _never
        self.compiler_hook: Callable[[], object] = _never
        self.is_tracing: Callable[[], object] = _never

    def __reduce__(self) -> tuple[object, ...]:
        """dill pickles a function together with the builtins that it uses."""
        return getattr, (builtins, self.name)

    def torch_imported(self, torch: ModuleType) -> None:
        self.is_compiling = torch.compiler.is_dynamo_compiling
        self.compiler_hook = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", _never)
        self.is_tracing = torch._C._is_tracing

    def compiler_imported(self) -> None:
        self.has_compiler = True

    def add_function(self, receiver: str | None) -> int:
        """The key is this process's own, as a function's code can be pickled and sent to another."""
        key = os.getpid() << 32 | len(self.functions)
        self.functions[key] = Function(receiver)
        return key

    def add_probe(self, probe: Probe) -> int:
        self.hits.append(partial(self.hit, len(self.probes)))
        self.probes.append(probe)
        return len(self.probes) - 1

    def enter(self, function: int, closure: FunctionType) -> bool:
        """False while torch makes a graph, or for another process's code: the original body runs."""
        if self.has_compiler and (self.is_compiling() or self.compiler_hook()):
            return False
        is_tracing = self.is_tracing  # Quicker than a look-up as a method.
        if is_tracing():
            return False
        try:
            top = self.thread.top
        except AttributeError:
            top = self.thread.top = [None]
        try:
            top[0] = begin_call(self.functions[function], closure, top[0])
        except KeyError:
            return False
        return True

    # torch.compile accepts nothing but constants and callables among the builtins.
    __call__ = enter

    def leave(self) -> None:
        top = self.thread.top
        call = top[0]
        top[0] = call.parent
        if call.on_leave is not None:
            call.on_leave(call)

    def hit(self, probe: int, value: object = None) -> object:
        try:
            if shortcut := self.probes[probe](self.thread.top[0], value):
                self.hits[probe] = shortcut(self.thread, partial(self.hit, probe))
        except Exception:
            self._give_up(probe)
        return value

    def hit_alone(
        self, function: int, closure: FunctionType, probe: int, value: object = None
    ) -> object:
        """For a generator or coroutine, which cannot stay on the stack while it is suspended."""
        if self.enter(function, closure):
            try:
                self.hits[probe](value)
            finally:
                self.leave()
        return value

    def fail(self) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        try:
            for recorder in self.recorders:
                recorder.failed(error)
        except Exception:
            pass  # The program's own exception matters more than our account of it.

    def _give_up(self, probe: int) -> None:
        """A probe must not break the program, nor may its silence pass for a proof."""
        if not isinstance(sys.exc_info()[1], RecursionError):
            self.probes[probe] = lambda call, value: None
            self.journal.write(FAULTS, probe, traceback.format_exc())
