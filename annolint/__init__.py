"""The linter that keeps comments in PyTorch model code true.

The names in `__all__` are the public API. They load on first use, because this package is also
imported inside the programs that `verify` runs, where libcst may be missing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from annolint.api import AnnolintError, Finding, check_paths, check_source, fix_source

__version__ = "0.1.0"
__all__ = ["AnnolintError", "Finding", "check_paths", "check_source", "fix_source"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("annolint.api"), name)
