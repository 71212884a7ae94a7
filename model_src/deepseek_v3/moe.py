"""DeepSeekMoE: group-limited sigmoid routing beside shared experts."""

import torch
from torch import Tensor, nn

from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.layers.experts import Experts
from model_src.layers.mlp import MLP
from model_src.layers.routing import BalancedRouter, mixing_weights, router_logits


class Router(BalancedRouter):
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__(config.n_routed_experts, config.hidden_size)
        self.config = config

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        config = self.config
        scores = router_logits(tokens, self.weight).sigmoid()
        biased = scores.detach() + self.e_score_correction_bias
        grouped = biased.unflatten(1, (config.n_group, -1))
        group_scores = grouped.topk(2, dim=-1).values.sum(dim=-1)
        best_groups = group_scores.topk(config.topk_group, dim=-1).indices
        dropped = torch.ones_like(group_scores, dtype=torch.bool).scatter(1, best_groups, False)
        candidates = grouped.masked_fill(dropped.unsqueeze(-1), -torch.inf).flatten(1)
        chosen = candidates.topk(config.num_experts_per_tok, dim=-1).indices
        self.record_load(chosen, real)
        weights = mixing_weights(scores, chosen, config.routed_scaling_factor)
        return chosen, weights


class MoE(nn.Module):
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.config = config
        dim, width = config.hidden_size, config.moe_intermediate_size
        self.gate = Router(config)
        self.experts = Experts(config.n_routed_experts, config.num_experts_per_tok, dim, width)
        self.shared_experts = MLP(dim, config.n_shared_experts * width)

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        tokens = x.flatten(0, 1)
        chosen, weights = self.gate(tokens, real)
        routed = self.experts(tokens, chosen, weights)
        out: Tensor = routed.view_as(x) + self.shared_experts(x)
        return out
