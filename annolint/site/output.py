"""Writing a site into a folder without touching a file that annolint did not write."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from annolint.errors import AnnolintError
from annolint.files import write_atomically

MANIFEST = ".annolint-site.json"


def owned_files(folder: Path) -> set[str]:
    """What an earlier build wrote there. Raises for a folder that is somebody else's."""
    if not folder.exists():
        return set()
    if not folder.is_dir():
        raise AnnolintError(f"{folder}: not a folder")
    if not (folder / MANIFEST).is_file():
        if any(entry.name[0] != "." for entry in folder.iterdir()):
            raise AnnolintError(
                f"{folder}: the folder is not empty and annolint did not create it; "
                "choose a new or empty one for --out"
            )
        return set()
    try:
        names = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {name for name in names if _is_inside(folder, name)}
    except (ValueError, KeyError, TypeError):
        raise AnnolintError(
            f"{folder / MANIFEST}: the list of built files is damaged; choose another --out"
        ) from None


def write_site(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replaces the last build. Whatever else the folder has gained, such as `.git`, stays."""
    owned = owned_files(folder)
    for name in files.keys() - owned:
        if os.path.lexists(folder / name) or not _is_inside(folder, name):
            raise AnnolintError(f"{folder / name}: annolint did not write this; move it away")
    folder.mkdir(parents=True, exist_ok=True)
    # Listed before they are written, so that an interrupted build can be repeated.
    _write_manifest(folder, owned | files.keys())
    for name in owned - files.keys():
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):
                (folder / parent).rmdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    _write_manifest(folder, files)


def _is_inside(folder: Path, name: str) -> bool:
    """False for `..`, an absolute path or a way through a symbolic link."""
    root = Path(os.path.realpath(folder))
    return not os.path.isabs(name) and Path(os.path.realpath(root / name)) == root / name


def _write_manifest(folder: Path, names: Iterable[str]) -> None:
    write_atomically(folder / MANIFEST, json.dumps({"version": 1, "files": sorted(names)}).encode())
