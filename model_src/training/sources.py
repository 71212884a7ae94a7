"""Texts and conversations from a file, a folder or the Hugging Face Hub."""

import glob
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import IterableDataset, load_dataset

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training.recipe import Data
from model_src.training.tokenizer import ROLES, Message

READERS = {
    ".txt": IterableDataset.from_text,
    ".md": IterableDataset.from_text,
    ".json": IterableDataset.from_json,
    ".jsonl": IterableDataset.from_json,
    ".csv": IterableDataset.from_csv,
    ".parquet": IterableDataset.from_parquet,
}


def texts(data: Data) -> Iterator[str]:
    # 【结构层】 预训练的数据：一条记录是一篇文档，不需要任何标注，答案就是文本自己的下一个词元。
    for where, value in _column(data, data.column or "text"):
        require(isinstance(value, str), f"{where} is not text")
        # 【工程层】 不替用户转成字符串。选错了列时，那样做会让模型安安静静地去学一串编号。
        if (text := value.removeprefix("\ufeff")).strip():
            yield text
            # 【工程层】 Windows 的编辑器常在文件开头留下字节顺序标记；不去掉，它会成为第一篇文档的一部分。


def conversations(data: Data) -> Iterator[list[Message]]:
    # 【结构层】 监督微调的数据：一条记录是一段对话，其中每条消息注明由谁说出。
    for where, value in _column(data, data.column or "messages"):
        require(
            isinstance(value, list) and all(map(_is_message, value)),
            f"{where} is not a list of messages, each with a `role` ({', '.join(ROLES)}) "
            "and a text `content`",
        )
        yield [Message(message["role"], message["content"]) for message in value]
        # 【结构层】 只取角色和正文。数据里不带任何模板，怎样排成词元由 Codec.render 决定，
        # 同一份数据因此适用于不同的模型。


def holds_conversations(data: Data) -> bool:
    # 【结构层】 评估时两种数据都可能遇到，看第一条记录来区分。
    first = next(_records(data), {})
    return isinstance(first.get(data.column or "messages"), list)


def _is_message(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("role") in ROLES
        and isinstance(value.get("content"), str)
    )


def _column(data: Data, name: str) -> Iterator[tuple[str, Any]]:
    for number, record in enumerate(_records(data), start=1):
        where = f"{data.path}: `{name}` of record {number}"
        require(name in record, f"{where} is missing; its columns are {', '.join(record)}")
        if record[name] is not None:
            # 【工程层】 表格里的空单元格、JSON 里的 null 读出来都是 None，跳过即可。
            yield where, record[name]


def _records(data: Data) -> Iterator[dict[str, Any]]:
    try:
        yield from islice(_open(data), data.max_rows)
        # 【工程层】 流式读取，读够 max_rows 条就停，不必先把整个数据集下载下来。
    except ModelError:
        raise
    except UnicodeDecodeError:
        raise ModelError(f"{data.path} is not UTF-8 text; save it as UTF-8") from None
    # Each file format and the Hub client raise errors of their own.
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise ModelError(f"cannot read the data set {data.path}: {reason}") from error


def _open(data: Data) -> Any:
    path = Path(data.path).expanduser()
    options = {"sample_by": data.sample_by} if data.sample_by else {}
    reader = READERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if path.is_file():
        if reader is None:
            raise ModelError(f"{data.path}: a data file ends in one of {', '.join(READERS)}")
        require(path.stat().st_size > 0, f"the data set {data.path} is empty")
        return reader(glob.escape(str(path.absolute())), **options)
        # 【工程层】 不写成 load_dataset("json", …)：即使只读本地文件，它也会联网上报一次下载计数。
    if path.is_dir():
        # 【结构层】 目录与 Hub 上的数据集是同一种布局，由文件名或数据集的说明文件决定哪些文件属于训练集。
        return load_dataset(
            str(path.absolute()), data.name, split=data.split, streaming=True, **options
        )
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", data.path) and not (reader or path.parent.exists())
    # 【工程层】 Hub 上的名字形似相对路径。带着数据文件的后缀，或者上级目录就在本地，多半只是写错了，不去联网。
    require(bool(on_hub), f"there is no file or folder {data.path}, and it is no Hub name")
    return load_dataset(data.path, data.name, split=data.split, streaming=True, **options)
