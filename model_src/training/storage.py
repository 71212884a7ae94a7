"""Files and folders that appear whole or not at all, and that show damage."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from model_src.checkpoint import read_json
from model_src.errors import ModelError
from model_src.layers.config import require

FORMAT = 1
MANIFEST = "manifest.json"
PARTIAL_FOLDER, PARTIAL_FILE = ".partial", ".partial.tmp"


@contextmanager
def sealed(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `folder` once it is complete and on disk."""
    # 【结构层】 原子地写入一个目录：先写到临时的名字下，全部写完再改名。改名要么发生，要么没发生，
    # 进程不论在哪一刻被杀死，都不会留下半个检查点。
    partial = _clear_partial(folder.parent)
    partial.mkdir()
    yield partial
    digests = {file.name: _digest(file) for file in sorted(partial.iterdir())}
    # 【工程层】 safetensors 能发现文件被截短，却发现不了数据里翻转的一位，所以另记每个文件的校验和。
    (partial / MANIFEST).write_bytes(to_json({"sha256": digests}))
    for file in partial.iterdir():
        _flush(file)
        # 【工程层】 写入返回时，数据可能还在操作系统的缓存里。先落盘再改名，断电也不会只剩下名字。
    partial.rename(folder)


def check_seal(folder: Path, names: Iterable[str]) -> None:
    """Refuse unless each of the files `names` is as `sealed` left it."""
    digests = read_versioned(folder / MANIFEST).get("sha256")
    for name in names:
        file = folder / name
        require(file.is_file(), f"{folder} is damaged: {name} is missing")
        require(
            isinstance(digests, dict) and digests.get(name) == _digest(file),
            f"{folder} is damaged: {name} does not match its checksum",
        )


def discard(folder: Path) -> None:
    folder.rename(_clear_partial(folder.parent))
    # 【工程层】 删除同样先改名。直接删到一半被打断，剩下的目录看上去仍像一个检查点。
    _clear_partial(folder.parent)


def replace_file(path: Path, content: bytes) -> None:
    partial = path.with_name(PARTIAL_FILE)
    partial.write_bytes(content)
    _flush(partial)
    partial.replace(path)


def to_json(values: dict[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **values}, ensure_ascii=True).encode() + b"\n"


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except ModelError as error:
        raise ModelError(f"{path.parent} is damaged: {error}") from error
    found = content.pop("format", None)
    require(
        found == FORMAT,
        f"{path} has format {found!r} and this release reads {FORMAT}: "
        "it is damaged, or needs a newer annolint",
    )
    return content


def _clear_partial(parent: Path) -> Path:
    partial = parent / PARTIAL_FOLDER
    if partial.exists():
        shutil.rmtree(partial)
    return partial


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
