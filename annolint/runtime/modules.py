"""Records the tree of `nn.Module`s that a run calls, with the shapes that go in and out."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from annolint.runtime.objects import Facts, facts_of
from annolint.runtime.plan import Recorder

MODULES = "modules"
MAX_ROOTS = 64
MAX_TENSORS = 16


class ModuleNode(NamedTuple):
    name: str
    """As in `named_modules()`; empty for the root."""
    class_name: str
    path: str | None
    """The file that defines the class."""
    parameters: int
    """Its children's included; a shared parameter counts once."""
    inputs: tuple[Facts, ...]
    """Of its first call, as are `outputs`."""
    outputs: tuple[Facts, ...]
    order: int | None
    """0 for the module whose first call began first; None if it was never called."""
    children: tuple[ModuleNode, ...]


class _Visit(NamedTuple):
    order: int
    inputs: tuple[Facts, ...] = ()
    outputs: tuple[Facts, ...] | None = None


class ModuleRecorder(Recorder):
    """A root is a module that is called from outside any other."""

    def torch_imported(self, torch: ModuleType) -> None:
        self.is_compiling = torch.compiler.is_compiling
        self.thread = threading.local()
        self.roots = 0
        self.visits: dict[int, tuple[int, dict[int, _Visit]]] = {}
        hooks = sys.modules["torch.nn.modules.module"]
        hooks.register_module_forward_pre_hook(self._before)
        hooks.register_module_forward_hook(self._after, with_kwargs=True, always_call=True)

    def _before(self, module: Any, arguments: Any) -> None:
        if self.is_compiling():
            return
        stack = vars(self.thread).setdefault("stack", [])
        if not stack and id(module) not in self.visits and self.roots < MAX_ROOTS:
            is_part = any(id(module) in visits for _, visits in self.visits.values())
            if not is_part:
                self.visits[id(module)] = (self.roots, {})
                self.roots += 1
                weakref.finalize(module, self.visits.pop, id(module))
        stack.append(id(module))
        if stack[0] in self.visits:
            visits = self.visits[stack[0]][1]
            if id(module) not in visits:
                visits[id(module)] = _Visit(len(visits))
                self.thread.has_news = True

    def _after(self, module: Any, arguments: Any, *rest: Any) -> None:
        """After an exception, torch passes no keywords."""
        stack = None if self.is_compiling() else vars(self.thread).get("stack")
        if not stack:
            return
        root = stack[0]
        stack.pop()
        if root not in self.visits:
            return
        number, visits = self.visits[root]
        visit = visits.get(id(module))
        if visit and visit.outputs is None:
            inputs, outputs = _tensors((arguments, *rest[:-1])), _tensors(rest[-1])
            visits[id(module)] = _Visit(visit.order, inputs, outputs)
        if not stack and vars(self.thread).pop("has_news", False):
            self.journal.write(MODULES, number, _node("", module, visits, (id(module),)))


def _tensors(value: object) -> tuple[Facts, ...]:
    return tuple(_flatten(value, depth=3))[:MAX_TENSORS]


def _flatten(value: Any, depth: int) -> Iterator[Facts]:
    if facts := facts_of(value):
        yield facts
    elif depth and isinstance(value, tuple | list | dict):
        for element in list(value.values() if isinstance(value, dict) else value)[:MAX_TENSORS]:
            yield from _flatten(element, depth - 1)


def _node(name: str, module: Any, visits: dict[int, _Visit], above: tuple[int, ...]) -> ModuleNode:
    children = tuple(
        _node(f"{name}.{key}".lstrip("."), child, visits, (*above, id(child)))
        for key, child in module.named_children()
        if id(child) not in above
    )
    visit = visits.get(id(module))
    kind = type(module)
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    parameters = sum(p.numel() for p in module.parameters() if facts_of(p))
    inputs, outputs = (visit.inputs, visit.outputs or ()) if visit else ((), ())
    order = visit.order if visit else None
    return ModuleNode(name, kind.__name__, path, parameters, inputs, outputs, order, children)
