"""A checkpoint: a model folder, its tokenizer, and all that a run needs to go on."""

import re
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file

from model_src.checkpoint import load_model, save_model
from model_src.layers.causal_lm import CausalLM
from model_src.layers.config import require
from model_src.training.recipe import Marks, StageName
from model_src.training.storage import MANIFEST, check_seal, read_versioned, sealed, to_json
from model_src.training.tokenizer import Codec, load_tokenizer

MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "progress.json")
OPTIMIZER = "optimizer.safetensors"


class Record(BaseModel):
    # 【结构层】 训练历史里的一条记录，也是损失曲线上的一个点。没有量过的项留空。
    step: int
    loss: float | None = None
    held_out_loss: float | None = None
    learning_rate: float | None = None
    gradient_norm: float | None = None
    # 【算法层】 记的是裁剪之前的长度。裁剪之后它不会超过上限，就看不出哪一步出了异常。


class Progress(BaseModel):
    stage: StageName
    sequence_length: int
    # 【结构层】 训练时的序列长度。对话和评估把它当作上下文长度，不需要再去找配方。
    marks: Marks
    data: str
    # 【结构层】 所用数据的指纹。步数只有配上同一份数据，才指向同一批行。
    step: int = 0
    # 【结构层】 已经完成的步数。学习率、数据的顺序和随机失活都由它算出，所以不必另存它们的状态。
    history: list[Record] = []
    # 【工程层】 历史存在检查点里，而不是另外追加到日志。中断前多走的那几步会重做，追加的日志里就会出现两遍。


class Snapshot(NamedTuple):
    # 【结构层】 使用一个模型所需的全部东西。其中没有优化器：它只有继续训练时才用得到，却比权重大一倍。
    name: str
    model: CausalLM
    codec: Codec
    progress: Progress


def save_checkpoint(folder: Path, snapshot: Snapshot, optimizer: torch.optim.Optimizer) -> None:
    # 【工程层】 只用 safetensors 和 JSON。torch.save 的文件是 pickle，
    # 不加限制地读取别人给的 pickle，就是运行别人的代码。
    state = {
        f"{name}/{kind}": value
        for name, parameter in snapshot.model.named_parameters()
        for kind, value in optimizer.state.get(parameter, {}).items()
    }
    # 【算法层】 只存权重是不够的。丢了优化器的两个滑动平均，接下来的每一步都与没中断时不同。
    # 从未得到梯度的参数没有这些状态。
    with sealed(folder) as partial:
        save_model(snapshot.name, snapshot.model, partial)
        # 【结构层】 路由偏置是缓冲区，随权重一起保存。
        save_file(state, partial / OPTIMIZER)
        snapshot.codec.tokenizer.save(str(partial / "tokenizer.json"))
        (partial / "progress.json").write_bytes(to_json(snapshot.progress.model_dump()))


def load_checkpoint(folder: Path, device: str | torch.device = "cpu") -> Snapshot:
    check_seal(folder, MODEL_FILES)
    # 【工程层】 先校验，再解析，而且只校验要读的文件，所以删掉了优化器状态的检查点仍然可以用来对话。
    progress = Progress.model_validate(read_versioned(folder / "progress.json"))
    codec = Codec(load_tokenizer(str(folder / "tokenizer.json")), progress.marks)
    return Snapshot(*load_model(folder, device), codec, progress)


def load_optimizer(folder: Path, model: CausalLM, optimizer: torch.optim.Optimizer) -> None:
    check_seal(folder, [OPTIMIZER])
    names = {parameter: name for name, parameter in model.named_parameters()}
    ordered = [names[p] for group in optimizer.param_groups for p in group["params"]]
    index = {name: number for number, name in enumerate(ordered)}
    # 【工程层】 优化器按序号认参数，文件里记的却是名字：以后代码调整了参数的顺序，旧的检查点也不会张冠李戴。
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, value in load_file(folder / OPTIMIZER).items():
        name, kind = key.split("/")
        state.setdefault(index[name], {})[kind] = value.clone()
        # 【工程层】 复制一份，与映射进内存的文件脱钩；这个检查点过后会被删除。
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    # 【算法层】 状态里还有已更新的次数。两个滑动平均从 0 起步，前期偏小，AdamW 要按这个次数把它们放大。


def checkpoint_path(run: Path, step: int) -> Path:
    return run / f"step-{step:06d}"


def list_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in run.glob("step-*") if re.fullmatch(r"step-[0-9]{6,}", path.name)]
    return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))
    # 【工程层】 按步数排序。修改时间在复制目录时会变；按字符串排，七位数的步数会排到六位数前面。


def find_checkpoint(folder: Path) -> Path:
    """`folder` if it is a checkpoint, or else the latest one in it."""
    require(folder.is_dir(), f"there is no folder {folder}")
    if any((folder / name).exists() for name in (MANIFEST, "progress.json")):
        return folder
    found = list_checkpoints(folder)
    require(bool(found), f"{folder} holds no checkpoint written by pretrain or sft")
    return found[-1]
