import pytest

from annolint.notes.legend import parse_legend
from annolint.notes.tags import Layer

FULL = "H=n_heads，B=input_ids.shape[0]，N=B*S，M=单个专家分到的词元数"


def entries(text, layer):
    return " ".join(f"{entry.symbol}={entry.meaning}" for entry in parse_legend(text, layer))


@pytest.mark.parametrize("layer", [None, *Layer])
@pytest.mark.parametrize("lead_in", ["", "图例：", "其中 ", "where "])
def test_a_legend_may_stand_in_any_note(lead_in, layer):
    text = lead_in + FULL
    legend = parse_legend(text, layer)
    assert [text[slice(*entry.span)] for entry in legend] == FULL.split("，")
    assert [entry.is_expression for entry in legend] == [True, True, True, False]


@pytest.mark.parametrize(
    ("text", "layer", "expected"),
    [
        ("图例：B=x.shape[0]，\nS=x.size(1)。", Layer.DATAFLOW, "B=x.shape[0] S=x.size(1)"),
        ("图例：d＝head_dim（每个头的维数）；C=3", Layer.STRUCTURE, "d=head_dim C=3"),
        ("图例：T=min(S, window)", Layer.ENGINEERING, "T=min(S, window)"),
        ("q.shape=(B, H) | dtype=model，其中 H=n_heads", Layer.DATAFLOW, "H=n_heads"),
        ("q.shape=(B, H) | dtype=model（H=n_heads）", Layer.DATAFLOW, "H=n_heads"),
        ("B = batch size, L = sequence length.", None, "B=batch size L=sequence length"),
        ("B=x.size(0), T=x.size(1)", None, "B=x.size(0) T=x.size(1)"),
        (
            "图例：T=解码时的总长度，B=batch。训练时，S=total",
            Layer.DATAFLOW,
            "T=解码时的总长度 B=batch",
        ),
        ("H=n_heads", Layer.STRUCTURE, "H=n_heads"),
        (
            "多头注意力。H=n_heads，E=n_experts，I=inter",
            Layer.STRUCTURE,
            "H=n_heads E=n_experts I=inter",
        ),
        ("记号 B=批量大小，S=序列长度", Layer.DATAFLOW, "B=批量大小 S=序列长度"),
        ("轴的含义：B=批量大小，S=序列长度", Layer.STRUCTURE, "B=批量大小 S=序列长度"),
        ("(B, T, C)  B=batch, T=time, C=channels", None, "B=batch T=time C=channels"),
    ],
)
def test_forms(text, layer, expected):
    assert entries(text, layer) == expected


@pytest.mark.parametrize(
    ("text", "layer"),
    [
        ("θ_i=base^(-2i/d)，d=64 → θ_1≈0.75", Layer.ALGORITHM),
        ("y=Wx+b", Layer.ALGORITHM),
        ("Q=XW_q，K=XW_k，V=XW_v", Layer.ALGORITHM),
        ("S=QK^T/√d_k，A=softmax(S)，其中 Q=q_heads", Layer.ALGORITHM),
        ("L=L_0+λ×L_1", Layer.ALGORITHM),
        ("Q=query，K=key，V=value", Layer.STRUCTURE),
        ("Q=q_heads，K=k_heads", Layer.DATAFLOW),
        ("eps=1e-6，bias=False", Layer.STRUCTURE),
        ("q.shape=(B, H) | dtype=x.dtype | device=cuda", Layer.DATAFLOW),
        ("q.shape=(B, H=n_heads, S)", Layer.DATAFLOW),
        ("B=2，S=1024", Layer.DATAFLOW),
        ("解码时 S=1", Layer.DATAFLOW),
        ("没有缓存时，T=S", Layer.DATAFLOW),
        ("T=S 时没有缓存", Layer.DATAFLOW),
        ("H=n_kv_heads 时就是多头注意力", Layer.STRUCTURE),
        ("若 G=1，则 H=n_kv_heads，D=head_dim", Layer.STRUCTURE),
        ("B = x.size(0)", None),
        ("B, T = x.shape", None),
        ("H=n_heads, D=head_dim,", None),
        ("attend(q, H=n_heads, D=head_dim)", None),
        ("H = self.n_heads; D = self.head_dim", None),
    ],
)
def test_what_is_no_legend(text, layer):
    assert entries(text, layer) == ""
