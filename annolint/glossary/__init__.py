"""The terms that comments should use. `lookup` finds them in text; `layers` reads their files."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from annolint.errors import AnnolintError

if TYPE_CHECKING:
    from annolint.glossary.lookup import Glossary
    from annolint.glossary.term import Term, TermMention, WrongTerm

__all__ = ["Glossary", "Term", "TermMention", "WrongTerm", "glossary_files", "load_glossary"]

_TOPICS = ("transformer", "deepseek", "training", "inference")


def glossary_files(extra_files: tuple[Path, ...] = ()) -> tuple[Path, ...]:
    """Every file that `load_glossary` reads, in order."""
    package = Path(__file__).parent
    in_wheel = package / "bundled"
    folder = in_wheel if in_wheel.is_dir() else package.parents[1] / "glossary"
    return (*(folder / f"{topic}.toml" for topic in _TOPICS), *extra_files)


def load_glossary(extra_files: tuple[Path, ...] = ()) -> Glossary:
    """The bundled terms as a project's files change them; parsed again only after an edit."""
    from annolint.glossary.layers import build_glossary

    files = glossary_files(extra_files)
    try:
        contents = tuple(path.read_bytes() for path in files)
    except OSError as error:
        message = f"{error.filename}: cannot read this glossary: {error.strerror}"
        raise AnnolintError(message) from None
    return build_glossary(files, contents)


def __getattr__(name: str) -> object:
    # A run that the cache answers needs `glossary_files` alone.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("annolint.glossary.lookup"), name)
