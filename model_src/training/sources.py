"""Texts and conversations from a file, a folder or the Hugging Face Hub."""

import glob
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import load_dataset

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training import dialogues, files
from model_src.training.recipe import Data
from model_src.training.tokenizer import Message

_SURROGATE = re.compile("[\ud800-\udfff]")
Records = Iterator[tuple[str, dict[str, Any]]]


def texts(data: Data) -> Iterator[str]:
    # 【结构层】 预训练的数据：一条记录是一篇文档，不需要任何标注，答案就是文本自己的下一个词元。
    name = data.column or "text"
    for where, record in _records(data):
        require(
            name in record,
            f"`{name}` of {where} is missing; its columns are {', '.join(record)}. "
            "Set `column` to the one that holds the text",
        )
        value = "" if record[name] is None else record[name]
        # 【工程层】 JSON 和 Parquet 里的 null 读出来是 None，与空行一样跳过。
        require(isinstance(value, str), f"`{name}` of {where} is not text")
        # 【工程层】 不替用户转成字符串。选错了列时，那样做不会报错，模型学的却可能是一串编号。
        _check_whole(value, where)
        if (text := value.removeprefix("\ufeff")).strip():
            yield text
            # 【工程层】 Windows 的编辑器常在文件开头留下字节顺序标记；不去掉，它会成为第一篇文档的一部分。


def conversations(data: Data) -> Iterator[list[Message]]:
    # 【结构层】 监督微调的数据：一条记录是一段对话，其中每条消息注明由谁说出。
    for where, record in _records(data):
        if messages := dialogues.messages_of(record, data.column, where):
            for message in messages:
                _check_whole(message.content, where)
            yield messages


def holds_conversations(data: Data) -> bool:
    # 【结构层】 评估时两种数据都可能遇到，看第一条记录来区分。
    return any(dialogues.is_conversation(one, data.column) for _, one in islice(_records(data), 1))


def _check_whole(text: str, where: str) -> None:
    require(not _SURROGATE.search(text), f"{where} holds half a character, such as a cut emoji")


def _records(data: Data) -> Records:
    return islice(_all_records(data), data.max_rows)
    # 【工程层】 流式读取，读够 max_rows 条就停，不必先把整个数据集下载下来。


def _all_records(data: Data) -> Records:
    name = data.path
    try:
        for name, records in _open(data):
            for number, record in enumerate(records, start=1):
                yield f"record {number} in {name}", record
    except ModelError:
        raise
    except UnicodeDecodeError:
        raise ModelError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    # Each file format and the Hub client raise errors of their own.
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise ModelError(f"cannot read the data set {name}: {reason}") from error


def _open(data: Data) -> list[tuple[str, Iterable[dict[str, Any]]]]:
    """Each part of the data, with its name."""
    path = Path(data.path).expanduser()
    if path.is_dir() and not (data.name or files.has_card(path)):
        found = files.files_in(path, data.split)
    elif path.is_file():
        found = [path]
    else:
        matches = [] if path.is_dir() else sorted(glob.glob(str(path), recursive=True))
        found = [Path(match) for match in matches if Path(match).is_file()]
    if found:
        return [(str(file), files.records_in(file, data)) for file in found]
    local = files.suffix_of(path) in files.SUFFIXES or path.parent.exists()
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", data.path) and not local
    # 【工程层】 Hub 上的名字形似相对路径。带着数据文件的后缀，或者上级目录就在本地，多半只是写错了，不去联网。
    require(
        path.is_dir() or bool(on_hub),
        f"there is no file or folder {data.path}, and it is no Hub name; give yours with --data",
    )
    source = str(path.absolute()) if path.is_dir() else data.path
    # 【结构层】 带说明文件的目录与 Hub 上的数据集是同一种布局，由说明文件决定哪些文件属于训练集。
    options = {"sample_by": data.sample_by} if data.sample_by else {}
    records = load_dataset(source, data.name, split=data.split, streaming=True, **options)
    return [(data.path, records)]
