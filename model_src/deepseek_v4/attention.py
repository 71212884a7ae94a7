"""Attention over a sliding window and compressed entries, with one shared key-value head."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v4.cache import LayerState, Timeline, take
from model_src.deepseek_v4.compressor import Compressor
from model_src.deepseek_v4.config import DeepseekV4Config, LayerType
from model_src.deepseek_v4.indexer import Indexer, chunk_size, indexer_loss
from model_src.deepseek_v4.rope import rotate
from model_src.layers.matvec import Linear, decoding_one, matvecs
from model_src.layers.norm import RMSNorm, rms_normalize


class Attention(nn.Module):
    # 【结构层】 DeepSeek-V4 的注意力：近处看原文，远处看摘要。三种层都有滑动窗口，区别在远处：
    # 压缩稀疏注意力（CSA）压得轻，只看索引器选中的条目；重度压缩注意力（HCA）压得狠，全部都看；
    # 还有的层不看远处。
    # 【算法层】 flash：上下文有 1048576 个词元时，一个词元在压缩稀疏注意力里看 128+512=640 个向量，
    # 在重度压缩注意力里看 128+1048576/128=8320 个。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，H=self.n_heads，Dh=self.head_dim，
    # D=self.config.hidden_size，Cq=self.config.q_lora_rank，G=self.config.o_groups，Co=self.config.o_lora_rank，
    # T=min(timeline.past, self.window-1)+x.shape[1]，C=total，K=min(self.config.index_topk, C)，
    # Q=q.shape[1]，M=memory.shape[1]，Tq=last-first，Cv=reach
    def __init__(self, config: DeepseekV4Config, kind: LayerType) -> None:
        super().__init__()
        self.config, self.window = config, config.sliding_window
        self.n_heads, self.head_dim = config.num_attention_heads, config.head_dim
        self.ratio = config.csa_ratio if kind == "csa" else config.hca_ratio
        dim, width = config.hidden_size, self.n_heads * self.head_dim
        self.q_a_proj = Linear(dim, config.q_lora_rank, bias=False)
        self.q_a_norm = RMSNorm(config.q_lora_rank, config.rms_norm_eps)
        self.q_b_proj = Linear(config.q_lora_rank, width, bias=False)
        # 【结构层】 查询向量走低秩投影，与 DeepSeek-V3 相同。flash：各头合起来有 64×512=32768 维，
        # 是隐藏维度的 8 倍。缓存里只有一个头，表达能力就靠又多又宽的查询向量来补。
        self.kv_proj = Linear(dim, self.head_dim, bias=False)
        # 【结构层】 每个词元只产生一个向量，所有头共用，既当键向量又当值向量。多查询注意力还要存两个，
        # 这里再省一半；也没有多头潜在注意力那样的展开矩阵。
        self.kv_norm = RMSNorm(self.head_dim, config.rms_norm_eps)
        self.sinks = nn.Parameter(torch.zeros(self.n_heads))
        # 【结构层】 注意力汇：每个头一个可学习的分数，代表“哪个都不看”这个选项。
        self.o_a_proj = nn.Linear(
            width // config.o_groups, config.o_groups * config.o_lora_rank, bias=False
        )
        # 【工程层】 这个线性层只用来存放权重，从不直接调用：它是各组的矩阵上下叠在一起，与权重文件的排法一致。
        self.o_b_proj = Linear(config.o_groups * config.o_lora_rank, dim, bias=False)
        self.compressor = (
            None
            if kind == "window"
            else Compressor(config, self.head_dim, self.ratio, overlap=kind == "csa")
        )
        self.indexer = Indexer(config) if kind == "csa" else None

    def forward(
        self,
        x: Tensor,
        turns: Tensor,
        timeline: Timeline,
        cache: LayerState | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output, and in training the indexer's loss."""
        state = cache or LayerState()
        # 【结构层】 不带缓存，就等于带一份用完即弃的空缓存。训练、预填充和解码因此共用同一套压缩的代码。
        q_latent = self.q_a_norm(self.q_a_proj(x))
        # 【数据流层】 q_latent.shape=(B, S, Cq) | dtype=model
        q = self.q_b_proj(q_latent).unflatten(-1, (self.n_heads, self.head_dim))
        q = rotate(rms_normalize(q.float(), self.config.rms_norm_eps), turns)
        # 【数据流层】 q.shape=(B, S, H, Dh) | dtype=torch.float32
        # 【算法层】 每个头再做一次不带增益的均方根归一化。点积的两边都归一化过，分数就有了上界，
        # 不会在训练中失控。flash：键向量的增益为 1 时，缩放后的分数不超过 512/√512≈22.6。
        # 【工程层】 归一化和旋转都要在 float32 里算，开头转一次，两步之间就不必来回转换。
        kv = rotate(self.kv_norm(self.kv_proj(x)).unsqueeze(2), turns).squeeze(2)
        # 【数据流层】 kv.shape=(B, S, Dh) | dtype=model
        recent = state.window.extend(kv, self.window - 1, timeline.real)
        # 【数据流层】 recent.shape=(B, T, Dh) | dtype=model
        # 【算法层】 窗口不只是为了看清近处。还没凑满一块的词元不在任何条目里，只能从窗口看到。
        # flash：窗口与最大的压缩比都是 128，所以不留盲区。
        entries, selection, loss = kv[:, :0], None, None
        if self.compressor is not None:
            entries = self.compressor(x, timeline, state.compressor)
        if self.indexer is not None:
            selection = self.indexer(x, q_latent, turns, timeline, state.indexer)
        picks = None if selection is None else selection.picks
        if x.shape[1] == 1:
            heads = self.attend_one(q, recent, entries, picks, timeline)
        else:
            heads, attended = self.attend_many(q, recent, entries, picks, timeline)
            if selection is not None and attended is not None:
                loss = indexer_loss(selection, attended, timeline.real)
        heads = rotate(heads, turns.conj()).type_as(q_latent)
        # 【数据流层】 heads.shape=(B, S, H, Dh) | dtype=model
        # 【算法层】 键向量转过了，值向量是同一个向量，也就跟着带上了绝对位置。按查询向量的位置反向转回去，
        # 剩下的只有相对距离：位置 1000 读位置 997，与位置 10 读位置 7，内容都只转了 997-1000=-3 个位置的角度。
        return self.project_out(heads), loss

    def attend_one(
        self, q: Tensor, recent: Tensor, entries: Tensor, picks: Tensor | None, timeline: Timeline
    ) -> Tensor:
        # 【结构层】 解码一个词元：把要看的向量取出来，放在一起。
        total = entries.shape[1]
        if picks is not None:
            entries = take(entries, picks[:, 0])
            # 【数据流层】 entries.shape=(B, K, Dh) | dtype=model
            # 【算法层】 稀疏省下的计算就在这里：不论上下文多长，参加注意力的条目至多 index_topk 个。
        visible = None
        # 【工程层】 没有填充就不必建掩码：缓存里留下的，正好都是这个词元可以看的。
        if timeline.real is not None:
            numbers = torch.arange(total, device=q.device) if picks is None else picks
            far = numbers < timeline.completed(self.ratio)
            near = self.window_mask(timeline.positions, recent.shape[1])
            visible = torch.cat((near, far), dim=-1)
        memory = torch.cat((recent, entries), dim=1)
        return self.attend(q, memory.float() if q.is_cpu else memory, visible)[0]
        # 【工程层】 CPU 上的 bfloat16 矩阵乘法，每次调用都有一笔不小的固定开销。这里的矩阵很小，
        # 先转成 float32 再乘反而更快。

    def attend_many(
        self,
        queries: Tensor,
        recent: Tensor,
        entries: Tensor,
        picks: Tensor | None,
        timeline: Timeline,
    ) -> tuple[Tensor, Tensor | None]:
        """Also return, if the indexer is learning, the weight that each entry received."""
        # 【结构层】 一次处理许多词元：切成小段，每段只与自己够得着的向量相乘。
        total, held = entries.shape[1], recent.shape[1] - queries.shape[1]
        far = torch.arange(total, device=queries.device) < timeline.completed(self.ratio)
        # 【数据流层】 far.shape=(B, S, C) | dtype=torch.bool
        if picks is not None:
            far = far & torch.zeros_like(far).scatter(2, picks, True)
            # 【工程层】 每个词元选的条目不同，逐个取出来就得为每个词元复制一份。这里改用掩码，结果相同，
            # 代价是落选的条目也算了分数：预填充要真正稀疏，需要专门的内核。
        learning = self.training and torch.is_grad_enabled() and picks is not None
        outputs, attended, start = [], [], 0
        for q in queries.split(chunk_size(queries), dim=1):
            end = start + q.shape[1]
            first, last = max(held + start - self.window + 1, 0), held + end
            # 【工程层】 只切出这一段的窗口覆盖的列。若先算出整个方阵再遮住，
            # 窗口部分的计算量就成了序列长度的平方。flash：2048 个词元在 CPU 上按 128 个一段，
            # 每个词元至多算 128+127=255 列，而不是 2048 列。
            reach = min((timeline.past + end) // self.ratio, total)
            memory = torch.cat((recent[:, first:last], entries[:, :reach]), dim=1)
            # 【数据流层】 memory.shape=(B, Tq+Cv, Dh) | dtype=model
            # 【算法层】 原文和摘要进同一个 softmax，直接竞争权重，并不是两路注意力各算各的再相加。
            near = self.window_mask(timeline.positions[:, start:end], last - first)
            # 【数据流层】 near.shape=(B, Q, Tq) | dtype=torch.bool
            heads, probs = self.attend(q, memory, torch.cat((near, far[:, start:end, :reach]), -1))
            outputs.append(heads)
            if learning:
                received = probs.detach()[..., last - first :].sum(dim=2)
                # 【数据流层】 received.shape=(B, Q, Cv) | dtype=torch.float32 | requires_grad=False
                attended.append(F.pad(received, (0, total - reach)))
            start = end
        return torch.cat(outputs, dim=1), torch.cat(attended, dim=1) if learning else None

    def window_mask(self, positions: Tensor, columns: int) -> Tensor:
        """What tokens at `positions` see of the `columns` tokens that end with the last of them."""
        keys = positions[:, -1:, None] + torch.arange(1 - columns, 1, device=positions.device)
        # 【数据流层】 keys.shape=(B, 1, columns) | dtype=torch.int64
        distance = positions.unsqueeze(-1) - keys
        return (distance >= 0) & (distance < self.window) & (keys >= 0)
        # 【算法层】 三个条件依次是：不看未来，不出窗口，不看句首之前的空位。窗口为 128 时，
        # 位置 200 看到的是从 200-128+1=73 到它自己。

    def attend(self, q: Tensor, memory: Tensor, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        products = q.type_as(memory).flatten(1, 2).bmm(memory.mT)
        # 【工程层】 把头并入查询向量的行，一次矩阵乘法只读一遍 memory，不必为每个头复制一份。
        scores = products.view(*q.shape[:3], -1).float() * self.head_dim**-0.5
        # 【数据流层】 scores.shape=(B, Q, H, M) | dtype=torch.float32
        if visible is not None:
            scores = scores.masked_fill(~visible.unsqueeze(2), -torch.inf)
        sinks = self.sinks.float().unsqueeze(1).expand(*scores.shape[:3], 1)
        # 【数据流层】 sinks.shape=(B, Q, H, 1) | dtype=torch.float32
        probs = torch.cat((scores, sinks), dim=-1).softmax(dim=-1)[..., :-1]
        # 【数据流层】 probs.shape=(B, Q, H, M) | dtype=torch.float32
        # 【算法层】 普通的 softmax 必须把权重分完，哪怕没有一个词元相关。注意力汇参加归一化，随后被丢掉，
        # 权重之和于是可以小于 1：两个词元的分数都是 0、汇的分数是 2，它们一共只得到 2/(2+exp(2))≈0.213。
        heads = probs.type_as(memory).flatten(1, 2).bmm(memory).view_as(q)
        # 【数据流层】 heads.shape=(B, Q, H, Dh) | dtype=memory.dtype
        # 【算法层】 o=Σ_j p_j×m_j，o对应heads，p对应probs，m对应memory。打分用的是 memory，取出的也是它。
        return heads, probs

    def project_out(self, heads: Tensor) -> Tensor:
        # 【结构层】 分组输出投影：各组先用自己的矩阵降维，拼起来再投影一次。
        # flash：直接投影要 32768×4096=134,217,728 个参数，分成 8 组后是 8×4096×1024+8192×4096=67,108,864 个。
        groups = self.config.o_groups
        grouped = heads.flatten(2).unflatten(2, (groups, -1))
        # 【数据流层】 grouped.shape=(B, S, G, H*Dh//G) | dtype=model
        weight = self.o_a_proj.weight.unflatten(0, (groups, -1))
        # 【数据流层】 weight.shape=(G, Co, H*Dh//G) | dtype=model
        if decoding_one(heads.flatten(2)):
            reduced = matvecs(weight.unbind(), grouped[0, 0])[None, None]
            # 【工程层】 einsum 要先整理各个轴，再调用批量矩阵乘法。只有一个词元时，逐组直接乘更快。
        else:
            reduced = torch.einsum("bsgi,goi->bsgo", grouped, weight)
            # 【数据流层】 reduced.shape=(B, S, G, Co) | dtype=model
            # 【算法层】 相当于乘一个分块对角矩阵，组与组互不相干，到下一步才混合。
        out: Tensor = self.o_b_proj(reduced.flatten(2))
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        return out
