"""The lightning indexer, which picks the compressed entries worth attending to."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v4.cache import CompressorState, Timeline
from model_src.deepseek_v4.compressor import Compressor
from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.deepseek_v4.rope import rotate
from model_src.layers.matvec import Linear


def chunk_size(x: Tensor) -> int:
    """How many tokens to score at once: few enough for a CPU's cache, many for a GPU's cores."""
    return 128 if x.is_cpu else 1024


class Selection(NamedTuple):
    # 【结构层】 每个词元选中的压缩条目的编号，以及索引器给它们的分数，都从高到低排列。

    picks: Tensor
    scores: Tensor


class Indexer(nn.Module):
    # 【结构层】 索引器：先粗看全部压缩条目，挑出 index_topk 个交给真正的注意力。
    # 它像一个只打分、不取内容的窄注意力，有自己的头和自己的压缩器。挑选的结果由所有注意力头共用。
    # 【算法层】 它仍要扫过全部条目，只是每个条目便宜得多。flash：注意力打分再求和要 64×512×2=65536 次乘加，
    # 这里是 64×128=8192 次。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，Hi=self.n_heads，Di=self.dim，
    # C=(timeline.past+x.shape[1])//self.ratio，K=min(self.top_k, C)，Q=rows
    def __init__(self, config: DeepseekV4Config) -> None:
        super().__init__()
        self.n_heads, self.dim = config.index_n_heads, config.index_head_dim
        self.top_k, self.ratio = config.index_topk, config.csa_ratio
        self.compressor = Compressor(config, self.dim, self.ratio, overlap=True)
        # 【结构层】 分块方式与注意力的压缩器相同，两边的条目按编号一一对应：这边是目录，那边是正文。
        self.q_b_proj = Linear(config.q_lora_rank, self.n_heads * self.dim, bias=False)
        # 【结构层】 索引器只需自己升维，降维的结果直接借用注意力已经算好的潜向量。
        self.weights_proj = nn.Linear(config.hidden_size, self.n_heads, bias=False)

    def forward(
        self,
        x: Tensor,
        q_latent: Tensor,
        turns: Tensor,
        timeline: Timeline,
        state: CompressorState,
    ) -> Selection | None:
        """None stands for all entries."""
        x, q_latent = x.detach(), q_latent.detach()
        # 【算法层】 切断通往主干的梯度：索引器去适应主干，主干不迁就索引器。见 indexer_loss。
        keys = self.compressor(x, timeline, state)
        # 【数据流层】 keys.shape=(B, C, Di) | dtype=model
        if keys.shape[1] <= self.top_k and not self.training:
            return None
            # 【工程层】 条目不比名额多，推理时就不必打分。但压缩不能跳过，以后还要用到这些键向量。
        q = rotate(self.q_b_proj(q_latent).unflatten(-1, (self.n_heads, self.dim)), turns)
        # 【数据流层】 q.shape=(B, S, Hi, Di) | dtype=model
        weights = self.weights_proj(x) * (self.n_heads * self.dim) ** -0.5
        # 【数据流层】 weights.shape=(B, S, Hi) | dtype=model
        # 【算法层】 每个词元自己决定各头的权重，可正可负。后面的常数不改变名次，
        # 只影响训练时 softmax 的陡峭程度。
        if x.shape[1] == 1 and timeline.real is None:
            if x.is_cpu:
                q, weights, keys = q.float(), weights.float(), keys.float()
                # 【工程层】 小矩阵在 CPU 上用 float32 乘更快，见 Attention.attend_one。
            return self.select(self.score(q, weights, keys).float())
            # 【工程层】 解码一个词元且没有填充时，已有的条目全都可见，分段和掩码都可以省掉。
        chunks = zip(q.split(chunk_size(x), 1), weights.split(chunk_size(x), 1), strict=True)
        scores = torch.cat([self.score(*chunk, keys) for chunk in chunks], dim=1).float()
        # 【数据流层】 scores.shape=(B, S, C) | dtype=torch.float32
        # 【工程层】 分段打分，每段算完就把头这一维加掉。一次算完的话，中间结果是 scores 的 n_heads 倍大。
        future = torch.arange(keys.shape[1], device=x.device) >= timeline.completed(self.ratio)
        # 【数据流层】 future.shape=(B, S, C) | dtype=torch.bool
        return self.select(scores.masked_fill(future, torch.finfo(scores.dtype).min))
        # 【算法层】 先遮再选，未来的条目才不会占掉名额。可见的条目不够时它们仍会入选，所以注意力里还要再遮一次。
        # 【工程层】 填最小的有限数，不填负无穷：开头几个词元一个条目也看不到，
        # 整行负无穷会让损失里的 softmax 得到 NaN。

    def select(self, scores: Tensor) -> Selection:
        ranked, order = scores.sort(dim=-1, descending=True, stable=True)
        # 【工程层】 ReLU 会造出恰好同为 0 的分数，而 topk 不保证同分时选谁，
        # 整段计算和逐个词元解码就可能选得不一样。稳定排序总是让靠前的条目胜出。
        picks = order[..., : self.top_k]
        # 【数据流层】 picks.shape=(B, S, K) | dtype=torch.int64
        return Selection(picks, ranked[..., : self.top_k])

    def score(self, q: Tensor, weights: Tensor, keys: Tensor) -> Tensor:
        rows = q.shape[1]
        matches: Tensor = q.flatten(1, 2).bmm(keys.mT).relu().unflatten(1, (rows, self.n_heads))
        # 【数据流层】 matches.shape=(B, Q, Hi, C) | dtype=keys.dtype
        # 【算法层】 ReLU 不能省：没有它，各头的加权和可以先合成一个查询向量，多个头就退化成了一个。
        return (weights.unsqueeze(2) @ matches).squeeze(2)
        # 【数据流层】 shape=(B, Q, C) | dtype=keys.dtype
        # 【算法层】 I=Σ_h w_h×ReLU(q_h·k)，I对应返回值，w对应weights，k对应keys。
        # 两个头的点积为 3 和 -2、权重为 0.5 和 2，得分是 0.5×3+2×0=1.5。


def indexer_loss(selection: Selection, attended: Tensor, real: Tensor | None) -> Tensor:
    """Teach the scores to follow `attended` (batch, length, entries), the attention's weights."""
    # 【结构层】 索引器的训练目标。它交出去的只是编号，编号不可导，语言建模的损失到不了这里；没有这一项，
    # 索引器就永远停在随机初始化。做法沿用 DeepSeek-V3.2：让它模仿注意力实际给出的权重。
    target = F.normalize(attended.gather(2, selection.picks), p=1, dim=-1)
    # 【数据流层】 target.dtype=torch.float32 | requires_grad=False
    # 【算法层】 各头的注意力权重已经相加，再在选中的条目之间归一化。看不到任何条目的词元得到全零，不产生损失。
    divergence = F.kl_div(selection.scores.log_softmax(dim=-1), target, reduction="none").sum(-1)
    # 【数据流层】 divergence.shape=(B, S) | dtype=torch.float32
    # 【算法层】 相对熵，两个分布相同时为 0。注意力给两个条目 0.9 和 0.1，索引器却各给一半，
    # 损失是 0.9×ln(0.9/0.5)+0.1×ln(0.1/0.5)≈0.368。
    if real is None:
        return divergence.mean()
    return (divergence * real).sum() / real.sum().clamp(min=1)
