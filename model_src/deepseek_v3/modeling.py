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
    config: DeepseekV3Config

    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.rotary = RotaryEmbedding(config.qk_rope_head_dim, config.rope_theta, config.yarn)
        self.layers = nn.ModuleList(
            DecoderLayer(config, dense=index < config.first_k_dense_replace)
            for index in range(config.num_hidden_layers)
        )
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.mtp = nn.ModuleList(
            PredictionModule(config) for _ in range(config.num_nextn_predict_layers)
        )
        self.init_matrices(config.initializer_range)

    def new_cache(self) -> Cache[SequenceBuffer]:
        return Cache([SequenceBuffer() for _ in self.layers])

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
        real = None if attention_mask is None else attention_mask[:, past:].bool()
        mask = None
        fused = past == 0 and self.config.attention_form != "absorbed"
        if real is not None or (length > 1 and not fused):
            mask = causal_mask(input_ids, past, attention_mask)
        hidden = self.embed_tokens(input_ids)
        for index, layer in enumerate(self.layers):
            state = None if cache is None else cache.layers[index]
            hidden = self.run_layer(layer, hidden, cos, sin, mask, real, cache=state)
        if cache is not None:
            cache.length += length
        hidden = self.norm(hidden)
        if last_only:
            return Output(self.lm_head(hidden[:, -1:]))
        logits = self.lm_head(hidden)
        if labels is None:
            return Output(logits)
        loss = lm_loss = next_token_loss(logits, labels, real)
        if self.training and self.mtp and cache is None:
            mtp_loss = self.prediction_loss(hidden, input_ids, labels, real, cos, sin, mask)
            loss = lm_loss + self.config.mtp_loss_weight * mtp_loss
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
        present = torch.ones_like(input_ids, dtype=torch.bool) if real is None else real
        losses = []
        for depth, module in enumerate(self.mtp, start=1):
            ahead = self.embed_tokens(shift_left(input_ids, depth, 0))
            counted = present & shift_left(present, depth, False)
            hidden = self.run_layer(module, hidden, ahead, cos, sin, mask, counted)
            logits = self.lm_head(hidden)
            losses.append(next_token_loss(logits, labels, real, ahead=depth + 1))
        return torch.stack(losses).mean()


class DecoderLayer(nn.Module):
    def __init__(self, config: DeepseekV3Config, dense: bool) -> None:
        super().__init__()
        self.dense = dense
        self.input_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = MLA(config)
        self.post_attention_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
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
        x = x + self.self_attn(self.input_layernorm(x), cos, sin, mask, cache)
        normed = self.post_attention_layernorm(x)
        update: Tensor = self.mlp(normed) if self.dense else self.mlp(normed, real)
        return x + update


class PredictionModule(nn.Module):
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.enorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.hnorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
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
        hidden = self.layer(self.eh_proj(joined), cos, sin, mask, real, cache)
        out: Tensor = self.norm(hidden)
        return out
