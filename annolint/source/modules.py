"""Which file an import means, judged by the folders alone."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path


def module_paths(importer: str, module: str) -> Iterator[Path]:
    """A relative import's file, or an absolute one's in the importer's folder and each above it."""
    folders = Path(os.path.abspath(importer)).parents
    name = module.lstrip(".")
    if name:
        dots = len(module) - len(name)
        for folder in list(folders)[dots - 1 : dots] if dots else folders:
            yield folder.joinpath(*name.split(".")).with_suffix(".py")
