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
    # 【工程层】 临时目录与目标同在一个目录下：改名只有在同一个文件系统里才是原子的。
    # 上次被打断留下的残余在这里清掉。
    partial.mkdir()
    yield partial
    # 【工程层】 调用方写到一半出了错，异常会从这里抛出，下面的改名就不会发生。
    digests = {file.name: _digest(file) for file in sorted(partial.iterdir())}
    # 【工程层】 safetensors 能发现文件被截短，却发现不了数据里翻转的一位，所以另记每个文件的校验和。
    (partial / MANIFEST).write_bytes(to_json({"sha256": digests}))
    for file in partial.iterdir():
        _flush(file)
        # 【工程层】 写入返回时，数据可能还在操作系统的缓存里。先落盘再改名，断电也不会只剩下名字。
    partial.rename(folder)


def check_seal(folder: Path, names: Iterable[str]) -> None:
    """Refuse unless each of the files `names` is as `sealed` left it."""
    # 【结构层】 读取之前的检查。原子写入防得住中断，防不住后来的事：没复制完、误删、磁盘出错。
    digests = read_versioned(folder / MANIFEST).get("sha256")
    # 【工程层】 校验和只用来发现意外的损坏，不能证明来源：改得了文件的人也改得了清单。
    for name in names:
        file = folder / name
        require(file.is_file(), f"{folder} is damaged: {name} is missing")
        require(
            isinstance(digests, dict) and digests.get(name) == _digest(file),
            f"{folder} is damaged: {name} does not match its checksum",
        )


def fingerprint(folder: Path) -> str:
    return _digest(folder / MANIFEST)
    # 【算法层】 清单里有每个文件的校验和，所以清单自己的校验和就代表了整个目录。


def discard(folder: Path) -> None:
    folder.rename(_clear_partial(folder.parent))
    # 【工程层】 删除同样先改名。直接删到一半被打断，剩下的目录看上去仍像一个检查点。
    _clear_partial(folder.parent)


def replace_file(path: Path, content: bytes) -> None:
    # 【结构层】 单个文件的原子写入。正在查看损失曲线的人，读到的要么是旧图，要么是新图。
    partial = path.with_name(PARTIAL_FILE)
    partial.write_bytes(content)
    _flush(partial)
    partial.replace(path)
    # 【工程层】 用 replace 而不用 rename：目标已经存在时，后者在 Windows 上会报错。


def to_json(values: dict[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **values}, ensure_ascii=True).encode() + b"\n"
    # 【工程层】 每个文件都写明格式的版本。以后格式变了，旧程序会明确地拒绝，而不是读出错误的内容。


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
            # 【工程层】 每次只读 1 MiB，校验再大的文件也不多占内存。
            digest.update(block)
    return digest.hexdigest()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        # 【工程层】 虽然不写入，也要以可写的方式打开，Windows 不允许同步只读的文件。
        os.fsync(file.fileno())
