"""DeepSeek-V4: the decoder layer and the whole model."""

from contextlib import nullcontext
from typing import cast

import torch
from torch import Tensor, nn

from model_src.deepseek_v4.attention import Attention
from model_src.deepseek_v4.cache import LayerState, Timeline, take
from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.deepseek_v4.hyper import HyperConnection, HyperHead
from model_src.deepseek_v4.moe import MoE
from model_src.deepseek_v4.rope import turns_at
from model_src.layers.cache import Cache
from model_src.layers.causal_lm import CausalLM, Output, check_inputs
from model_src.layers.loss import next_token_loss
from model_src.layers.matvec import Linear
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import RotaryEmbedding

# The streams, and the indexer's loss if it is learning.
LayerOutput = tuple[Tensor, Tensor | None]


class DeepseekV4(CausalLM):
    # 【结构层】 DeepSeek-V4：为百万词元的上下文设计的混合专家模型。与 DeepSeek-V3 相比，大的改动有两处：
    # 注意力沿序列方向压缩历史，压缩稀疏注意力（CSA）与重度压缩注意力（HCA）逐层交替；
    # 残差连接换成流形约束超连接（mHC），一条残差流变成几条。
    # 【结构层】 flash：共 284,332,230,231 个参数，每个词元的激活参数是 13,799,622,231 个。
    # 发布的模型另有一个多词元预测模块，这里没有实现，也未计入。
    # 【数据流层】 图例：B=input_ids.shape[0]，S=input_ids.shape[1]，D=self.config.hidden_size，
    # V=self.config.vocab_size，Hc=self.config.hc_mult
    config: DeepseekV4Config

    def __init__(self, config: DeepseekV4Config) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.near_rotary = RotaryEmbedding(config.qk_rope_head_dim, config.rope_theta)
        self.far_rotary = RotaryEmbedding(
            config.qk_rope_head_dim, config.compress_rope_theta, config.yarn
        )
        # 【结构层】 旋转位置编码（RoPE）有两套频率，按层选用。带压缩器的层里，
        # 连窗口内的词元也用看远处的那一套：同一个查询向量要同时与两者做点积，频率必须一致。
        self.layers = nn.ModuleList(
            DecoderLayer(config, index) for index in range(config.num_hidden_layers)
        )
        # 【结构层】 各层的构造不尽相同，由层号查 layer_types 决定。两种压缩交替，一层细看挑中的几处，
        # 下一层粗看全文。
        self.hc_head = HyperHead(config)
        # 【结构层】 输出头只接受一个向量，所以最后要把几条残差流合回一条。
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.lm_head = Linear(config.hidden_size, config.vocab_size, bias=False)
        # 【结构层】 输出头与词元嵌入没有权重绑定。模型一小，这两张表就成了大头。
        # nanowhale：各有 129280×320=41,369,600 个参数，合起来占四分之三。
        self.init_matrices(config.initializer_range)

    def new_cache(self) -> Cache[LayerState]:
        return Cache([LayerState() for _ in self.layers])
        # 【算法层】 缓存不再是每个词元一条。flash：上下文有 1048576 个词元、每个数 2 字节时，
        # 压缩条目合 3440×1048576×2/2^30≈6.72 GiB，见 LayerState。

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache[LayerState] | None = None,
        last_only: bool = False,
    ) -> Output:
        past = 0 if cache is None else cache.length
        check_inputs(input_ids, attention_mask, labels, past, last_only)
        decoding = cache is not None and not torch.is_grad_enabled()
        with torch.inference_mode() if decoding else nullcontext():
            # 【工程层】 解码时一层要调用几百个很小的算子。no_grad 之下，它们仍要登记视图关系和版本号，
            # inference_mode 连这些也省掉。输出头留在外面，交给调用方的 logits 才是可以原地修改的普通张量。
            if attention_mask is None:
                positions = torch.arange(past, past + input_ids.shape[1], device=input_ids.device)
                timeline = Timeline(past, positions.expand_as(input_ids), None)
                streams, losses = self.run_layers(input_ids, timeline, cache)
                hidden = self.hc_head(streams[:, -1:] if last_only else streams)
                # 【工程层】 生成只需要最后一个位置，先切片，再合并残差流、过输出头。
            else:
                hidden, losses = self.run_padded(input_ids, attention_mask.bool(), past, cache)
                hidden = hidden[:, -1:] if last_only else hidden
        logits = self.lm_head(self.norm(hidden))
        if labels is None:
            return Output(logits)
        lm_loss = next_token_loss(logits, labels, attention_mask)
        # 【数据流层】 logits.shape=(B, S, V) | dtype=model
        loss = lm_loss + torch.stack(losses).mean() if losses else lm_loss
        # 【算法层】 训练时加上各层索引器损失的平均。两项的梯度互不相通：前一项到不了索引器，
        # 后一项出不了索引器，所以直接相加，不设系数。
        return Output(logits, loss, lm_loss)

    def run_padded(
        self, input_ids: Tensor, mask: Tensor, past: int, cache: Cache[LayerState] | None
    ) -> tuple[Tensor, list[Tensor]]:
        # 【结构层】 有填充时，光在注意力里遮住它是不够的：填充词元会被压进条目，还会挪动块的边界，
        # 同一句话垫得多少不同，结果就不同。所以先把每行的真实词元挪到最前面，算完再放回原位。
        before, real = mask[:, :past], mask[:, past:]
        order = (~real).int().argsort(dim=1, stable=True)
        # 【数据流层】 order.shape=(B, S) | dtype=torch.int64
        # 【算法层】 掩码 0、0、1、1、1 得到顺序 2、3、4、0、1。填充词元排到了最后，
        # 因果规则自然使真实词元看不到它们。
        positions = before.sum(1, keepdim=True) + torch.arange(real.shape[1], device=mask.device)
        # 【数据流层】 positions.shape=(B, S) | dtype=torch.int64
        # 【算法层】 每行接着自己已有的真实词元往下数。
        timeline = Timeline(past, positions, real.gather(1, order))
        # 【结构层】 掩码跟着一起重排。各层仍要知道谁是填充词元：它们不进缓存，不计入专家的负载，
        # 也不计入索引器的损失。
        streams, losses = self.run_layers(input_ids.gather(1, order), timeline, cache)
        hidden = take(self.hc_head(streams), order.argsort(dim=1))
        # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
        return hidden.masked_fill(~real.unsqueeze(-1), 0), losses
        # 【算法层】 填充词元排在最后时看到了整句话。把它们的输出清零，放回原位后才不会带着未来的信息。

    def run_layers(
        self, input_ids: Tensor, timeline: Timeline, cache: Cache[LayerState] | None
    ) -> tuple[Tensor, list[Tensor]]:
        dim = max(self.config.head_dim, self.config.index_head_dim)
        near = turns_at(self.near_rotary, timeline.positions, dim)
        far = turns_at(self.far_rotary, timeline.positions, dim)
        # 【数据流层】 far.shape=(B, S, 1, dim//2) | dtype=torch.complex64，每次前向传播只算一次，各层共用
        embedded = self.embed_tokens(input_ids).float()
        # 【工程层】 残差流始终用 float32，只在交给子层时才降到模型的精度。它每过一个子层都要整个重新混合，
        # 不再只是加上一项，用半精度就每次都要舍入。
        streams = embedded.unsqueeze(2).expand(-1, -1, self.config.hc_mult, -1)
        # 【数据流层】 streams.shape=(B, S, Hc, D) | dtype=torch.float32
        # 【算法层】 几条残差流起初完全相同，都是词元嵌入。各条流的写系数不同，过了第一个子层就分开了。
        losses = []
        for index, layer in enumerate(self.layers):
            turns = near if self.config.layer_types[index] == "window" else far
            # 【算法层】 底数越大，慢的分量转得越慢，能分辨的距离越远。flash：最慢的一对转一圈，
            # 在只有窗口的层里要 2π×10000^(62/64)≈47117 个位置，在其余的层里要 2π×160000^(62/64)×16≈1.1e7 个。
            state = None if cache is None else cache.layers[index]
            output = self.run_layer(layer, streams, input_ids, turns, timeline, cache=state)
            # 【结构层】 词元编号一路传进各层，哈希路由要用它查表。
            streams, loss = cast(LayerOutput, output)
            # 【数据流层】 streams.shape=(B, S, Hc, D) | dtype=torch.float32
            if loss is not None:
                losses.append(loss)
        if cache is not None:
            cache.length += input_ids.shape[1]
        return streams, losses


class DecoderLayer(nn.Module):
    # 【结构层】 解码层：仍是先注意力、后前馈网络，仍用前置归一化。变的是子层与主干的接法：
    # 原来是“取出来，加回去”，现在是从几条残差流里读出一个向量，算完再分给各条流。两个子层各有一套超连接。
    def __init__(self, config: DeepseekV4Config, index: int) -> None:
        super().__init__()
        self.config = config
        self.attn_hc = HyperConnection(config)
        self.input_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = Attention(config, config.layer_types[index])
        self.ffn_hc = HyperConnection(config)
        self.post_attention_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.mlp = MoE(config, hashed=index < config.num_hash_layers)
        # 【结构层】 注意力的种类和路由的种类互不相干。flash：编号为 2 的层既用压缩稀疏注意力，又用哈希路由。

    def forward(
        self,
        streams: Tensor,
        input_ids: Tensor,
        turns: Tensor,
        timeline: Timeline,
        cache: LayerState | None,
    ) -> LayerOutput:
        x, post, mix = self.attn_hc(streams)
        # 【数据流层】 x.shape=(B, S, D) | dtype=model
        context, loss = self.self_attn(self.input_layernorm(x), turns, timeline, cache)
        # 【数据流层】 context.shape=(B, S, D) | dtype=model
        # 【算法层】 整层之中，词元只在这一步交换信息；超连接混合的是同一个词元的几条流。
        streams = self.attn_hc.write(streams, context, post, mix)
        # 【数据流层】 streams.shape=(B, S, Hc, D) | dtype=torch.float32
        x, post, mix = self.ffn_hc(streams)
        update = self.mlp(self.post_attention_layernorm(x), input_ids, timeline.real)
        # 【数据流层】 update.shape=(B, S, D) | dtype=model
        return self.ffn_hc.write(streams, update, post, mix), loss
