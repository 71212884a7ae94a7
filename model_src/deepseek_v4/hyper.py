"""Manifold-constrained hyper-connections: several residual streams in place of one."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.layers.norm import rms_normalize
from model_src.layers.routing import without_autocast

EPS = 1e-6


def sinkhorn(logits: Tensor, rounds: int) -> Tensor:
    """Turn logits (tokens, n, n) into matrices whose rows and columns sum to about 1."""
    # 【数据流层】 图例：B=streams.shape[0]，S=streams.shape[1]，N=B*S，Hc=self.n_streams，D=self.dim，
    # Z=self.n_outputs
    # 【算法层】 Sinkhorn 迭代：轮流把每行、每列除以自己的和。设两行是 0.9、0.1 和 0.5、0.5，行和已经是 1，
    # 列和却是 1.4 和 0.6；反复调整，两行就趋于 0.75、0.25 和 0.25、0.75。
    matrix = logits.permute(1, 2, 0).contiguous().softmax(dim=1) + EPS
    # 【数据流层】 matrix.shape=(Hc, Hc, N) | dtype=torch.float32
    # 【算法层】 softmax 把元素变成正数，顺带做了第一次行归一化。再加一个小量，保证没有元素恰好是 0。
    # 【工程层】 把词元挪到最后一维。矩阵的一行只有几个数，沿着它做 softmax 用不满 CPU 的向量指令；换了排法，
    # 一条指令能同时处理许多词元。
    log_matrix = (matrix / (matrix.sum(dim=0) + EPS)).log()
    for _ in range(rounds - 1):
        log_matrix = log_matrix.log_softmax(1).log_softmax(0)
        # 【算法层】 取了对数，“除以总和”正好就是 log_softmax。先行后列，所以最后列和是准的，行和只是逼近 1。
        # 【工程层】 解码时矩阵极小，时间都花在算子的调用上。求和、加小量、相除是三次调用，这样写只有一次。
    return (log_matrix.exp() / (1 + EPS)).permute(2, 0, 1)
    # 【数据流层】 shape=(N, Hc, Hc) | dtype=torch.float32
    # 【工程层】 transformers 的每次除法都在分母上加小量。第一轮之后，行和与列和都不会太小，
    # 这点偏差又会被下一次归一化抹去，所以只补上最后一次的。


class StreamReader(nn.Module):
    # 【结构层】 把几条残差流加权合成一条，权重由残差流自己的内容算出。每个子层取输入、最后一层之后收尾，
    # 用的都是这个办法。
    def __init__(self, config: DeepseekV4Config, more_outputs: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.n_streams, self.dim, self.eps = config.hc_mult, config.hidden_size, config.rms_norm_eps
        self.sizes = [self.n_streams, *more_outputs]
        self.n_outputs = sum(self.sizes)
        self.fn = nn.Parameter(torch.zeros(self.n_outputs, self.n_streams * self.dim))
        self.base = nn.Parameter(torch.zeros(self.n_outputs))
        self.scale = nn.Parameter(torch.ones(len(self.sizes)))
        # 【结构层】 每组系数都来自静态与动态两部分之和：base 是静态的，对所有词元相同；
        # 动态部分由 fn 从残差流算出，随词元而变，大小由 scale 调节。

    def read(self, streams: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The merged streams, and the logits of `more_outputs`."""
        flat = rms_normalize(streams.flatten(2), self.eps)
        # 【数据流层】 flat.shape=(B, S, Hc*D) | dtype=torch.float32
        # 【算法层】 几条流接成一个长向量再归一化，它们之间谁强谁弱的信息得以保留。每个词元只看自己，
        # 不涉及别的位置。
        with without_autocast(streams):
            dynamic = F.linear(flat, self.fn.float())
            # 【数据流层】 dynamic.shape=(B, S, Z) | dtype=torch.float32
            groups = zip(self.scale.unbind(), self.sizes, strict=True)
            scales = torch.cat([scale.expand(size) for scale, size in groups])
            logits = torch.addcmul(self.base, scales, dynamic)
            # 【数据流层】 logits.shape=(B, S, Z) | dtype=torch.float32
            # 【算法层】 每组系数共用一个 scale。它若学成 0，就只剩下 base，这一组系数对所有词元都一样。
            # 【工程层】 先把 scale 铺到每个系数上，几组系数的乘和加就只要一次调用。
            pre, *others = logits.split_with_sizes(self.sizes, -1)
            pre = pre.sigmoid() + EPS
            # 【数据流层】 pre.shape=(B, S, Hc) | dtype=torch.float32
            # 【算法层】 读系数在 0 到 1 之间，不会是负数，几条流就不会因为系数的符号而相互抵消。
            # 它们的和不必是 1：后面紧跟着归一化。
            merged = (pre.unsqueeze(2) @ streams).squeeze(2)
            # 【数据流层】 merged.shape=(B, S, D) | dtype=torch.float32
            # 【算法层】 u=Σ_i a_i×X_i，u对应merged，a对应pre，X对应streams。子层看到的仍是一个普通宽度的向量，
            # 所以残差流加宽了，注意力和专家的计算量却不变。
        return merged.type_as(self.fn), others


class HyperConnection(StreamReader):
    # 【结构层】 流形约束超连接（mHC），取代残差连接。普通的残差流只有一条，所有子层读写同一个向量。
    # 这里有 hc_mult 条，每个子层为每个词元算出三组系数：从各条流读多少，往各条流写多少，各条流之间怎样混合。
    def __init__(self, config: DeepseekV4Config) -> None:
        super().__init__(config, (config.hc_mult, config.hc_mult**2))
        # 【结构层】 flash：每个词元 4+4+4×4=24 个系数，由一个 24×16384=393,216 个参数的矩阵一次算出。
        self.rounds = config.hc_sinkhorn_iters

    def forward(self, streams: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sublayer's input, and the two coefficients that `write` takes."""
        merged, (post, logits) = self.read(streams)
        post = 2 * post.sigmoid()
        # 【数据流层】 post.shape=(B, S, Hc) | dtype=torch.float32
        # 【算法层】 写系数在 0 到 2 之间。输入为 0 时是 2/(1+exp(0))=1，与普通的残差连接一样，原样加上去。
        square = (self.n_streams, self.n_streams)
        mix = sinkhorn(logits.reshape(-1, *square), self.rounds).view(*post.shape, -1)
        # 【数据流层】 mix.shape=(B, S, Hc, Hc) | dtype=torch.float32
        # 【算法层】 混合矩阵要逐层连乘，不加约束就会失控：每个子层放大一成，86 个子层就是 1.1^86≈3629 倍。
        # 所以把它约束成双随机矩阵，这就是名字里的“流形”。这种矩阵不会放大信号，乘积也仍是双随机矩阵。
        return merged, post, mix

    def write(self, streams: Tensor, update: Tensor, post: Tensor, mix: Tensor) -> Tensor:
        # 【数据流层】 update.shape=(B, S, D) | dtype=model
        with without_autocast(streams):
            mixed = mix.mT @ streams
            # 【数据流层】 mixed.shape=(B, S, Hc, D) | dtype=torch.float32
            # 【算法层】 乘的是转置。列和为 1，每条新流就是旧流的加权平均；行和为 1，每条旧流就恰好被分完，
            # 各条流的总和不变。
            # 【工程层】 残差流的主干上多了一次矩阵乘法。不关掉 autocast，它每过一个子层就会被舍入成半精度一次。
        return torch.addcmul(mixed, post.unsqueeze(-1), update.unsqueeze(2))
        # 【数据流层】 shape=(B, S, Hc, D) | dtype=torch.float32
        # 【算法层】 Y_j=Σ_i M_ij×X_i+c_j×y，Y对应返回值，M对应mix，X对应streams，c对应post，y对应update。
        # 只有一条流且写系数为 1 时，它就是普通的残差连接。


class HyperHead(StreamReader):
    # 【结构层】 最后一层之后的收尾：只读不写。合并的权重同样是学出来的，既不是取平均，也不是只取第一条流。
    def forward(self, streams: Tensor) -> Tensor:
        return self.read(streams)[0]
        # 【数据流层】 shape=(B, S, D) | dtype=model
