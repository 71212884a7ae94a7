"""What comes before the first step: the tokens on disk, and the model to start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from model_src.commands.forward import META_ONLY
from model_src.errors import ModelError
from model_src.layers.causal_lm import CausalLM
from model_src.layers.config import ModelConfig, require
from model_src.registry import find_model
from model_src.training import corpus, sources
from model_src.training.checkpoints import Progress, Snapshot, find_checkpoint, load_checkpoint
from model_src.training.recipe import ADJUSTABLE, Architecture, Recipe, Stage, StageName
from model_src.training.runs import TOKENS
from model_src.training.storage import sealed
from model_src.training.tokenizer import Codec, load_tokenizer, make_codec


@dataclass(frozen=True)
class Job:
    # 【结构层】 一次训练的全部输入。给了 start，模型和分词器就取自那个检查点；否则按配方从头建立。
    recipe: Recipe
    name: StageName
    out: Path
    start: Path | None = None
    resume: bool = False
    cpu: bool = False

    @property
    def stage(self) -> Stage:
        return self.recipe.stage(self.name)

    @property
    def architecture(self) -> Architecture:
        if self.recipe.model is None:
            raise ModelError("the recipe has no `model` section")
        return self.recipe.model

    def settings(self) -> dict[str, Any]:
        """What must stay the same when the run resumes."""
        origin = {"seed"} if self.start else {"seed", "model", "tokenizer"}
        return {
            "stage": self.name,
            "from": self.start and self.start.as_posix(),
            **self.recipe.model_dump(include=origin),
            self.name: self.stage.model_dump(exclude=ADJUSTABLE),
        }


def write_tokens(job: Job) -> None:
    # 【结构层】 分词的结果存在这次训练自己的目录里。中断后继续时读的是它，原始数据变了或者网络断了都不受影响。
    data, length = job.stage.data, job.stage.sequence_length
    if job.start:
        codec = load_checkpoint(find_checkpoint(job.start)).codec
        # 【算法层】 微调必须沿用原来的分词器：嵌入表的每一行已经学成了某个特定词元的意思。
    else:
        model_config(job.architecture)
        # 【工程层】 先检查模型的设置，不要等分词做了半小时才发现写错。
        codec = make_codec(job.recipe.tokenizer, sources.texts(data))
    rows = (
        corpus.pack(sources.texts(data), codec, length)
        if job.name == "pretrain"
        else corpus.chat_rows(sources.conversations(data), codec, length)
    )
    with sealed(job.out / TOKENS) as folder:
        with tqdm(rows, "tokenize", unit=" rows", leave=False) as bar:
            stored, skipped = corpus.write_rows(bar, folder, job.stage.held_out_rows)
        why = f"{skipped} conversations have no assistant token within sequence_length {length}"
        require(stored > 0 or skipped > 0, f"the data set {data.path} is empty")
        require(
            stored > 1,
            f"the data set {data.path} is too small: it fills {stored} of the 2 rows needed, "
            f"one to train on and one to hold out{f'; {why}' if skipped else ''}",
        )
        codec.tokenizer.save(str(folder / "tokenizer.json"))
    if skipped:
        print(f"left out: {why}")


def first_snapshot(job: Job) -> Snapshot:
    if job.start:
        name, model, codec, _ = load_checkpoint(find_checkpoint(job.start))
        # 【算法层】 只继承权重。新的阶段有自己的数据和学习率曲线，优化器的状态和步数都从零开始。
        stored = load_tokenizer(str(job.out / TOKENS / "tokenizer.json"))
        require(
            stored.get_vocab() == codec.tokenizer.get_vocab(),
            f"the tokenizer of {job.start} has changed since this run began; drop --resume",
        )
    else:
        name = job.architecture.name
        tokenizer = load_tokenizer(str(job.out / TOKENS / "tokenizer.json"))
        codec = Codec(tokenizer, job.recipe.tokenizer.marks)
        config = model_config(job.architecture, codec.size)
        torch.manual_seed(job.recipe.seed)
        model = find_model(name).build(config)
        # 【工程层】 总在 CPU 上初始化，再搬到别的设备：CUDA 的随机数序列与 CPU 不同，同一个种子会得到另一组权重。
    length = job.stage.sequence_length
    progress = Progress(stage=job.name, sequence_length=length, marks=codec.marks)
    return Snapshot(name, model, codec, progress)


def model_config(architecture: Architecture, tokens: int = 1) -> ModelConfig:
    """The preset with the recipe's changes, for a tokenizer of `tokens` ids."""
    spec = find_model(architecture.name)
    values = spec.preset(architecture.preset).to_dict() | {"vocab_size": tokens}
    config = spec.config_class.from_dict(values | architecture.config)
    require(config.vocab_size >= tokens, f"vocab_size is below the tokenizer's {tokens} tokens")
    with torch.device("meta"):
        model = spec.build(config)
        # 【工程层】 在 meta 设备上试建一次，不占内存就能数出参数量。
    what = f"{architecture.name} {architecture.preset}"
    require(isinstance(model, CausalLM), f"{what} has an encoder; choose a decoder-only preset")
    count = sum(parameter.numel() for parameter in model.parameters())
    require(count <= META_ONLY, f"{what} has {count:,} parameters, too many for each process")
    return config
