"""The language-model loss."""

from torch import Tensor
from torch.nn import functional as F

IGNORE = -100


def shift_left(x: Tensor, steps: int, fill: int) -> Tensor:
    """Move (batch, length) left by `steps`, keeping its shape."""
    return F.pad(x, (0, steps), value=fill)[:, steps:]


def next_token_loss(
    logits: Tensor, labels: Tensor, attention_mask: Tensor | None = None, ahead: int = 1
) -> Tensor:
    """Mean cross-entropy of each position against the label `ahead` places later."""
    # 【数据流层】 图例：B=labels.shape[0]，S=labels.shape[1]，V=logits.shape[2]
    # 【算法层】 下一词元预测：有了因果掩码，一次前向传播就让每个位置各做一道题，答案是它后面的词元。
    targets = shift_left(labels, ahead, IGNORE)
    # 【数据流层】 targets.shape=(B, S) | dtype=torch.int64
    # 【工程层】 错位在这里完成，调用方传入的 labels 应与输入对齐，不要事先错开。移动标签、末尾补上 IGNORE，
    # 就不必切片复制大得多的 logits。
    if attention_mask is not None:
        real = attention_mask.bool()[:, -labels.shape[1] :]
        targets = targets.masked_fill(~(real & shift_left(real, ahead, False)), IGNORE)
        # 【算法层】 出题的位置和答案的位置都得是真实词元。只遮住答案还不够：
        # 左侧最后一个填充词元会被要求猜出句子的开头。
    flat = logits.flatten(0, 1).float()
    # 【数据流层】 flat.shape=(B*S, V) | dtype=torch.float32
    total = F.cross_entropy(flat, targets.flatten(), ignore_index=IGNORE, reduction="sum")
    # 【算法层】 每道题的损失是正确词元概率的负对数。在 129280 个词元里均匀地猜，损失是 ln(129280)≈11.77；
    # 刚初始化时，损失若远高于词表大小的对数，说明 logits 的尺度太大。
    return total / (targets != IGNORE).sum().clamp(min=1)
    # 【工程层】 自己做平均，分母至少为 1。一批标签全被忽略时，cross_entropy 默认的平均会得到 NaN。
