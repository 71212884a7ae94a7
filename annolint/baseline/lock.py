"""One writer of a baseline at a time. The system frees the lock of a run that was killed."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from annolint.errors import AnnolintError

_WAIT_SECONDS = 60


@contextlib.contextmanager
def locked(baseline: Path) -> Iterator[None]:
    lock = baseline.with_name(f"{baseline.name}.lock")
    deadline = time.monotonic() + _WAIT_SECONDS
    with contextlib.ExitStack() as held:
        while True:
            try:
                held.enter_context(_hold(lock))
                break
            except (BlockingIOError, FileExistsError):
                if time.monotonic() > deadline:
                    raise AnnolintError(f"{baseline}: another run is still writing it") from None
                time.sleep(0.02)
            except OSError as error:
                raise AnnolintError(f"{baseline}: cannot write: {error.strerror}") from None
        yield


@contextlib.contextmanager
def _hold(lock: Path) -> Iterator[None]:
    if sys.platform == "win32":
        with open(os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY), "rb"):
            yield
    else:
        import fcntl

        with open(os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(file.fileno()).st_nlink:
                raise BlockingIOError  # Its last holder deleted it after we had opened it.
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)
