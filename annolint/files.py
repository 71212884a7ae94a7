"""Reading source files, and replacing them without ever losing one."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from annolint.errors import AnnolintError, UnreadableSource
from annolint.language import Text
from annolint.source.limits import MAX_FILE_BYTES

_CANNOT_READ = Text("the file cannot be read: {detail}", "无法读取文件：{detail}")


def read_source(path: str | Path) -> bytes:
    """Stops just past the size limit, so that a huge file costs nothing to refuse."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableSource(_CANNOT_READ.format(detail=error.strerror)) from None


def write_atomically(path: str | Path, data: bytes, expected: bytes | None = None) -> None:
    """Keeps mode, owner and symlinks. Refuses if the file no longer holds `expected`.

    It may hold `data` already, from another run that made the same change.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".annolint-{os.urandom(6).hex()}.tmp")
    try:
        old = target.stat() if target.exists() else None
        if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise AnnolintError(f"{path}: the file is read-only, so it was not changed")
        with open(draft, "xb") as file:
            if old:
                _copy_permissions(old, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if expected is not None and target.read_bytes() not in (expected, data):
            raise AnnolintError(f"{path}: the file was edited meanwhile, so it was not changed")
        os.replace(draft, target)
    except OSError as error:
        raise AnnolintError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, old.st_uid, old.st_gid)
    path.chmod(stat.S_IMODE(old.st_mode))


def file_size(path: str | Path) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0  # Reading it will say why.
