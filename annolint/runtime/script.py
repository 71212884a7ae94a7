"""`python model.py` is compiled in C, out of reach of any hook, so we run that script ourselves.

Python first asks `sys.path_hooks` whether the script is an archive. If one says yes, it puts the
script on `sys.path` and calls `runpy._run_module_as_main`, for which we stand in once.
"""

from __future__ import annotations

import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from typing import Any


def take_over_script() -> None:
    internals: Any = runpy
    run_module = internals._run_module_as_main
    script = ""

    def claim(entry: str) -> Any:
        nonlocal script
        if not (os.path.isfile(entry) and os.path.samefile(entry, sys.argv[0])):
            raise ImportError
        script = entry
        sys.path_hooks.remove(claim)
        internals._run_module_as_main = run_script
        return claim

    def run_script(*_: object) -> None:
        internals._run_module_as_main = run_module
        del sys.path_importer_cache[script], sys.path[0]
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
        loader = SourceFileLoader("__main__", script)
        namespace = vars(sys.modules["__main__"])
        namespace.update(__file__=script, __cached__=None, __loader__=loader)
        try:
            exec(compile(loader.get_data(script), script, "exec", dont_inherit=True), namespace)
        except BaseException as error:
            # Leave this frame out of the traceback.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    sys.path_hooks.insert(0, claim)
