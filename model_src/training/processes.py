"""One process or many, through accelerate."""

import atexit
import os
from collections.abc import Callable
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError
from torch.nn.parallel import DistributedDataParallel

from model_src.errors import ModelError
from model_src.layers.causal_lm import CausalLM
from model_src.layers.config import require


class Processes:
    # 【结构层】 数据并行：每个进程持有完整的模型，各算一部分数据，梯度汇总之后各自走出相同的一步。
    # accelerate 读取 torchrun 设置的环境变量，选好设备，连通各个进程；单独运行时就只有一个进程。
    def __init__(self, cpu: bool) -> None:
        patience = InitProcessGroupKwargs(timeout=timedelta(hours=6))
        # 【工程层】 主进程下载数据、分词的时候，其余进程都在等，NCCL 默认的十分钟不够用。
        cpu = cpu or not torch.accelerator.is_available()
        # 【工程层】 没有 GPU 时要明说用 CPU，否则 accelerate 不把它们当作一组，每个进程都自认为是主进程。
        self.accelerator = Accelerator(cpu=cpu, mixed_precision="no", kwargs_handlers=[patience])
        # 【工程层】 混合精度由 Stepper.losses 自己打开。交给 accelerate 的话，它会把模型的输出全部转成 float32，
        # 平白多复制一份 logits。
        atexit.register(self.accelerator.state.destroy_process_group)
        kind = self.accelerator.distributed_type.value
        require(kind == "NO" or kind.startswith("MULTI_"), f"{kind} is not supported; use torchrun")
        self.rank, self.world = self.accelerator.process_index, self.accelerator.num_processes
        self.device, self.is_main = self.accelerator.device, self.accelerator.is_main_process
        require(
            self.world > 1 or os.environ.get("WORLD_SIZE", "1") == "1",
            f"several processes cannot train together on {self.device.type}; add --cpu",
        )

    def wrap(self, model: CausalLM) -> DistributedDataParallel | None:
        return self.accelerator.prepare_model(model) if self.world > 1 else None
        # 【工程层】 DistributedDataParallel 要求每个参数每一步都有梯度。某个进程没用到某个专家也不要紧：
        # 专家叠在同一个参数里，没用到的那一片得到的是 0，见 Experts。

    def on_main(self, job: Callable[[], object]) -> None:
        """Run `job` in the main process while the others wait. Its error is raised in all."""
        # 【结构层】 只有主进程写文件。各个副本完全相同，存一份就够了。
        failure: list[str | None] = [None]
        if self.is_main:
            try:
                job()
            except (ModelError, OSError, SafetensorError) as error:
                failure = [str(error)]
        message = broadcast_object_list(failure)[0]
        # 【工程层】 这次广播一举两得：其余进程等到主进程做完才继续；主进程失败时，所有进程都报同一个错误并退出。
        require(message is None, message)

    def say(self, text: str) -> None:
        self.accelerator.print(text, flush=True)
