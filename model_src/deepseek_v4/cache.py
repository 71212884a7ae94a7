"""Where the new tokens stand, and what a layer remembers of the old ones."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from model_src.errors import ModelError


@dataclass(frozen=True)
class Timeline:
    """One call's tokens. In each row the real ones come first, at consecutive positions."""

    # 【结构层】 本次送入的词元在各自句子里的位置，所有层共用一份。past 是缓存已有的列数，含填充词元；
    # positions 只数真实词元，所以各行的起点可以不同。没有填充时 real 是 None。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，W=x.shape[2]，T=held+S，L=keep，J=index.shape[1]，N=capacity

    past: int
    # 【结构层】 各行都一样的整数，用来确定张量的形状；某一行实际看得到什么，要看 positions。
    positions: Tensor
    real: Tensor | None

    def completed(self, ratio: int) -> Tensor:
        """How many entries each token may see: (batch, length, 1)."""
        return (self.positions.unsqueeze(-1) + 1) // ratio
        # 【算法层】 一块的最后一个词元到了，这一块的压缩条目才可见，否则就泄露了未来。压缩比为 4 时，
        # 位置 6 看得到 (6+1)//4=1 个条目，位置 7 看得到 (7+1)//4=2 个。


def take(x: Tensor, index: Tensor) -> Tensor:
    """From x (batch, length, width), each row's own `index` (batch, count)."""
    if len(x) == 1:
        return x.index_select(1, index[0])
        # 【工程层】 只有一行时，index_select 整条整条地复制向量，比下面逐个元素取值的高级索引快。
    return x[torch.arange(len(x), device=x.device).unsqueeze(1), index]
    # 【数据流层】 shape=(B, J, W) | dtype=x.dtype


class Tail:
    # 【结构层】 只记得最近几个真实词元的缓存，大小不随上下文增长。滑动窗口用它存最近的向量，
    # 压缩器用它存下一个条目还要取材的词元。
    def __init__(self) -> None:
        self.kept: Tensor | None = None

    def extend(self, x: Tensor, size: int, real: Tensor | None) -> Tensor:
        """Return what was kept followed by x, and keep the last `size` real tokens of that."""
        old = x[:, :0] if self.kept is None else self.kept
        if old.shape[0] != x.shape[0]:
            raise ModelError(f"the cache holds a batch of {len(old)}, not {len(x)}")
        held, length = old.shape[1], x.shape[1]
        joined = torch.cat((old, x), dim=1)
        # 【数据流层】 joined.shape=(B, T, W) | dtype=x.dtype
        # 【算法层】 旧词元靠右，新词元靠左，接起来以后每行的真实词元连成一段，列号之差就是距离。
        keep = min(size, held + length)
        # 【工程层】 不预先补满 size 列。nanowhale 的窗口是 2048，若一开始就补满，再短的输入也要与两千多列空位相乘。
        if real is None:
            kept = joined[:, held + length - keep :]
            self.kept = kept.clone() if length > size else kept
            # 【工程层】 切片只是视图，会拖住整个 joined 不释放。长的预填充之后要复制出来；
            # 解码时只多占刚送入的那一点，不值得复制。
        else:
            columns = torch.arange(held - keep, held, device=x.device) + real.sum(1, keepdim=True)
            # 【数据流层】 columns.shape=(B, L) | dtype=torch.int64
            # 【算法层】 每行从自己最后一个真实词元往回取。词元不够的行会取到几列无用的内容，
            # 它们的位置算出来是负数，使用时会被遮住。
            self.kept = take(joined, columns.clamp(min=0))
        return joined
        # 【结构层】 交出去的比留下的长：一段里靠前的词元，还要用到马上就会被丢掉的那几列。


class CompressorState:
    # 【结构层】 一个压缩器的记忆：尚待压缩的词元，和已经压好的条目。整个键值缓存里，只有后者随上下文增长。
    def __init__(self) -> None:
        self.pending = Tail()
        # 【结构层】 存的是投影之后的内容和分数。块没凑满，softmax 的分母就还不知道，所以先原样留着。
        self.waiting: list[Tensor] = []
        # 【结构层】 排在 pending 之后、还没有投影的隐藏状态，总共不足一块。
        self.entries: Tensor | None = None

    def write(self, x: Tensor, numbers: Tensor, capacity: int) -> Tensor:
        """Store entries x under their `numbers` (batch, count), and return `capacity` of them."""
        old = x[:, :0] if self.entries is None else self.entries
        grown = F.pad(old, (0, 0, 0, capacity - old.shape[1]))
        # 【工程层】 空位必须清零，不能留着未初始化的内存：被遮住的条目权重是 0，但 0 乘 NaN 仍是 NaN。
        # 另建一份而不改写旧的，在 inference_mode 里写成的缓存，出来以后才能接着用。
        self.entries = grown.scatter_(1, numbers.unsqueeze(-1).expand_as(x), x)
        # 【数据流层】 self.entries.shape=(B, N, W) | dtype=x.dtype
        # 【算法层】 按编号写入，而不是接在末尾：有填充时各行进度不同。没凑满的块也会写进来，但它不可见，
        # 凑满之后会被覆盖。
        return self.entries


@dataclass
class LayerState:
    # 【结构层】 一层的键值缓存。只有窗口的层只用第一项，重度压缩注意力用前两项，压缩稀疏注意力三项都用。
    # 【算法层】 flash：上下文每多一个词元，全模型平均多存 21×(512+128)/4+20×512/128=3440 个数；
    # DeepSeek-V3 是 61×576=35136 个。

    window: Tail = field(default_factory=Tail)
    compressor: CompressorState = field(default_factory=CompressorState)
    indexer: CompressorState = field(default_factory=CompressorState)
    # 【结构层】 落选的条目不能从缓存里删掉：每个词元都重新挑选，这一次落选的，下一次可能入选。
