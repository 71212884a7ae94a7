"""The folder of one run: who may write there, and what is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training import storage
from model_src.training.checkpoints import MODEL_FILES, OPTIMIZER, list_checkpoints

SETTINGS, LOCK, TOKENS = "run.json", ".run.lock", "tokens"


@contextmanager
def claim(out: Path, settings: dict[str, Any], resume: bool) -> Iterator[None]:
    """Hold `out` for a run with these settings, or refuse and leave it as it is."""
    require(out.is_dir() or not out.exists(), f"--out {out} is not a folder")
    require(
        (out / SETTINGS).is_file() or _holds_only(out, {LOCK, storage.PARTIAL_FILE}),
        f"--out {out} is not empty and holds no run; choose a new folder",
    )
    _is_resumed(out, settings, resume)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(timeout=0)
        # 【工程层】 两次训练写同一个目录，会互相删除对方的检查点。这把锁由操作系统持有，进程被杀死就自动释放。
    except Timeout:
        raise ModelError(f"another process is training in {out}") from None
    with lock:
        # Asked again under the lock: another run may have finished in between.
        if not _is_resumed(out, settings, resume):
            if (out / TOKENS).exists():
                storage.discard(out / TOKENS)
            storage.replace_file(out / SETTINGS, storage.to_json({"settings": settings}))
        yield


def _is_resumed(out: Path, settings: dict[str, Any], resume: bool) -> bool:
    if not (out / SETTINGS).is_file():
        return False
    earlier = storage.read_versioned(out / SETTINGS).get("settings")
    if not isinstance(earlier, dict):
        raise ModelError(f"{out / SETTINGS} does not describe a run; choose a new folder")
    before, now = _flatten(earlier), _flatten(settings)
    changed = [key for key in before if before[key] != now.get(key)]
    if resume and not changed:
        return True
    scratch = {SETTINGS, LOCK, TOKENS, storage.PARTIAL_FILE, storage.PARTIAL_FOLDER}
    if _holds_only(out, scratch):
        return False
        # 【工程层】 还没存下任何结果就失败的训练，没有什么可丢的，改好配方直接重来即可。
    require(resume, f"{out} holds an earlier run; add --resume to go on, or choose a new folder")
    key = changed[0]
    raise ModelError(f"cannot resume {out}: {key} was {before[key]!r} and is now {now.get(key)!r}")
    # 【算法层】 连总步数也不能改：余弦衰减由它决定，改了就不再是同一条学习率曲线。


def _flatten(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        # A model's own settings compare as a whole, so that an added one counts as a change.
        if isinstance(value, dict) and key != "config":
            flat |= {f"{key}.{inner}": item for inner, item in _flatten(value).items()}
        else:
            flat[key] = value
    return flat


def prune(out: Path, keep: int) -> None:
    # 【工程层】 新的检查点完整落盘之后才删旧的，任何时刻都至少有一个可用。有人往里放过别的文件，就不去动它。
    for folder in list_checkpoints(out)[:-keep]:
        if _holds_only(folder, {*MODEL_FILES, OPTIMIZER, storage.MANIFEST}):
            storage.discard(folder)


def _holds_only(folder: Path, names: set[str]) -> bool:
    return not folder.exists() or all(path.name in names for path in folder.iterdir())
