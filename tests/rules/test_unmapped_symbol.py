import re

import pytest

from annolint.engine import analyze
from annolint.settings import Settings
from annolint.source.reader import read_document

SOURCE = """
class Block(nn.Module):
    # 【数据流层】 图例：H=n_heads
    def __init__(self, dim, eps, alpha):
        self.q_proj, self.w1 = nn.Linear(dim, dim), nn.Linear(dim, dim)
        # 【算法层】 γ对应weight

    def forward(self, x, q, k, v, base):
        out = self.mix(x)
        # 【{layer}】 {note}
        return out


def elsewhere(z):
    return z
    # 【算法层】 ρ对应z
"""


def unmapped(note, layer="算法层"):
    findings = analyze(
        read_document(SOURCE.format(note=note, layer=layer).encode(), "m.py"), Settings()
    ).findings
    messages = [finding.message.en for finding in findings if finding.code == "AL503"]
    return " ".join(re.findall("`(.*?)`", "".join(messages)))


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("θ_i=base^(-2i/d)，θ对应out，d=64 → θ_1≈0.74989", ""),
        ("θ_i=base^(-2i/d)，θ对应out", "d"),
        ("θ_i=base^(-2i/d)，d对应dim", "θ_i"),
        ("θ_i=base^(-2i/d)", "θ_i d"),
        ("$\\theta_i=base^{-2i/d}$，d对应dim", ""),
        ("y=Wx+b", "W b"),
        ("y=Wx+b，W对应weight", "b"),
        ("y=Wx+b，W对应weight，b对应bias", ""),
        ("y=Wx+b，b对应bias", "W"),
        ("y=Wx+b，W、b 分别对应 weight、bias", ""),
        ("y=Wx+b，其中 W 为权重，b 是偏置", ""),
        ("y=Wx+b，权重 W 和偏置 b 都可学习", ""),
        ("y=Wx+b，W=self.weight，b=偏置", ""),
        ("y = W x + b, where W is the weight and b is the bias", ""),
        ("Attention(Q,K,V)=softmax(QK^T/√d_k)V，d_k对应dim", ""),
        ("Attention(Q,K,V)=softmax(QK^T/√d_k)V", "d_k"),
        ("out=softmax(q·kᵀ/√dim)·v", ""),
        ("y=γ·x/√(mean(x²)+ε)", ""),
        ("y=γ·x/√(mean(x²)+δ)", "δ"),
        ("y=α·x+ρ", "ρ"),
        ("y=σ(x)·x", ""),
        ("out=W_q·x+W_1·x", ""),
        ("out=W_k·x", "W_k"),
        ("y=Σ_p x_p/H", ""),
        ("y=Σ_h x+Σ_{r=1}^{H} v_r×c", "c"),
        ("y_i=e^(x_i)/Σ_j e^(x_j)", ""),
        ("y=x+1e-6×2π", ""),
        ("u=x², y=u+x", ""),
        ("s_t=s_{t-1}+x", "s_t"),
        ("out=FFN(LN(x))+x", ""),
        ("x~N(0,1)，cost=O(n²)", ""),
        ("out=x×2，而不是 y=Wx+b", ""),
        ("复杂度 T(n)=O(n²)", ""),
        ("S=x/√d，S→out，d->dim", ""),
        ("S=x/√d（S: out, d: dim）", ""),
        ("S=x/√d，S(out)、d(dim)", ""),
        ("S=x/√d，out 就是 S，d 等于 dim", ""),
        ("S=x/√d，out 对应 S", "d"),
        ("S=Z/√d，其中 S、Z、d 依次是分数、内积、头维度", ""),
        ("a×b=3×4=12", ""),
        ("复杂度随 L 平方增长", ""),
        ("out=softmax(x, dim=-1)", ""),
        ("out=x.view(-1).T", ""),
    ],
)
def test_symbols(note, expected):
    assert unmapped(note) == expected


def test_only_algorithm_notes_must_tie_their_symbols():
    assert unmapped("y=Wx+b", "结构层") == ""
