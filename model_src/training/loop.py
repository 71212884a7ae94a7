"""The training loop, for pre-training and fine-tuning alike."""

from contextlib import ExitStack

import torch
from tqdm import tqdm

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training import checkpoints, runs
from model_src.training.batches import derive_seed, rows_of_step
from model_src.training.checkpoints import Progress, Record, Snapshot
from model_src.training.corpus import FILES, Corpus
from model_src.training.plot import write_report
from model_src.training.preparation import Job, first_snapshot, write_tokens
from model_src.training.processes import Processes
from model_src.training.step import Stepper, learning_rate, make_optimizer
from model_src.training.storage import check_seal, fingerprint


def train(job: Job) -> Progress:
    """Run a stage to its last step, from the latest checkpoint if `job.resume`."""
    # 【结构层】 一次训练的全过程：占用目录，把数据变成词元，建立或恢复模型和优化器，然后一步步更新，
    # 定期评估和保存。每个进程运行的都是这同一段代码。
    stage, processes = job.stage, Processes(job.cpu)
    with ExitStack() as held:
        require(
            stage.batch_size >= processes.world,
            f"batch_size {stage.batch_size} leaves some of {processes.world} processes no row",
        )
        # 【工程层】 同步梯度需要每个进程都到场，分不到数据的进程不做反向传播，其余的就会一直等下去。

        def prepare() -> None:
            # 【结构层】 准备工作只由主进程来做。目录的锁交给 held，一直持有到训练结束。
            held.enter_context(runs.claim(job.out, job.settings(), job.resume))
            if not (job.out / runs.TOKENS).exists():
                write_tokens(job)
            try:
                check_seal(job.out / runs.TOKENS, [*FILES, "tokenizer.json"])
            except ModelError as error:
                raise ModelError(f"{error}. Move it away to rebuild it from the data") from error

        processes.on_main(prepare)
        require((job.out / runs.TOKENS).is_dir(), f"every machine must see the same {job.out}")
        # 【工程层】 多台机器一起训练时，数据和检查点都不经过通信传递，各自从共享的目录里读。
        try:
            return Training(job, processes).run()
        except KeyboardInterrupt:
            saved = checkpoints.list_checkpoints(job.out)
            processes.say(
                f"interrupted; repeat the command with --resume to go on from {saved[-1]}"
                if saved
                else "interrupted before the first checkpoint; a lower save_every saves sooner"
            )
            raise
        except RuntimeError as error:
            # The CPU's allocator raises a plain RuntimeError.
            if not (isinstance(error, torch.OutOfMemoryError) or "CPUAllocator" in str(error)):
                raise
            raise ModelError(
                "out of device memory; lower micro_batch_size or set gradient_checkpointing, "
                "and add --resume"
            ) from error


class Training:
    # 【结构层】 一次训练的状态：数据、模型、优化器和进度。循环本身在 run 里，每一步的计算交给 Stepper。
    def __init__(self, job: Job, processes: Processes) -> None:
        self.job, self.stage, self.processes = job, job.stage, processes
        self.corpus = Corpus(job.out / runs.TOKENS)
        # 【结构层】 每个进程都打开整份数据，各自只计算分给自己的那些行，所以换了进程数也不必重新分片。
        self.snapshot, self.optimizer = self.restore()
        model, self.progress = self.snapshot.model, self.snapshot.progress
        model.gradient_checkpointing = self.stage.gradient_checkpointing
        # 【结构层】 梯度检查点用重算换内存，与存到磁盘上的检查点只是名字相近。
        self.stepper = Stepper(
            model,
            self.stage.micro_batch_size,
            processes.wrap(model),
            bf16=self.stage.precision == "bf16",
            clip=self.stage.clip,
            routing_bias_speed=self.stage.routing_bias_speed,
            rank=processes.rank,
            world=processes.world,
        )

    def restore(self) -> tuple[Snapshot, torch.optim.Optimizer]:
        # 【结构层】 有检查点就从最新的一个接着来，没有就从头开始。每个进程各读一遍，得到相同的副本。
        saved = checkpoints.list_checkpoints(self.job.out)
        if not saved:
            if self.job.resume:
                self.processes.say(f"{self.job.out} holds no checkpoint; starting from step 0")
            snapshot = first_snapshot(self.job)
            return snapshot, self.new_optimizer(snapshot)
        try:
            snapshot = checkpoints.load_checkpoint(saved[-1])
            optimizer = self.new_optimizer(snapshot)
            checkpoints.load_optimizer(saved[-1], snapshot.model, optimizer)
            # 【算法层】 若换用一个全新的优化器，它的第一步只看梯度的正负号，每个参数都被挪动约一个学习率，
            # 相当于在训练中途取消了预热。
        except ModelError as error:
            earlier = saved[-2].name if len(saved) > 1 else "the start"
            raise ModelError(f"{error}. Move it away to resume from {earlier}") from error
            # 【工程层】 不自动退回上一个检查点。写入是原子的，损坏必定另有原因，比如磁盘出了故障，应当让人知道。
        tokens = self.job.out / runs.TOKENS
        require(
            snapshot.progress.data == fingerprint(tokens),
            f"{saved[-1]} was trained on other data than {tokens} now holds; "
            "delete that folder, restore the original data and resume again",
        )
        self.processes.say(f"resuming from {saved[-1]}")
        return snapshot, optimizer

    def new_optimizer(self, snapshot: Snapshot) -> torch.optim.Optimizer:
        model, stage = snapshot.model.to(self.processes.device), self.stage
        # 【工程层】 先把模型搬到设备上，再恢复优化器：它的状态会被放到各个参数当时所在的设备上。
        return make_optimizer(model, (stage.beta1, stage.beta2), stage.weight_decay)

    def run(self) -> Progress:
        stage, progress = self.stage, self.progress
        self.introduce()
        if not progress.history:
            progress.history.append(Record(step=0, held_out_loss=self.held_out_loss()))
            # 【算法层】 训练之前先量一次，作为起点。随机初始化的模型近乎均匀地猜，损失应当接近词表大小的对数。
        with tqdm(
            desc=self.job.name,
            initial=progress.step,
            total=stage.steps,
            unit="step",
            mininterval=0.5,
            disable=not self.processes.is_main,
        ) as bar:
            shown = {}
            while progress.step < stage.steps:
                # 【算法层】 按步数而不是按训练轮次来计划。预训练的语料常常一轮都读不完，
                # 学习率曲线却必须事先知道终点。
                record = self.advance()
                last = progress.step == stage.steps
                # 【工程层】 最后一步总要评估和保存，总步数不是间隔的整数倍时，最终的模型才不会丢。
                if last or progress.step % stage.eval_every == 0:
                    record.held_out_loss = self.held_out_loss()
                    # 【工程层】 每个进程都必须走到这里：验证集也是分头算、再汇总的，缺一个，其余的就会一直等。
                    shown["held-out"] = f"{record.held_out_loss:.3f}"
                if last or progress.step % stage.save_every == 0:
                    self.processes.on_main(self.save)
                    # 【工程层】 只在两步之间保存。此时梯度已经清空，专家的负载也已结算，没有做到一半的状态。
                bar.set_postfix({"loss": f"{record.loss:.3f}", **shown}, refresh=False)
                bar.update()
        self.processes.on_main(self.conclude)
        return progress

    def advance(self) -> Record:
        stage, seed, step = self.stage, self.job.recipe.seed, self.progress.step
        numbers = rows_of_step(step, stage.batch_size, self.corpus.n_train, seed)
        # 【算法层】 每一轮都重新打乱。相邻的行往往出自同一篇文档，照原来的顺序读，一批数据就只有一个话题。
        rows = [self.corpus.row(number) for number in numbers]
        rate = learning_rate(
            step, stage.steps, stage.learning_rate, stage.warmup, stage.final_ratio
        )
        loss, norm = self.stepper.train(self.optimizer, rows, rate, derive_seed(seed, step))
        # 【算法层】 数据、学习率和随机数都是步数的函数，权重和优化器的状态在检查点里。
        # 一步的输入只有这些，所以中断再继续，走的是与不中断完全相同的路。
        self.progress.step += 1
        record = Record(step=step + 1, loss=loss, learning_rate=rate, gradient_norm=norm)
        # 【算法层】 记下的损失是这一步更新之前量的，而且不含附加的训练目标，所以分词器和数据相同时，
        # 不同结构的模型可以直接比较。
        self.progress.history.append(record)
        return record

    def held_out_loss(self) -> float:
        return self.stepper.evaluate(self.corpus.held_out)
        # 【算法层】 每次都用同一批没训练过的行。训练损失随每批数据的难易起伏，这个数的变化只来自模型。

    def save(self) -> None:
        folder = checkpoints.checkpoint_path(self.job.out, self.progress.step)
        checkpoints.save_checkpoint(folder, self.snapshot, self.optimizer)
        # 【工程层】 保存得越勤，中断时损失的步数越少，花在写盘上的时间也越多。权重加两个滑动平均，
        # 每个参数占 3×4=12 字节。nanowhale：一个检查点约 110369589×12/2^30≈1.23 GiB。
        runs.prune(self.job.out, self.stage.keep_checkpoints)
        write_report(self.job.out, self.progress)

    def introduce(self) -> None:
        count = sum(parameter.numel() for parameter in self.snapshot.model.parameters())
        epochs = self.stage.steps * self.stage.batch_size / self.corpus.n_train
        # 【算法层】 每行平均被看到几次。远大于 1 时就要留意过拟合。
        self.processes.say(
            f"{self.job.name}: {self.snapshot.name}, {count:,} parameters, on "
            f"{self.processes.world} x {self.processes.device.type}; {self.corpus.n_train:,} rows "
            f"for {epochs:.2f} epochs, {len(self.corpus.held_out):,} held out"
        )

    def conclude(self) -> None:
        out, history = self.job.out, self.progress.history
        # Again, in case the run was killed between its last checkpoint and its report.
        write_report(out, self.progress)
        print(f"held-out loss {history[0].held_out_loss:.4f} -> {history[-1].held_out_loss:.4f}")
        print(
            f"wrote {checkpoints.checkpoint_path(out, self.progress.step)} and {out / 'loss.png'}"
        )
