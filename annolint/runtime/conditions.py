"""The conditions that a call runs under: the model's dtype and device, autocast, gradients."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any

from annolint.runtime.calls import Call
from annolint.runtime.objects import dtype_name, is_a
from annolint.runtime.scope import Scope
from annolint.runtime.tape import Read, Yields


def _running_model(call: Call) -> tuple[str, str] | None:
    if call.model is None:
        outer = call.parent and _running_model(call.parent)
        call.model = outer or _first_parameter(call, call.function.receiver or "self")
    return call.model


def _model(call: Call, _: None) -> tuple[str, str] | None:
    # Outside any module, as in `generate(model, …)`, a variable of that name stands in.
    return _running_model(call) or _first_parameter(call, "model")


_MODEL = Read(_model, Yields.FACT, "{v}.model or {f}({v}, None)")


def model_of(scope: Scope) -> tuple[str, str] | None:
    """The dtype and device of the outermost running module's first floating-point parameter."""
    model: tuple[str, str] | None = scope.tape.read(_MODEL, scope.tape.call).value
    return model


def _first_parameter(call: Call, variable: str) -> tuple[str, str] | None:
    index = call.variables.get(variable)
    module: Any = None if index is None else call.cell(index)
    if not is_a(module, "torch.nn", "Module"):
        return None
    with sys.modules["torch"]._C.DisableTorchFunction():
        return _search_parameters(module, set())


def _search_parameters(module: object, seen: set[int]) -> tuple[str, str] | None:
    seen.add(id(module))
    tables = object.__getattribute__(module, "__dict__")
    for parameter in tables.get("_parameters", {}).values():
        if parameter is not None and (names := _named(parameter.dtype, parameter.device)):
            return names
    for child in tables.get("_modules", {}).values():
        is_new = child is not None and id(child) not in seen
        if is_new and (names := _search_parameters(child, seen)):
            return names
    return None


@lru_cache(maxsize=256)
def _named(dtype: Any, device: Any) -> tuple[str, str] | None:
    # Quantised weights say nothing of the dtype that the model computes in.
    is_telling = dtype.is_floating_point and dtype.itemsize > 1
    return (dtype_name(dtype), device.type) if is_telling else None


def autocast_dtypes() -> tuple[str, ...]:
    torch = sys.modules.get("torch")
    devices = ("cpu", "cuda", "mps", "xpu") if torch else ()
    enabled = (device for device in devices if torch and torch.is_autocast_enabled(device))
    return tuple(dtype_name(torch.get_autocast_dtype(device)) for device in enabled if torch)


def has_gradients() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.is_grad_enabled())


def is_in_backward() -> bool:
    """Checkpointing reruns layers there, under callers other than their own."""
    torch = sys.modules.get("torch")
    return bool(torch and torch._C._current_graph_task_id() != -1)


def is_using_cuda() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized())
