"""Makes a process compile the watched files with probes, however it comes to load them."""

from __future__ import annotations
import __future__

import ast
import atexit
import builtins
import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, FrameType
from typing import Any

from annolint.runtime.instrument import Instrumenter
from annolint.runtime.journal import Journal
from annolint.runtime.plan import Plan, Point
from annolint.runtime.script import take_over_script
from annolint.runtime.tracer import Tracer

LOADED = "loaded"
"""Journal topic: each watched file that was loaded, and whether it still had the planned text."""


def start(plan_path: str) -> Injection:
    """Journals are written beside the plan."""
    with open(plan_path, "rb") as file:
        plan = pickle.load(file)
    injection = Injection(plan, Journal(os.path.dirname(plan_path)))
    injection.install()
    return injection


def _identity(path: Any) -> tuple[int, int] | None:
    """The same through any link or spelling of the path."""
    try:
        status = os.stat(path)
    except (OSError, TypeError, ValueError):
        return None
    return status.st_dev, status.st_ino


class Injection:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal = plan, journal
        self.tracer = Tracer(plan.recorders, journal)
        self.watched = {key: path for path in plan.sources if (key := _identity(path))}
        self.names = {os.path.basename(path) for path in plan.sources}
        self.probes: dict[str, dict[Point, list[int]]] = {}
        self.patches = contextlib.ExitStack()
        self.awaited = {
            "torch.compiler": self._meet_torch,
            "torch._dynamo.config": self.tracer.compiler_imported,
            "_pytest.assertion.rewrite": self._meet_pytest,
        }

    def install(self) -> None:
        for recorder in self.plan.recorders:
            recorder.journal = self.journal
        setattr(builtins, self.tracer.name, self.tracer)
        self._patch_compile()
        self._patch_loader()
        if self.watched_path(sys.argv[0] if sys.argv else None):
            take_over_script()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        atexit.register(self.finish)
        self._notice_imports()

    def finish(self) -> None:
        atexit.unregister(self.finish)
        self.awaited.clear()
        self.patches.close()
        for recorder in self.plan.recorders:
            recorder.finish()

    def watched_path(self, filename: Any) -> str | None:
        key = _identity(filename)
        if key is None:
            return None
        if key not in self.watched and os.path.basename(os.fsdecode(filename)) in self.names:
            # An editor saves a file by replacing it.
            real = os.path.realpath(os.fsdecode(filename))
            return real if real in self.plan.sources else None
        return self.watched.get(key)

    def _forked(self) -> None:
        self.journal.begin()
        for recorder in self.plan.recorders:
            recorder.forked()

    def _patch(self, owner: object, name: str, replacement: object) -> None:
        self.patches.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, replacement)

    def _patch_compile(self) -> None:
        """Imports, `runpy`, pytest, coverage.py and profilers all end up in `compile`."""
        original = builtins.compile

        @functools.wraps(original)
        def compile_watched(
            source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False,
            *rest: Any, **options: Any,
        ) -> Any:  # fmt: skip
            caller = sys._getframe(1)
            if not dont_inherit:
                flags |= caller.f_code.co_flags & __future__.annotations.compiler_flag
            is_code = mode == "exec" and not flags & ast.PyCF_ONLY_AST
            path = self.watched_path(filename) if is_code else None
            if path and not _writes_bytecode(caller) and self._is_planned(source, path):
                # Compiling it as written gives Python's own errors and warnings.
                original(source, filename, mode, flags, True, *rest, **options)
                with _no_warnings():
                    tree = original(source, filename, mode, flags | ast.PyCF_ONLY_AST, True)
                    source = self._instrument(tree, path)
                    return original(source, filename, mode, flags, True, *rest, **options)
            return original(source, filename, mode, flags, True, *rest, **options)

        self._patch(builtins, "compile", compile_watched)

    def _patch_loader(self) -> None:
        original = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            self._notice_imports()
            path = loader.get_filename(name)
            if self.watched_path(path):
                # Cached bytecode is neither read nor written.
                return loader.source_to_code(loader.get_data(path), path)
            return original(loader, name)

        self._patch(SourceFileLoader, "get_code", get_code)

    def _is_planned(self, source: Any, path: str) -> bool:
        planned = self.plan.sources[path]
        with open(path, "rb") as file:
            is_unchanged = file.read() == planned
        if is_unchanged and isinstance(source, str | bytes):
            # A snippet, such as a doctest, may borrow the file's name.
            text = source if isinstance(source, str) else decode_source(source)
            if text.lstrip("\ufeff").split() != decode_source(planned).split():
                return False
        self.journal.write(LOADED, (path, is_unchanged), True)
        return is_unchanged

    def _instrument(self, tree: ast.Module, path: str) -> ast.Module:
        if path not in self.probes:
            probes = self.probes[path] = {}
            for recorder in self.plan.recorders:
                for point, probe in recorder.probes(path):
                    probes.setdefault(point, []).append(self.tracer.add_probe(probe))
        return Instrumenter(self.tracer, self.probes[path]).module(tree)

    def _notice_imports(self) -> None:
        """Runs at each import, since importing torch or pytest ourselves would change the run."""
        for name in [name for name in self.awaited if name in sys.modules]:
            is_loading = getattr(sys.modules[name].__spec__, "_initializing", False)
            if not is_loading and (meet := self.awaited.pop(name, None)):
                meet()

    def _meet_torch(self) -> None:
        torch = sys.modules["torch"]
        self.tracer.torch_imported(torch)
        for recorder in self.plan.recorders:
            recorder.torch_imported(torch)

    def _meet_pytest(self) -> None:
        """pytest keeps a bytecode cache of its own for test modules."""
        rewrite = sys.modules["_pytest.assertion.rewrite"]
        read, write = rewrite._read_pyc, rewrite._write_pyc

        def read_unwatched(source: Any, *rest: Any) -> Any:
            return None if self.watched_path(source) else read(source, *rest)

        def write_unwatched(state: Any, code: CodeType, *rest: Any) -> Any:
            return not self.watched_path(code.co_filename) and write(state, code, *rest)

        self._patch(rewrite, "_read_pyc", read_unwatched)
        self._patch(rewrite, "_write_pyc", write_unwatched)


def _writes_bytecode(frame: FrameType | None) -> bool:
    for _ in range(3):
        if frame is None:
            break
        if frame.f_globals.get("__name__") == "py_compile":
            return True
        frame = frame.f_back
    return False


@contextlib.contextmanager
def _no_warnings() -> Iterator[None]:
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
