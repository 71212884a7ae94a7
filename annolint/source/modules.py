"""Which file an import means, and which class is a config, judged by names alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

LIBRARIES = ("torch", "math", "einops", "numpy", "typing", "dataclasses", "__future__")
CONFIG_SUFFIX = "(?:Config|Configuration|Cfg|Args|Arguments|Params|Settings|Options)"
CONFIG_NAME = re.compile(f"{CONFIG_SUFFIX}$")


def module_paths(importer: str, module: str) -> Iterator[Path]:
    """A relative import's file, or an absolute one's in the importer's folder and each above it."""
    folders = Path(os.path.abspath(importer)).parents
    name = module.lstrip(".")
    if name:
        dots = len(module) - len(name)
        for folder in list(folders)[dots - 1 : dots] if dots else folders:
            stem = folder.joinpath(*name.split("."))
            yield from (stem.with_suffix(".py"), stem / "__init__.py")
