"""The records in local data files."""

import glob
import gzip
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from datasets import IterableDataset

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training.dialogues import is_turn
from model_src.training.recipe import Data

SUFFIXES = (".txt", ".md", ".json", ".jsonl", ".csv", ".parquet")
NOT_DATA = {"readme.md", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SPACE = re.compile(r"\s*")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def has_card(folder: Path) -> bool:
    """Does a data set card say which files make each split?"""
    card = folder / "README.md"
    return card.is_file() and bool(re.search(rb"(?m)^configs:", card.read_bytes()))


def files_in(folder: Path, split: str) -> list[Path]:
    """The data files below `folder`: all of them, or those of `split` if each names a split."""
    splits = {
        path: {SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLITS}
        for name in sorted(glob.glob("**", root_dir=folder, recursive=True))
        if (path := folder / name).is_file()
        and suffix_of(path) in SUFFIXES
        and path.name.lower() not in NOT_DATA
    }
    require(bool(splits), f"{folder} holds no file that ends in one of {', '.join(SUFFIXES)}")
    named = [path for path in splits if splits[path]]
    plain = [path for path in splits if not splits[path]]
    if named and plain:
        raise ModelError(
            f"{named[0]} is named like a split and {plain[0]} is not; "
            f"choose the files with a pattern, as in '{folder / '*'}{suffix_of(plain[0])}'"
        )
        # 【工程层】 文件名可能只是碰巧带着 train 或 test。这时不去猜：全读，可能拿测试集来训练；
        # 只读带 train 的，其余的文件就被默默丢掉了。
    wanted = SPLITS.get(split, split)
    chosen = [path for path in splits if wanted in (splits[path] or {"train"})]
    require(bool(chosen), f"no file in {folder} is named for the split `{split}`")
    return chosen


def records_in(path: Path, data: Data) -> Iterator[dict[str, Any]]:
    suffix, pattern = suffix_of(path), glob.escape(str(path.absolute()))
    require(suffix in SUFFIXES, f"{path}: a data file ends in one of {', '.join(SUFFIXES)}")
    if path.stat().st_size == 0:
        return
    if suffix in (".json", ".jsonl"):
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for value in _json_values(file, path):
                yield from _as_records(value, data.column)
                # 【工程层】 JSON 不交给 datasets：它要为每一列推断出一种类型，形似日期的正文会变成时间戳，
                # 出错时也说不出是第几行。
    elif suffix == ".csv":
        yield from IterableDataset.from_csv(pattern, na_filter=False)
        # 【工程层】 不关掉 na_filter，正文恰好是 NA、null 或 None 的单元格会被当作空值。
    elif suffix == ".parquet":
        yield from IterableDataset.from_parquet(pattern)
        # 【工程层】 不写成 load_dataset("parquet", …)：即使只读本地文件，它也会联网上报一次下载计数。
    else:
        for record in IterableDataset.from_text(pattern, sample_by=data.sample_by or "line"):
            yield {data.column or "text": record["text"]}


def _json_values(file: TextIO, path: Path) -> Iterator[Any]:
    """One value a line; if the first spans lines, whatever values follow one another."""
    first = True
    for number, line in enumerate(file, start=1):
        if text := line.removeprefix("\ufeff").strip():
            try:
                yield json.loads(text)
            except json.JSONDecodeError as error:
                require(first, f"{path}: line {number} is not JSON: {_reason(error)}")
                yield from _spanning_values("".join(chain("\n" * (number - 1), [line], file)), path)
            first = False


def _spanning_values(text: str, path: Path) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise ModelError(f"{path}: line {error.lineno} is not JSON: {_reason(error)}") from None
        yield value


def _reason(error: json.JSONDecodeError) -> str:
    return f"{error.msg.removesuffix(' at')} at column {error.colno}"


def _as_records(value: Any, column: str | None) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    elif not isinstance(value, list):
        yield {column or "text": value}
    elif value and is_turn(value[0]):
        yield {column or "messages": value}
    else:
        for item in value:
            yield from _as_records(item, column)
