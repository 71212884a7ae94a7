"""DeepSeekMoE: group-limited sigmoid routing beside shared experts."""

import torch
from torch import Tensor, nn

from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.layers.experts import Experts
from model_src.layers.mlp import MLP
from model_src.layers.routing import BalancedRouter, mixing_weights, router_logits


class Router(BalancedRouter):
    # 【结构层】 门控网络：为每个词元挑出 num_experts_per_tok 个路由专家，并给出路由权重。
    # “选谁”和“各占多少”用两套分数：前者加了路由偏置，服务于负载均衡；后者不加，只由语言建模的目标决定。
    # 【数据流层】 图例：N=tokens.shape[0]，E=self.config.n_routed_experts，G=self.config.n_group，
    # Kg=self.config.topk_group，K=self.config.num_experts_per_tok，B=x.shape[0]，S=x.shape[1]，
    # D=self.config.hidden_size
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__(config.n_routed_experts, config.hidden_size)
        self.config = config

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        config = self.config
        scores = router_logits(tokens, self.weight).sigmoid()
        # 【数据流层】 scores.shape=(N, E) | dtype=torch.float32
        # 【算法层】 s_i=sigmoid(u·e_i)，s对应scores，u对应tokens，e对应weight 的一行。这就是亲和度。
        # 每个专家独立得到一个 0 到 1 之间的分数，不像 DeepSeek-V2 的 softmax 那样此消彼长。
        biased = scores.detach() + self.e_score_correction_bias
        # 【数据流层】 biased.shape=(N, E) | dtype=torch.float32 | requires_grad=False
        # 【算法层】 加了路由偏置的分数只用来排名次。亲和度 0.60 的忙专家带着 -0.05 的偏置，
        # 会输给亲和度 0.57、偏置为 0 的专家。
        grouped = biased.unflatten(1, (config.n_group, -1))
        # 【数据流层】 grouped.shape=(N, G, E//G) | dtype=torch.float32
        # 【工程层】 分组限制路由是为通信设计的。按技术报告，训练时一层的专家分布在 8 个节点上，
        # 一个词元最多发往 4 个节点；这里的一组就相当于一个节点。
        group_scores = grouped.topk(2, dim=-1).values.sum(dim=-1)
        # 【数据流层】 group_scores.shape=(N, G) | dtype=torch.float32
        # 【算法层】 一组的得分是组内前两名之和。这个 2 是每个入选的组平均要出的专家数，671b：8/4=2；
        # transformers 和官方推理代码都把它写成了常数。
        best_groups = group_scores.topk(config.topk_group, dim=-1).indices
        # 【数据流层】 best_groups.shape=(N, Kg) | dtype=torch.int64
        dropped = torch.ones_like(group_scores, dtype=torch.bool).scatter(1, best_groups, False)
        # 【数据流层】 dropped.shape=(N, G) | dtype=torch.bool
        candidates = grouped.masked_fill(dropped.unsqueeze(-1), -torch.inf).flatten(1)
        # 【数据流层】 candidates.shape=(N, E) | dtype=torch.float32
        # 【工程层】 落选的组填负无穷，不能填 0：加上路由偏置后分数可能为负，填 0 会让落选的专家反超。
        chosen = candidates.topk(config.num_experts_per_tok, dim=-1).indices
        # 【数据流层】 chosen.shape=(N, K) | dtype=torch.int64
        # 【算法层】 在留下的组里统一排名，不给每组分名额。671b：从 4×32=128 个候选里取 8 个，
        # 它们也可能全在同一组。
        self.record_load(chosen, real)
        weights = mixing_weights(scores, chosen, config.routed_scaling_factor)
        # 【数据流层】 weights.shape=(N, K) | dtype=torch.float32
        # 【算法层】 一个词元的路由权重之和是 routed_scaling_factor，并不是 1。论文的公式只写到归一化，
        # 这个系数来自发布的配置。
        return chosen, weights


class MoE(nn.Module):
    # 【结构层】 混合专家（MoE）层，取代普通的前馈网络，让参数量和计算量脱钩。DeepSeek 的做法有两个特点：
    # 细粒度专家又多又窄，同样的计算量能搭配出更多组合；共享专家处理每一个词元，承担通用的知识，
    # 路由专家不必各学一遍。
    def __init__(self, config: DeepseekV3Config) -> None:
        super().__init__()
        self.config = config
        dim, width = config.hidden_size, config.moe_intermediate_size
        self.gate = Router(config)
        self.experts = Experts(config.n_routed_experts, config.num_experts_per_tok, dim, width)
        # 【结构层】 671b：一个专家有 3×7168×2048=44,040,192 个参数，每个词元只用到 8/256=3.125% 的路由专家。
        self.shared_experts = MLP(dim, config.n_shared_experts * width)
        # 【算法层】 几个共享专家的输出相加，等价于一个宽度为它们之和的前馈网络，所以只建一个。

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        tokens = x.flatten(0, 1)
        # 【数据流层】 tokens.shape=(B*S, D) | dtype=model
        # 【算法层】 每个词元单独路由，所以批次和序列两个轴可以合并。依据是它此刻的隐藏状态，而不是编号：
        # 同一个词元换了上文，或者到了下一层，都可能选中别的专家。
        chosen, weights = self.gate(tokens, real)
        routed = self.experts(tokens, chosen, weights)
        # 【数据流层】 routed.shape=(B*S, D) | dtype=model
        out: Tensor = routed.view_as(x) + self.shared_experts(x)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 y=f(x)+Σ_i g_i×h_i(x)，y对应out，f对应shared_experts，g对应weights，h对应experts。
        # 共享专家不经过门控网络，权重恒为 1。论文的公式里还有残差一项，见 DecoderLayer.forward。
        return out
