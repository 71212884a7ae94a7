"""A recipe: the YAML file that says what to train, on what, and how."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from annolint.suggestions import did_you_mean
from model_src.errors import ModelError
from model_src.layers.config import require

BUNDLED = Path(__file__).parent / "recipes"
StageName = Literal["pretrain", "sft"]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: object) -> object:
        # 【工程层】 不认识的键一律报错。拼错的学习率若被默默忽略，几个小时的训练用的就是默认值。
        for key in values if isinstance(values, dict) else ():
            hint = did_you_mean(str(key), cls.model_fields)
            require(key in cls.model_fields, f"unknown key `{key}`{hint}")
        return values


class Architecture(Section):
    name: str
    preset: str = "tiny"
    config: dict[str, Any] = {}
    # 【结构层】 在预设之上改动的模型设置。词表大小不必写，默认跟随分词器。


class Marks(Section):
    # 【结构层】 对话模板用到的特殊词元：三个标明谁在说话，一个表示结束。分词器里没有的会被添加进去。
    end: str = Field(default="<|end|>", min_length=2)
    system: str = Field(default="<|system|>", min_length=2)
    user: str = Field(default="<|user|>", min_length=2)
    assistant: str = Field(default="<|assistant|>", min_length=2)

    @model_validator(mode="after")
    def _distinct(self) -> "Marks":
        require(len(set(self.model_dump().values())) == 4, "the four marks must differ")
        return self


class Vocabulary(Section):
    name: str | None = None
    vocab_size: int = Field(default=8192, ge=260, le=1_000_000)
    # 【结构层】 不给 name 就自己训练分词器，这是词表大小的上限。256 个字节加 4 个特殊词元，最少是 256+4=260。
    marks: Marks = Marks()


class Data(Section):
    path: str = Field(min_length=1)
    name: str | None = None
    split: str = "train"
    column: str | None = None
    sample_by: Literal["line", "paragraph", "document"] | None = None
    max_rows: int | None = Field(default=None, ge=1, le=2**62)


class Stage(Section):
    # 【结构层】 一个训练阶段。预训练和监督微调用同一套设置、同一个循环，区别只在数据怎样变成行。
    data: Data
    steps: int = Field(ge=1, le=10**9)
    sequence_length: int = Field(default=512, ge=2, le=2**20)
    batch_size: int = Field(default=32, ge=1, le=2**20)
    # 【结构层】 一步用多少行，是所有进程的合计。增加进程只会更快，不会改变训练的内容。
    micro_batch_size: int = Field(default=8, ge=1)
    # 【结构层】 一次前向传播用多少行，按内存来定。nanowhale：单个进程的梯度累积是 32/8=4 次。
    learning_rate: float = Field(default=6e-4, gt=0, le=10)
    warmup: float = Field(default=0.03, ge=0, le=1)
    final_ratio: float = Field(default=0, ge=0, le=1)
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.95, ge=0, lt=1)
    weight_decay: float = Field(default=0.1, ge=0)
    clip: float = Field(default=1, gt=0)
    routing_bias_speed: float = Field(default=0.001, ge=0)
    precision: Literal["fp32", "bf16"] = "fp32"
    gradient_checkpointing: bool = False
    held_out_rows: int = Field(default=256, ge=1)
    # 【结构层】 数据末尾的这些行不参与训练，用作验证集；最多占十分之一，至少一行。
    eval_every: int = Field(default=100, ge=1)
    save_every: int = Field(default=500, ge=1)
    keep_checkpoints: int = Field(default=2, ge=1)


# What a resumed run may change: none of these alters the data or the objective.
ADJUSTABLE = {
    "micro_batch_size",
    "gradient_checkpointing",
    "eval_every",
    "save_every",
    "keep_checkpoints",
}


class Recipe(Section):
    format: Literal[1] = 1
    seed: int = Field(default=0, ge=0, lt=2**32)
    model: Architecture | None = None
    tokenizer: Vocabulary = Vocabulary()
    pretrain: Stage | None = None
    sft: Stage | None = None

    def stage(self, name: StageName) -> Stage:
        stage = self.pretrain if name == "pretrain" else self.sft
        if stage is None:
            raise ModelError(f"the recipe has no `{name}` section")
        return stage


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                require(key.value not in seen, f"line {key.start_mark.line + 1} repeats a key")
                # 【工程层】 同一个键写了两遍，PyYAML 会默默采用后一个，改了前一个的人不会察觉。
                seen.add(key.value)
        return node


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)
# 【工程层】 PyYAML 遵循 YAML 1.1，把没有小数点的 6e-4 读成字符串，而学习率偏偏常这样写。


def load_recipe(source: str, changes: Iterable[tuple[str, object]] = ()) -> Recipe:
    """Read a file, or a bundled recipe by name, and set each dotted key of `changes`."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    path = bundled.get(source, Path(source))
    require(path.is_file(), f"no recipe file {source}; the bundled ones are {', '.join(bundled)}")
    try:
        values = parse_yaml(path.read_bytes())
        for key, value in changes:
            values = _changed(values, key.split("."), value)
        return Recipe.model_validate(values)
    except ValidationError as error:
        raise ModelError(f"recipe {source}: {'; '.join(map(_explain, error.errors()))}") from None
    except (OSError, ModelError) as error:
        raise ModelError(f"recipe {source}: {error}") from None


def parse_yaml(text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.reader.ReaderError as error:
        raise ModelError(f"not UTF-8 text: {error.reason}") from None
    # ValueError: a scalar that only looks like a date or a number.
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ModelError(f"not valid YAML: {' '.join(str(error).split())}") from None


def _changed(values: object, keys: list[str], value: object) -> object:
    if not keys:
        return value
    if not isinstance(values, dict | None):
        raise ModelError(f"cannot set `{keys[0]}` inside a plain value")
    section = values or {}
    return section | {keys[0]: _changed(section.get(keys[0]), keys[1:], value)}


def _explain(error: Any) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "model_type":
        message = "expected `key: value` lines"
    return f"{'.'.join(map(str, error['loc']))}: {message}".removeprefix(": ")
