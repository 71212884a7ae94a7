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
from model_src.training.recipe import ADJUSTABLE, Architecture, Recipe, Stage, StageName, check_key
from model_src.training.runs import TOKENS
from model_src.training.storage import fingerprint, sealed
from model_src.training.tokenizer import Codec, load_tokenizer, make_codec
from model_src.transformer.config import TransformerConfig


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
        # 【结构层】 从检查点出发时，配方里的模型和分词器用不到，改了也不妨碍继续。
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
        _, model, codec, _ = load_checkpoint(find_checkpoint(job.start))
        # 【算法层】 微调必须沿用原来的分词器：嵌入表的每一行已经学成了某个特定词元的意思。
        _check_length(model.config, length)
        del model
    else:
        _check_length(model_config(job.architecture), length)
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
            # 【工程层】 读取、分词、切行都是生成器，到这里才真正运行；每行随即写入磁盘，不在内存里积攒。
        why = f"{skipped} conversations have no assistant token within sequence_length {length}"
        require(stored > 0 or skipped > 0, f"the data set {data.path} is empty")
        require(
            stored > 1,
            f"the data set {data.path} is too small: it fills {stored} of the 2 rows needed, "
            f"one to train on and one to hold out{f'; {why}' if skipped else ''}",
        )
        codec.tokenizer.save(str(folder / "tokenizer.json"))
        # 【工程层】 分词器与它切出的编号存在一起，其余进程直接读取，不必各自再训练或下载一遍。
    if skipped:
        print(f"left out: {why}")


def _check_length(config: ModelConfig, length: int) -> None:
    # 【工程层】 对话长短不一。不预先检查，训练会一直正常，直到抽中第一条过长的对话才失败。
    if isinstance(config, TransformerConfig) and config.positions == "learned":
        require(
            length <= config.max_positions,
            f"sequence_length {length} exceeds the model's {config.max_positions} learned positions",
        )


def first_snapshot(job: Job) -> Snapshot:
    # 【结构层】 第 0 步的模型：要么继承另一次训练的权重，要么随机初始化。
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
        # 【工程层】 紧挨着建模型之前播种。各个进程用同一个种子，得到同一组初始权重。
        model = find_model(name).build(config)
        # 【工程层】 总在 CPU 上初始化，再搬到别的设备：CUDA 的随机数序列与 CPU 不同，同一个种子会得到另一组权重。
    length, data = job.stage.sequence_length, fingerprint(job.out / TOKENS)
    progress = Progress(stage=job.name, sequence_length=length, marks=codec.marks, data=data)
    return Snapshot(name, model, codec, progress)


def model_config(architecture: Architecture, tokens: int = 1) -> ModelConfig:
    """The preset with the recipe's changes, for a tokenizer of `tokens` ids."""
    spec = find_model(architecture.name)
    values = spec.preset(architecture.preset).to_dict() | {"vocab_size": tokens}
    # 【结构层】 嵌入表和输出头都是每个词元一行，所以词表大小要等分词器定下来才知道。
    for key in architecture.config:
        check_key(key, values, f"{architecture.name} setting in model.config:")
    config = spec.config_class.from_dict(values | architecture.config)
    require(config.vocab_size >= tokens, f"vocab_size is below the tokenizer's {tokens} tokens")
    # 【算法层】 模型的词表可以比分词器的大。多出来的编号从不是正确答案，训练会把它们的概率压低。
    what = f"{architecture.name} {architecture.preset}"
    try:
        with torch.device("meta"):
            model = spec.build(config)
            # 【工程层】 在 meta 设备上试建一次，不占内存就能数出参数量。
    # Sizes whose product overflows.
    except RuntimeError as error:
        raise ModelError(f"{what} cannot be built at these sizes: {error}") from error
    require(isinstance(model, CausalLM), f"{what} has an encoder; choose a decoder-only preset")
    count = sum(parameter.numel() for parameter in model.parameters())
    require(count <= META_ONLY, f"{what} has {count:,} parameters, too many for each process")
    # 【工程层】 数据并行不切分模型，每个进程都得装下全部参数和优化器的状态；加再多的设备也训练不了 671b。
    return config
