"""A run's history as a table and a picture."""

import csv
import io
from pathlib import Path

from matplotlib.figure import Figure

from model_src.training.checkpoints import Progress, Record
from model_src.training.storage import replace_file


def write_report(out: Path, progress: Progress) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, list(Record.model_fields), lineterminator="\n")
    writer.writeheader()
    writer.writerows(record.model_dump() for record in progress.history)
    # 【工程层】 每次都按检查点里的历史整个重写，表格与最新的检查点于是总能对上。
    replace_file(out / "metrics.csv", table.getvalue().encode())

    figure = Figure(figsize=(7, 4), layout="constrained")
    # 【工程层】 不经过 pyplot，就不涉及窗口系统，在没有显示器的服务器上也能画。
    axes = figure.subplots()
    axes.plot(*_series(progress, "loss"), linewidth=0.8, label="training")
    # 【算法层】 每一步的数据都不同，这条线总在抖动；批越小，抖得越厉害。要看的是趋势。
    axes.plot(*_series(progress, "held_out_loss"), marker="o", markersize=3, label="held-out")
    # 【算法层】 两条线一起看：训练损失还在降，验证集的损失却开始回升，就是过拟合，模型在背数据。
    axes.set(title=progress.stage, xlabel="step", ylabel="loss (nats per token)")
    # 【算法层】 损失用的是自然对数，所以每降低 ln(2)≈0.693，困惑度就减半。
    axes.grid(alpha=0.3)
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    replace_file(out / "loss.png", picture.getvalue())


def _series(progress: Progress, name: str) -> tuple[list[int], list[float]]:
    known = [record for record in progress.history if getattr(record, name) is not None]
    return [record.step for record in known], [getattr(record, name) for record in known]
