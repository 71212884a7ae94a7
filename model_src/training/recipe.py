"""A recipe: the YAML file that says what to train, on what, and how."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from annolint.suggestions import did_you_mean
from model_src.errors import ModelError
from model_src.layers.config import require

BUNDLED = Path(__file__).parent / "recipes"
StageName = Literal["pretrain", "sft"]
# What other trainers call our keys, where the spelling gives no hint.
ELSEWHERE = {
    "lr": "learning_rate",
    "max_length": "sequence_length",
    "seq_len": "sequence_length",
    "block_size": "sequence_length",
    "epochs": "steps",
    "bf16": "precision",
}


def check_key(key: object, known: Collection[str], what: str) -> None:
    if key not in known:
        hint = did_you_mean(ELSEWHERE.get(str(key), str(key)), known)
        raise ModelError(f"unknown {what} `{key}`{hint or '; choose from ' + ', '.join(known)}")


class Section(BaseModel):
    # 【结构层】 配方里的一节。类型从严检查，写成 true 的步数不会被当作 1。
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: object) -> object:
        # 【工程层】 不认识的键一律报错。拼错的学习率若被默默忽略，几个小时的训练用的就是默认值。
        for key in values if isinstance(values, dict) else ():
            check_key(key, cls.model_fields, "key")
        return values


class Architecture(Section):
    # 【结构层】 训练哪个模型。只要是因果语言模型就可以，训练的代码不关心它的内部。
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
    # 【算法层】 词表越大，同一段文本切出的词元越少，嵌入表和输出头却越大。nanowhale 有四分之三的参数都在这两处。
    name: str | None = None
    vocab_size: int = Field(default=8192, ge=260, le=1_000_000)
    # 【结构层】 不给 name 就自己训练分词器，这是词表大小的上限。256 个字节加 4 个特殊词元，最少是 256+4=260。
    marks: Marks = Marks()


class Data(Section):
    # 【结构层】 数据从哪里来：本地的文件、目录、带通配符的路径，或者 Hub 上的数据集。
    path: str = Field(min_length=1)
    name: str | None = None
    split: str = "train"
    column: str | None = None
    sample_by: Literal["line", "paragraph", "document"] | None = None
    # 【结构层】 纯文本文件里，多大的一段算一篇文档。默认一行一篇，这样模型见不到换行符；要学整段的文章就得改。
    max_rows: int | None = Field(default=None, ge=1, le=2**62)


class Stage(Section):
    # 【结构层】 一个训练阶段。预训练和监督微调用同一套设置、同一个循环，区别只在数据怎样变成行。
    data: Data
    steps: int = Field(ge=1, le=10**9)
    # 【算法层】 预训练读过的词元数，是步数、批大小和序列长度的乘积。nanowhale：5000×32×2048=327,680,000。
    sequence_length: int = Field(default=512, ge=2, le=2**20)
    # 【结构层】 一行的词元数，也是模型学得到的最远距离。
    batch_size: int = Field(default=32, ge=1, le=2**20)
    # 【结构层】 一步用多少行，是所有进程的合计。增加进程不改变一步读到的数据。
    micro_batch_size: int = Field(default=8, ge=1)
    # 【结构层】 一次前向传播用多少行，按内存来定。nanowhale：单个进程的梯度累积是 32/8=4 次。
    learning_rate: float = Field(default=6e-4, gt=0, le=10)
    # 【结构层】 学习率的峰值。微调通常比预训练小得多，以免冲掉已经学到的东西。nanowhale：
    # 相差 0.0006/0.00002=30 倍。
    warmup: float = Field(default=0.03, ge=0, le=1)
    final_ratio: float = Field(default=0, ge=0, le=1)
    # 【结构层】 余弦衰减的终点，以峰值的比例表示；取 1 就不衰减。
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.95, ge=0, lt=1)
    # 【算法层】 两个滑动平均各记得多久：梯度约 1/(1-0.9)=10 步，梯度的平方约 1/(1-0.95)=20 步。
    weight_decay: float = Field(default=0.1, ge=0)
    # 【算法层】 每步把权重缩小一点，比例是它与学习率的乘积。nanowhale：峰值时每步缩小 0.1×0.0006=0.00006。
    clip: float = Field(default=1, gt=0)
    routing_bias_speed: float = Field(default=0.001, ge=0)
    # 【结构层】 路由偏置每步移动的距离。取 0 就冻结了它；没有专家的模型用不到这一项。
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
    # 【结构层】 配方：把一次训练的全部设置写在一个文件里，别人拿到它和数据，就能重做一遍。
    format: Literal[1] = 1
    seed: int = Field(default=0, ge=0, lt=2**32)
    # 【结构层】 唯一的随机来源。初始权重、数据的顺序和随机失活都由它派生。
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
    content = path.read_bytes()
    try:
        values = parse_yaml(content)
        for key, value in changes:
            values = _changed(values, key.split("."), value)
        return Recipe.model_validate(values)
    except ValidationError as error:
        reason = "; ".join(map(_explain, error.errors()))
    except ModelError as error:
        reason = str(error)
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), start=1):
        if re.match(r"\s*\w+：", line):
            reason += f" (line {number} has a full-width colon; write `: `)"
            break
    raise ModelError(f"recipe {source}: {reason}")


def parse_yaml(text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
        # 【工程层】 这个加载器继承自 SafeLoader，只构造数字、字符串、列表和字典这类数据，配方不能借它运行代码。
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
    # 【工程层】 返回新的字典，不原地修改。两个阶段可能通过 YAML 的锚点共用同一节，改一个不该连带另一个。


def _explain(error: Any) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "model_type":
        message = "expected `key: value` lines"
    if error["loc"][-1:] == ("warmup",):
        message += ", as a fraction of the steps"
    if error["loc"] and isinstance(error["input"], str | int | float):
        message += f"; got {error['input']!r}"
    return f"{'.'.join(map(str, error['loc']))}: {message}".removeprefix(": ")
