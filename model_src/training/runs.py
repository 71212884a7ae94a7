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
    # 【结构层】 一个目录只属于一次训练。已有的结果可能花了几天才算出来，所以没有覆盖的选项：要么继续，
    # 要么换个目录。
    require(out.is_dir() or not out.exists(), f"--out {out} is not a folder")
    require(
        (out / SETTINGS).is_file() or _holds_only(out, {LOCK, storage.PARTIAL_FILE}),
        f"--out {out} is not empty and holds no run; choose a new folder",
    )
    _is_resumed(out, settings, resume)
    # 【工程层】 先检查，再创建锁文件；被拒绝的目录里不会多出任何东西。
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
                # 【工程层】 重新开始时，数据或分词器可能已经改过，上次切好的词元不能再用。
            storage.replace_file(out / SETTINGS, storage.to_json({"settings": settings}))
            # 【结构层】 这个文件既记录设置，也是“此目录属于一次训练”的标记。
        yield


def _is_resumed(out: Path, settings: dict[str, Any], resume: bool) -> bool:
    if not (out / SETTINGS).is_file():
        return False
    earlier = storage.read_versioned(out / SETTINGS).get("settings")
    if not isinstance(earlier, dict):
        raise ModelError(f"{out / SETTINGS} does not describe a run; choose a new folder")
    before, now = _flatten(earlier), _flatten(settings)
    changed = [key for key in before if before[key] != now.get(key)]
    # 【工程层】 只比较当初记下的那些键，以后的版本增加了新的设置，旧的训练仍然可以继续。
    if resume and not changed:
        # 【算法层】 设置必须与当初相同。比如改了批大小，同一个步数对应的就是另一批行，有的数据会重复，有的被跳过。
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
    # 【结构层】 把嵌套的设置展平成带点号的键，报错时就能指出究竟是哪一项变了。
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
