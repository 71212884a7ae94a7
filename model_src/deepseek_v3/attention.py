"""Multi-head latent attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.layers.cache import SequenceBuffer
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import apply_rope


class MLA(nn.Module):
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
        self.kv_a_proj_with_mqa = nn.Linear(dim, self.rank + self.rope_dim, bias=False)
        self.kv_a_layernorm = RMSNorm(self.rank)
        self.kv_b_proj = nn.Linear(self.rank, heads * (self.nope_dim + self.v_dim), bias=False)
        self.o_proj = nn.Linear(heads * self.v_dim, dim, bias=False)

    def forward(
        self,
        x: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor | None,
        cache: SequenceBuffer | None = None,
    ) -> Tensor:
        batch, length, _ = x.shape
        total = length if cache is None else cache.length + length
        q_latent = self.q_a_layernorm(self.q_a_proj(x))
        q = self.q_b_proj(q_latent).view(batch, length, self.n_heads, self.qk_dim).transpose(1, 2)
        q_nope, q_rope = q.split([self.nope_dim, self.rope_dim], dim=-1)
        q_rope = apply_rope(q_rope, cos, sin)
        latent, k_rope = self.kv_a_proj_with_mqa(x).split([self.rank, self.rope_dim], dim=-1)
        latent = self.kv_a_layernorm(latent)
        k_rope = apply_rope(k_rope.unsqueeze(1), cos, sin).squeeze(1)
        memory = torch.cat((latent, k_rope), dim=-1)
        if cache is not None:
            memory = cache.append(memory)
        attend = self.attend_absorbed if self.should_absorb(length, total) else self.attend_plain
        heads = attend(q_nope, q_rope, memory, mask)
        out: Tensor = self.o_proj(heads.transpose(1, 2).flatten(2))
        return out

    def should_absorb(self, length: int, total: int) -> bool:
        if self.config.attention_form != "auto":
            return self.config.attention_form == "absorbed"
        expansion = self.rank * (self.nope_dim + self.v_dim)
        plain = total * expansion + length * total * (self.qk_dim + self.v_dim)
        absorbed = length * expansion + length * total * (2 * self.rank + self.rope_dim)
        return total > length and absorbed < plain

    def attend_plain(
        self, q_nope: Tensor, q_rope: Tensor, memory: Tensor, mask: Tensor | None
    ) -> Tensor:
        latent, k_rope = memory.split([self.rank, self.rope_dim], dim=-1)
        expanded = self.kv_b_proj(latent).unflatten(-1, (self.n_heads, -1)).transpose(1, 2)
        k_nope, v = expanded.split([self.nope_dim, self.v_dim], dim=-1)
        k = torch.cat((k_nope, k_rope.unsqueeze(1).expand(-1, self.n_heads, -1, -1)), dim=-1)
        q = torch.cat((q_nope, q_rope), dim=-1)
        if v.is_cpu and self.v_dim < self.qk_dim:
            v = F.pad(v, (0, self.qk_dim - self.v_dim))
        causal = mask is None and q.shape[2] > 1
        heads = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=self.scale)
        return heads[..., : self.v_dim]

    def attend_absorbed(
        self, q_nope: Tensor, q_rope: Tensor, memory: Tensor, mask: Tensor | None
    ) -> Tensor:
        per_head = self.kv_b_proj.weight.view(self.n_heads, -1, self.rank)
        w_key, w_value = per_head.split([self.nope_dim, self.v_dim], dim=1)
        q_absorbed = torch.einsum("bhsn,hnc->bhsc", q_nope, w_key)
        q = torch.cat((q_absorbed, q_rope), dim=-1) * self.scale
        scores = (q.flatten(1, 2) @ memory.mT).unflatten(1, (self.n_heads, -1))
        if mask is not None:
            scores = scores.masked_fill(~mask, -torch.inf)
        probs = scores.softmax(dim=-1, dtype=torch.float32).to(memory.dtype)
        mixed = (probs.flatten(1, 2) @ memory[..., : self.rank]).unflatten(1, (self.n_heads, -1))
        return torch.einsum("bhsc,hvc->bhsv", mixed, w_value)
