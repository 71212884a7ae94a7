"""DeepSeek-V3: the decoder layer, the multi-token prediction module and the whole model."""

import torch
from torch import Tensor, nn

from model_src.deepseek_v3.attention import MLA
from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.deepseek_v3.moe import MoE
from model_src.layers.cache import Cache, SequenceBuffer
from model_src.layers.causal_lm import CausalLM, Output, check_inputs
from model_src.layers.loss import next_token_loss, shift_left
from model_src.layers.masks import causal_mask, token_positions
from model_src.layers.mlp import MLP
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import RotaryEmbedding


class DeepseekV3(CausalLM):
    # 【结构层】 DeepSeek-V3：只有解码器的 Transformer。词元嵌入之后是一叠解码层，最后归一化，由输出头打分。
    # 骨架是常见的，改动有四处：多头潜在注意力（MLA）缩小键值缓存，混合专家让每个词元只用一小部分参数，
    # 路由偏置均衡各专家的负载，多词元预测（MTP）让同一段文本提供更多训练信号。
    # 【结构层】 671b：共 671,026,404,352 个参数，每个词元的激活参数是 37,552,282,624 个，均不含多词元预测模块。
    # 【数据流层】 图例：B=input_ids.shape[0]，S=input_ids.shape[1]，T=past+S，D=self.config.hidden_size，
    # V=self.config.vocab_size，Dr=self.config.qk_rope_head_dim
    config: DeepseekV3Config

    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.rotary = RotaryEmbedding(config.qk_rope_head_dim, config.rope_theta, config.yarn)
        # 【结构层】 位置不加在词元嵌入上，而是由旋转位置编码（RoPE）在每一层的注意力里引入。
        self.layers = nn.ModuleList(
            DecoderLayer(config, dense=index < config.first_k_dense_replace)
            for index in range(config.num_hidden_layers)
        )
        # 【结构层】 671b：前 3 层是稠密层，后 58 层是混合专家层；61 层的注意力结构完全相同。
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        # 【结构层】 输出头与词元嵌入形状相同，但没有权重绑定。671b：各有 129280×7168=926,679,040 个参数。
        self.mtp = nn.ModuleList(
            PredictionModule(config) for _ in range(config.num_nextn_predict_layers)
        )
        # 【结构层】 多词元预测模块只在训练时运行，去掉它，主模型的输出不变。
        self.init_matrices(config.initializer_range)

    def new_cache(self) -> Cache[SequenceBuffer]:
        return Cache([SequenceBuffer() for _ in self.layers])
        # 【结构层】 每层一份缓存，各存各的潜向量和旋转键。

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache[SequenceBuffer] | None = None,
        last_only: bool = False,
    ) -> Output:
        past = 0 if cache is None else cache.length
        check_inputs(input_ids, attention_mask, labels, past, last_only)
        length = input_ids.shape[1]
        cos, sin = self.rotary(token_positions(input_ids, past, attention_mask))
        # 【数据流层】 cos.shape=(B, S, Dr//2) | dtype=torch.float32
        real = None if attention_mask is None else attention_mask[:, past:].bool()
        mask = None
        fused = past == 0 and self.config.attention_form != "absorbed"
        # 【工程层】 两种常见情形不必建掩码，前提是没有填充：从头预填充时，融合内核自带因果规则，
        # 还能跳过被遮住的那一半计算；解码一个词元时，全部历史本来就可见。
        if real is not None or (length > 1 and not fused):
            mask = causal_mask(input_ids, past, attention_mask)
            # 【数据流层】 mask.shape=(B, 1, S, T) | dtype=torch.bool
        hidden = self.embed_tokens(input_ids)
        # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
        # 【算法层】 按编号查表。与 2017 年的 Transformer 不同，结果不乘隐藏维度的平方根。
        for index, layer in enumerate(self.layers):
            state = None if cache is None else cache.layers[index]
            hidden = self.run_layer(layer, hidden, cos, sin, mask, real, cache=state)
            # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
        if cache is not None:
            cache.length += length
            # 【工程层】 这个长度由各层共用，一次前向传播只加一次；下次调用的位置和掩码都从它接着算。
        hidden = self.norm(hidden)
        # 【算法层】 各层只往残差流上加东西，从不归一化它本身，所以交给输出头之前要补做一次。
        if last_only:
            return Output(self.lm_head(hidden[:, -1:]))
            # 【工程层】 生成只需要最后一个位置，先切片再过输出头。
            # 671b：4096 个位置的 float32 logits 要占 4096×129280×4/2^30≈1.97 GiB。
        logits = self.lm_head(hidden)
        # 【数据流层】 logits.shape=(B, S, V) | dtype=model
        if labels is None:
            return Output(logits)
        loss = lm_loss = next_token_loss(logits, labels, real)
        if self.training and self.mtp and cache is None:
            mtp_loss = self.prediction_loss(hidden, input_ids, labels, real, cos, sin, mask)
            loss = lm_loss + self.config.mtp_loss_weight * mtp_loss
            # 【算法层】 L=L_0+λ×L_1，L对应loss，L_0对应lm_loss，λ对应mtp_loss_weight，L_1对应mtp_loss。
            # 附加项的梯度经 hidden 流回主模型，促使它为更远的词元提前做准备。
        return Output(logits, loss, lm_loss)

    def prediction_loss(
        self,
        hidden: Tensor,
        input_ids: Tensor,
        labels: Tensor,
        real: Tensor | None,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor | None,
    ) -> Tensor:
        # 【结构层】 多词元预测的损失。以“春眠不觉晓”为例：主模型在“春”处预测“眠”；
        # 第一个预测模块拿到“春”处的隐藏状态和真实的“眠”，预测“不”。它知道中间那个词元，所以因果链是完整的，
        # 并非隔空去猜。
        present = torch.ones_like(input_ids, dtype=torch.bool) if real is None else real
        losses = []
        for depth, module in enumerate(self.mtp, start=1):
            ahead = self.embed_tokens(shift_left(input_ids, depth, 0))
            # 【数据流层】 ahead.shape=(B, S, D) | dtype=model
            # 【算法层】 每个位置取它后面第 depth 个词元的嵌入。末尾空出的位置随便补一个编号：
            # 因果掩码使前面的位置看不到它们。
            counted = present & shift_left(present, depth, False)
            # 【数据流层】 counted.shape=(B, S) | dtype=torch.bool
            # 【算法层】 补出来的位置和填充词元一样，不计入专家的负载。
            hidden = self.run_layer(module, hidden, ahead, cos, sin, mask, counted)
            # 【算法层】 模块是串联的，上一个的输出是下一个的输入。角度表直接沿用：所有位置一起平移，
            # 相对距离不变。
            logits = self.lm_head(hidden)
            # 【数据流层】 logits.shape=(B, S, V) | dtype=model
            # 【结构层】 词元嵌入和输出头都借用主模型的，不另设参数。
            losses.append(next_token_loss(logits, labels, real, ahead=depth + 1))
        return torch.stack(losses).mean()
        # 【算法层】 对各个深度取平均，增加模块不会抬高附加项的总权重。


class DecoderLayer(nn.Module):
    # 【结构层】 解码层：先用注意力从上文收集信息，再用前馈网络逐词元加工。两个子层都是前置归一化：
    # 读残差流的一份归一化副本，把结果加回去。主干上只有加法，梯度可以从最后一层直通第一层。
    def __init__(self, config: DeepseekV3Config, dense: bool) -> None:
        super().__init__()
        self.dense = dense
        self.input_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = MLA(config)
        self.post_attention_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        # 【结构层】 名字的意思是“位于注意力之后”。它是前馈网络的前置归一化，并不是后置归一化。
        self.mlp = MLP(config.hidden_size, config.intermediate_size) if dense else MoE(config)

    def forward(
        self,
        x: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor | None,
        real: Tensor | None,
        cache: SequenceBuffer | None,
    ) -> Tensor:
        context: Tensor = self.self_attn(self.input_layernorm(x), cos, sin, mask, cache)
        # 【数据流层】 context.shape=(B, S, D) | dtype=model
        # 【算法层】 整层之中，词元只在这一步交换信息。
        x = x + context
        normed = self.post_attention_layernorm(x)
        update: Tensor = self.mlp(normed) if self.dense else self.mlp(normed, real)
        # 【数据流层】 update.shape=(B, S, D) | dtype=model
        return x + update


class PredictionModule(nn.Module):
    # 【结构层】 多词元预测模块：一个融合投影，加一个完整的混合专家解码层。发布的权重把它存为编号 61 的一层，
    # 但主模型并不经过它。推理时它还可以为推测解码起草词元，这里没有实现。
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.enorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.hnorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        # 【结构层】 两路输入一个来自嵌入表，一个来自网络深处，尺度不同，所以各自归一化之后再拼接。
        self.eh_proj = nn.Linear(2 * config.hidden_size, config.hidden_size, bias=False)
        self.layer = DecoderLayer(config, dense=False)
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps)

    def forward(
        self,
        hidden: Tensor,
        ahead: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor | None,
        real: Tensor | None,
        cache: SequenceBuffer | None,
    ) -> Tensor:
        joined = torch.cat((self.enorm(ahead), self.hnorm(hidden)), dim=-1)
        # 【数据流层】 joined.shape=(B, S, 2*D) | dtype=model
        # 【工程层】 嵌入在前，隐藏状态在后，与 transformers 一致。论文的公式 21 顺序相反；
        # 照论文的顺序拼接再加载权重，形状对得上，结果却是错的。
        hidden = self.layer(self.eh_proj(joined), cos, sin, mask, real, cache)
        # 【数据流层】 hidden.shape=(B, S, D) | dtype=model
        out: Tensor = self.norm(hidden)
        return out
