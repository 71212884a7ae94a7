"""The mixture of experts: sqrt-softplus scores, chosen by rank or by a fixed table."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.layers.experts import Experts
from model_src.layers.mlp import MLP
from model_src.layers.routing import BalancedRouter, mixing_weights, router_logits


def affinity(tokens: Tensor, weight: Tensor) -> Tensor:
    # 【数据流层】 图例：N=tokens.shape[0]，E=self.config.n_routed_experts，K=self.config.num_experts_per_tok，
    # B=x.shape[0]，S=x.shape[1]，D=self.config.hidden_size
    logits = router_logits(tokens, weight).clamp(min=-80)
    # 【工程层】 输入低到 -110 时，softplus 在 float32 里下溢成 0，而平方根在 0 处的导数是无穷大，
    # 梯度就成了 NaN，哪怕这个专家没被选中。截在 -80，亲和度只改变不到 1e-17。
    return F.softplus(logits).sqrt()
    # 【数据流层】 shape=(N, E) | dtype=torch.float32
    # 【算法层】 亲和度。DeepSeek-V3 的 sigmoid 很快饱和：输入 4 和 9 得到 0.982 和 0.9999，几乎分不出高下。
    # 这个函数没有上界，又涨得很慢：√ln(1+exp(4))≈2.005，√ln(1+exp(9))≈3.000。


class Router(BalancedRouter):
    # 【结构层】 门控网络：按加了路由偏置的亲和度挑专家，按不加偏置的亲和度分配权重。
    # 负载均衡的办法与 DeepSeek-V3 相同，但取消了分组限制路由，全部专家一起排名。
    def __init__(self, config: DeepseekV4Config) -> None:
        super().__init__(config.n_routed_experts, config.hidden_size)
        self.config = config

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        scores = affinity(tokens, self.weight)
        biased = scores.detach() + self.e_score_correction_bias
        # 【数据流层】 biased.shape=(N, E) | dtype=torch.float32 | requires_grad=False
        chosen = biased.topk(self.config.num_experts_per_tok, dim=-1).indices
        # 【数据流层】 chosen.shape=(N, K) | dtype=torch.int64
        self.record_load(chosen, real)
        return chosen, mixing_weights(scores, chosen, self.config.routed_scaling_factor)
        # 【算法层】 亲和度没有上界也无妨，归一化之后，一个词元的路由权重之和总是 routed_scaling_factor。


class HashRouter(nn.Module):
    # 【结构层】 哈希路由：选哪些专家只由词元编号决定，与上下文无关，也不随训练改变，因此不会发生路由坍缩，
    # 用不着路由偏置。它只用在开头几层，那里的隐藏状态还没混入多少上下文。

    tid2eid: Tensor

    def __init__(self, config: DeepseekV4Config) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.zeros(config.n_routed_experts, config.hidden_size))
        lottery = torch.rand(config.vocab_size, config.n_routed_experts)
        self.register_buffer("tid2eid", lottery.topk(config.num_experts_per_tok).indices)
        # 【结构层】 从词元编号到专家编号的表，随权重一起保存。从头训练时，为每个词元随机抽几个互不相同的专家。
        # 【工程层】 transformers 把这张表初始化为全零，等着权重文件来覆盖；直接拿去训练，
        # 所有词元都会挤进 0 号专家。

    def forward(self, tokens: Tensor, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        chosen = self.tid2eid[token_ids]
        # 【数据流层】 chosen.shape=(N, K) | dtype=torch.int64
        scores = affinity(tokens, self.weight)
        # 【数据流层】 scores.shape=(N, E) | dtype=torch.float32
        return chosen, mixing_weights(scores, chosen, self.config.routed_scaling_factor)
        # 【算法层】 固定的只是选哪些专家。各占多少仍按亲和度算，所以这里照样有要学习的权重。


class MoE(nn.Module):
    # 【结构层】 混合专家（MoE）层：许多窄的路由专家，加一个所有词元都经过的共享专家。骨架沿用 DeepSeek-V3，
    # 改了四处：换了亲和度的函数，取消了分组限制路由，开头几层改用哈希路由，专家内部加了截断。
    def __init__(self, config: DeepseekV4Config, hashed: bool) -> None:
        super().__init__()
        self.config, self.hashed = config, hashed
        dim, width, limit = config.hidden_size, config.moe_intermediate_size, config.swiglu_limit
        self.gate = HashRouter(config) if hashed else Router(config)
        self.experts = Experts(
            config.n_routed_experts, config.num_experts_per_tok, dim, width, limit
        )
        # 【算法层】 SwiGLU 是两路相乘，两路各到 100，乘积就上万。flash：都截在 10，乘积的绝对值不超过 10×10=100。
        self.shared_experts = MLP(dim, width, limit)
        # 【工程层】 共享专家同样截断，与 transformers 5.27.1 一致；它的 5.8.1 版不截断共享专家，
        # 激活值超过阈值时两者的结果不同。

    def forward(self, x: Tensor, input_ids: Tensor, real: Tensor | None = None) -> Tensor:
        tokens = x.flatten(0, 1)
        # 【数据流层】 tokens.shape=(B*S, D) | dtype=model
        chosen, weights = self.gate(tokens, input_ids.flatten() if self.hashed else real)
        # 【数据流层】 weights.shape=(B*S, K) | dtype=torch.float32
        out: Tensor = self.experts(tokens, chosen, weights).view_as(x) + self.shared_experts(x)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 flash：每个词元经过 6 个路由专家和 1 个共享专家，每个有 3×4096×2048=25,165,824 个参数。
        return out
