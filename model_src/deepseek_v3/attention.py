"""Multi-head latent attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.layers.cache import SequenceBuffer
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import apply_rope


class MLA(nn.Module):
    # 【结构层】 多头潜在注意力（MLA）。生成长文本时，瓶颈是每一步都要读一遍的键值缓存。
    # 分组查询注意力靠让几个头共用键向量和值向量来省缓存；这里每个头仍有自己的一份，
    # 但它们都由同一个低维潜向量线性展开，所以只需缓存潜向量，外加一小段各头共用的旋转键。
    # 【算法层】 每层每个词元缓存多少个数？671b：展开后是 128×(192+128)=40960，这里是 512+64=576，
    # 相差 40960/576≈71.1 倍。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，T=total，H=self.n_heads，D=self.config.hidden_size，
    # C=self.rank，Cq=self.config.q_lora_rank，Dn=self.nope_dim，Dr=self.rope_dim，Dv=self.v_dim
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.config = config
        self.n_heads, self.rank = config.num_attention_heads, config.kv_lora_rank
        self.nope_dim, self.rope_dim = config.qk_nope_head_dim, config.qk_rope_head_dim
        self.qk_dim, self.v_dim = self.nope_dim + self.rope_dim, config.v_head_dim
        self.scale = config.softmax_scale
        dim, heads = config.hidden_size, self.n_heads
        self.q_a_proj = nn.Linear(dim, config.q_lora_rank, bias=False)
        self.q_a_layernorm = RMSNorm(config.q_lora_rank)
        self.q_b_proj = nn.Linear(config.q_lora_rank, heads * self.qk_dim, bias=False)
        # 【结构层】 查询向量走低秩投影：a 降维，b 升维。它不进缓存，压缩是为了减少训练时的激活内存，
        # 参数也少得多。671b：7168×1536+1536×24576=48,758,784，直接投影则要 7168×24576=176,160,768。
        self.kv_a_proj_with_mqa = nn.Linear(dim, self.rank + self.rope_dim, bias=False)
        # 【结构层】 一个矩阵同时给出潜向量和旋转键。名字里的 mqa 指旋转键：像多查询注意力那样，所有头共用一份。
        self.kv_a_layernorm = RMSNorm(self.rank)
        # 【工程层】 名字沿用权重文件，实际是均方根归一化。两个潜向量的归一化不读 rms_norm_eps，固定用默认值，
        # transformers 也是如此。
        self.kv_b_proj = nn.Linear(self.rank, heads * (self.nope_dim + self.v_dim), bias=False)
        # 【结构层】 展开矩阵，按头排列，每个头先是键向量的 nope_dim 行，再是值向量的 v_dim 行。
        # 它后面不能有激活函数，矩阵吸收全靠它是线性的。
        self.o_proj = nn.Linear(heads * self.v_dim, dim, bias=False)

    def forward(
        self,
        x: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor | None,
        cache: SequenceBuffer | None = None,
    ) -> Tensor:
        # 【数据流层】 cos.shape=(B, S, Dr//2) | dtype=torch.float32
        batch, length, _ = x.shape
        total = length if cache is None else cache.length + length
        # 【结构层】 length 个新词元提问，连同缓存一共 total 个词元可供查看。训练时两者相等；
        # 逐个词元解码时 length 是 1。
        q_latent = self.q_a_layernorm(self.q_a_proj(x))
        # 【数据流层】 q_latent.shape=(B, S, Cq) | dtype=model
        q = self.q_b_proj(q_latent).view(batch, length, self.n_heads, self.qk_dim).transpose(1, 2)
        # 【数据流层】 q.shape=(B, H, S, Dn+Dr) | dtype=model
        # 【工程层】 先拆出头，再交换轴。直接 view 成头在前的形状也不会报错，却会把不同词元的分量混进同一个头。
        q_nope, q_rope = q.split([self.nope_dim, self.rope_dim], dim=-1)
        # 【数据流层】 q_nope.shape=(B, H, S, Dn) | dtype=model
        # 【算法层】 解耦旋转位置编码：只有一段分量做旋转位置编码（RoPE）。若整个键向量都旋转，
        # 查询向量和展开矩阵之间就隔着一个随键的位置而变的旋转，两者无法预先相乘。于是分工：
        # 不旋转的一段留给矩阵吸收，位置交给另一小段。
        q_rope = apply_rope(q_rope, cos, sin)
        # 【数据流层】 q_rope.shape=(B, H, S, Dr) | dtype=model
        latent, k_rope = self.kv_a_proj_with_mqa(x).split([self.rank, self.rope_dim], dim=-1)
        # 【数据流层】 latent.shape=(B, S, C) | dtype=model
        latent = self.kv_a_layernorm(latent)
        # 【算法层】 只归一化潜向量，旋转键不参与。归一化是非线性的，放在缓存之前做完，
        # 此后到键向量和值向量就只剩线性变换。
        k_rope = apply_rope(k_rope.unsqueeze(1), cos, sin).squeeze(1)
        # 【数据流层】 k_rope.shape=(B, S, Dr) | dtype=model
        # 【算法层】 旋转键没有头这一维。它按自己的绝对位置转好再存，以后无论谁来查看都不必重转。
        memory = torch.cat((latent, k_rope), dim=-1)
        # 【数据流层】 memory.shape=(B, S, C+Dr) | dtype=model
        if cache is not None:
            memory = cache.append(memory)
            # 【数据流层】 memory.shape=(B, T, C+Dr) | dtype=model
            # 【算法层】 这就是键值缓存的全部内容，大小与头数无关。671b：61 层、131072 个词元、每个数 2 字节，
            # 合 576×61×131072×2/2^30≈8.58 GiB。
        attend = self.attend_absorbed if self.should_absorb(length, total) else self.attend_plain
        heads = attend(q_nope, q_rope, memory, mask)
        # 【数据流层】 heads.shape=(B, H, S, Dv) | dtype=model
        out: Tensor = self.o_proj(heads.transpose(1, 2).flatten(2))
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 各头的结果首尾相接，再投影回残差流的宽度；头与头到这里才发生混合。
        return out

    def should_absorb(self, length: int, total: int) -> bool:
        # 【结构层】 两种算法只是矩阵连乘的结合顺序不同。下面数一数每个头各要做多少次乘加，取少的那个。
        if self.config.attention_form != "auto":
            return self.config.attention_form == "absorbed"
        expansion = self.rank * (self.nope_dim + self.v_dim)
        plain = total * expansion + length * total * (self.qk_dim + self.v_dim)
        # 【算法层】 展开形式：全部 total 个词元都得展开一遍，但之后每对词元的计算便宜。
        # 671b：每对 192+128=320 次。
        absorbed = length * expansion + length * total * (2 * self.rank + self.rope_dim)
        # 【算法层】 吸收形式：只变换 length 个新词元，但每对词元都在较宽的潜空间里计算。
        # 671b：每对 2×512+64=1088 次。
        return total > length and absorbed < plain
        # 【算法层】 所以预填充用展开形式，解码用吸收形式。671b：上下文很长时，
        # 分界在一次送入 512×256/(1088-320)≈170.7 个新词元处。

    def attend_plain(
        self, q_nope: Tensor, q_rope: Tensor, memory: Tensor, mask: Tensor | None
    ) -> Tensor:
        # 【结构层】 展开形式，即论文里的写法：先还原出每个头的键向量和值向量，再做普通的多头注意力。
        # 【数据流层】 memory.shape=(B, T, C+Dr) | dtype=model
        latent, k_rope = memory.split([self.rank, self.rope_dim], dim=-1)
        expanded = self.kv_b_proj(latent).unflatten(-1, (self.n_heads, -1)).transpose(1, 2)
        # 【数据流层】 expanded.shape=(B, H, T, Dn+Dv) | dtype=model，用完即弃，不进缓存
        k_nope, v = expanded.split([self.nope_dim, self.v_dim], dim=-1)
        # 【数据流层】 v.shape=(B, H, T, Dv) | dtype=model
        k = torch.cat((k_nope, k_rope.unsqueeze(1).expand(-1, self.n_heads, -1, -1)), dim=-1)
        # 【数据流层】 k.shape=(B, H, T, Dn+Dr) | dtype=model
        # 【算法层】 拼接之后的点积等于两段点积之和。旋转键虽然共用，各头的 q_rope 不同，
        # 对距离的偏好仍然可以不同。
        q = torch.cat((q_nope, q_rope), dim=-1)
        if v.is_cpu and self.v_dim < self.qk_dim:
            v = F.pad(v, (0, self.qk_dim - self.v_dim))
            # 【工程层】 CPU 上的融合内核要求值向量与键向量等宽，否则会退回通用实现，把整个分数矩阵写进内存。
            # 补零不改变前面的分量，多算几列反而快得多。
        causal = mask is None and q.shape[2] > 1
        # 【工程层】 is_causal 把三角形对齐在左上角，只适用于没有历史的情形。解码一个词元时若打开它，
        # 这个词元就只能看到序列的第一个词元。
        heads = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=self.scale)
        # 【算法层】 o=softmax(q·kᵀ×scale)·v，o对应heads。点积的标准差随维数的平方根增长，scale 把它压回去，
        # 免得 softmax 饱和；其中还含有 YaRN 的修正，所以不能用函数默认的缩放。
        return heads[..., : self.v_dim]
        # 【数据流层】 shape=(B, H, S, Dv) | dtype=model

    def attend_absorbed(
        self, q_nope: Tensor, q_rope: Tensor, memory: Tensor, mask: Tensor | None
    ) -> Tensor:
        # 【结构层】 吸收形式：不把成千上万个潜向量展开，而是把少数几个查询向量搬进潜空间。从计算上看，
        # 这就是多查询注意力：所有头读同一份 memory。
        per_head = self.kv_b_proj.weight.view(self.n_heads, -1, self.rank)
        w_key, w_value = per_head.split([self.nope_dim, self.v_dim], dim=1)
        # 【数据流层】 w_key.shape=(H, Dn, C) | dtype=model
        # 【数据流层】 w_value.shape=(H, Dv, C) | dtype=model
        # 【工程层】 两者都只是 kv_b_proj 权重的视图，没有新参数，
        # 所以同一份权重、同一份缓存可以随时换用另一种形式。
        q_absorbed = torch.einsum("bhsn,hnc->bhsc", q_nope, w_key)
        # 【数据流层】 q_absorbed.shape=(B, H, S, C) | dtype=model
        # 【算法层】 q·(W·c)=(Wᵀ·q)·c，q对应q_nope，W对应w_key，c对应memory 中的潜向量。
        # 左边每个历史词元都要乘一次矩阵，右边只乘一次。
        q = torch.cat((q_absorbed, q_rope), dim=-1) * self.scale
        # 【数据流层】 q.shape=(B, H, S, C+Dr) | dtype=model
        # 【算法层】 向量变宽了，点积的值却没变，所以仍用原来的 scale，不能按新的宽度重算。
        scores = (q.flatten(1, 2) @ memory.mT).unflatten(1, (self.n_heads, -1))
        # 【数据流层】 scores.shape=(B, H, S, T) | dtype=model
        # 【工程层】 把头并入查询向量的行，一次矩阵乘法只读一遍缓存。若保留头这一维去广播，
        # 批大小超过 1 时 matmul 会为每个头复制一份缓存。
        if mask is not None:
            scores = scores.masked_fill(~mask, -torch.inf)
            # 【算法层】 在 softmax 之前填负无穷，被遮住的权重恰好为 0，其余权重的和仍是 1。
        probs = scores.softmax(dim=-1, dtype=torch.float32).to(memory.dtype)
        # 【数据流层】 probs.shape=(B, H, S, T) | dtype=model
        mixed = (probs.flatten(1, 2) @ memory[..., : self.rank]).unflatten(1, (self.n_heads, -1))
        # 【数据流层】 mixed.shape=(B, H, S, C) | dtype=model
        # 【算法层】 Σ_j p_j×(W·c_j)=W·(Σ_j p_j×c_j)，p对应probs，W对应w_value，c对应memory 中的潜向量。
        # 值向量一侧同理：先对潜向量加权平均，最后只展开这一个结果。
        return torch.einsum("bhsc,hvc->bhsv", mixed, w_value)
        # 【数据流层】 shape=(B, H, S, Dv) | dtype=model
