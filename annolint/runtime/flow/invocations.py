"""The shadow of a call's result, by what was called."""

from __future__ import annotations

import ast
import math
from typing import Any

from annolint.runtime.flow.frames import Frame, Method, callee_name
from annolint.runtime.flow.indexing import Axes
from annolint.runtime.flow.layers import INHERITED, remember_arguments, torch_class
from annolint.runtime.flow.results import function_axes, module_axes, result_precision
from annolint.runtime.flow.shadows import (
    Array,
    Shadow,
    elements_of,
    flatten,
    is_module,
    peek,
    tensor_facts,
)
from annolint.runtime.flow.syntax import CACHE, mentions_cache
from annolint.runtime.flow.terms import Term, number, product, total
from annolint.runtime.flow.uses import Use
from annolint.runtime.tape import MISSING

_EINOPS = dict.fromkeys(("rearrange", "repeat", "reduce"), "einops") | {"einsum": "einsum"}
_CUTS = ("split", "chunk", "unbind", "tensor_split")
_TENSOR_CLASSES = ("Tensor", "FloatTensor", "LongTensor")


class Invocation:
    """A call or an operator that has just given its value."""

    def __init__(
        self, frame: Frame, args: list[Shadow], keywords: dict[str, Shadow], value: Any
    ) -> None:
        self.frame, self.memory, self.value = frame, frame.memory, value
        elements = elements_of(value)
        self.elements = [value] if elements is None else elements
        self.facts = [tensor_facts(element) for element in self.elements]
        shapes = [facts.shape for facts in self.facts if facts]
        self.use = Use("", args, keywords, shapes, frame.equate)

    def of(self, node: ast.Call) -> Shadow:
        callee = self.frame.operand(node.func)
        if node.args and isinstance(node.args[0], ast.Name):
            self.use = self.use._replace(turns=self.frame.counts.get(node.args[0].id))
        if type(callee) is Method:
            return self._method(*callee)
        function, returned = callee.value, self.frame.returned
        name = callee_name(function)
        if is_module(function):
            if returned and returned.receiver == id(function):
                return returned.shadow
            array = self.use.shapes and self.frame.in_sequence(function, None, self.use)
            return array or self._layer(function, "", mentions_cache(node.func))
        if returned and returned.function == name:
            return returned.shadow
        if name == "__init__":
            return self._construct(function)
        home = "" if name == "__call__" else str(getattr(function, "__module__", ""))
        if name == "forward" and is_module(module := getattr(function, "__self__", None)):
            return self._layer(module, INHERITED * home.startswith("torch."), is_cache=False)
        if name == "register_buffer":
            self.memory.store(function.__self__, self.use.args[0], self.use.get(1, "tensor"))
        if home in ("builtins", "math"):
            return self._builtin(function)
        if home.startswith("torch") or (home.startswith("einops") and name in _EINOPS):
            return self.operation(_EINOPS[name] if home.startswith("einops") else name)
        if not self.use.shapes:
            return None
        use = self.use._replace(name=f"{name} {getattr(node.func, 'id', '')}")
        has_cache = mentions_cache(node) or any(map(CACHE.search, use.keywords))
        return self._results(use, function_axes(use, False, has_cache), is_torch=False)

    def operation(self, name: str) -> Shadow:
        use = self.use._replace(name=name)
        return self._results(use, function_axes(use, True, False)) if use.shapes else None

    def _method(self, name: str, array: Array) -> Shadow:
        if name == "size":
            dim = self.use.get(0, "dim")
            return array.axes if dim is None else array.axes[dim.size]
        if name in ("numel", "nelement", "dim"):
            return number(len(array.axes)) if name == "dim" else product(array.axes)
        self.use = self.use._replace(args=[array, *self.use.args])
        return self.operation(name)

    def _layer(self, module: object, name: str, is_cache: bool) -> Shadow:
        use = self.use._replace(name=name)
        return self._results(use, module_axes(self.memory, module, use, is_cache), module, False)

    def _construct(self, function: Any) -> Shadow:
        """Also `super().__init__(…)`, which is no class but a bound method."""
        is_class = issubclass(type(function), type)
        module = self.value if is_class else function.__self__
        if is_module(module):
            constructor = function.__init__ if is_class else function.__func__
            remember_arguments(self.memory, module, constructor, self.use)
            return None
        if function is slice:
            return slice(*self.use.args)
        if function.__name__ in _TENSOR_CLASSES:
            return self.operation(function.__name__)
        # `Parameter(x)`, `tuple(x.shape)` and `int(n)` are what they wrap.
        return self.use.get(0, "data")

    def _builtin(self, function: object) -> Shadow:
        first, *rest = self.use.args
        if function is getattr:
            is_set = peek(first.value, rest[0]) is not MISSING or len(rest) == 1
            return self.memory.attribute(first.value, rest[0], self.value) if is_set else rest[1]
        if function is len and isinstance(first, Array):
            return first.axes[0]
        if function is len and type(first) is tuple:
            return number(len(first))
        if function in (sum, math.prod) and all(isinstance(part, Term) for part in flatten(first)):
            return total(first) if function is sum else product(first)
        return None

    def _results(
        self, use: Use, results: list[Axes], module: object = None, is_torch: bool = True
    ) -> Shadow:
        waiting = iter(results)
        shadows = []
        for element, facts in zip(self.elements, self.facts, strict=True):
            # An LSTM's state is a pair of like tensors.
            inner = facts or (tensor_facts(element[0]) if _is_lstm_state(module, element) else None)
            shadow = inner and Array(
                tuple(next(waiting, ())), result_precision(use, inner.dtype, module, is_torch)
            )
            # Unwatched code may hand on a tensor that watched code has made.
            if facts and not is_torch and all(a.identity != id(element) for a in use.arrays):
                shadow = self.memory.known(element) or shadow
            shadows.append(shadow)
        if elements_of(self.value) is None:
            return shadows[0]
        # How many pieces there are is a size, and no number that the code fixes.
        return shadows if is_torch and use.name in _CUTS else tuple(shadows)


def _is_lstm_state(module: object, element: object) -> bool:
    return type(element) is tuple and is_module(module) and torch_class(module) == "LSTM"
