import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.notes.ties import find_ties


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("θ对应inv_freq，d对应self.dim", "θ:inv_freq d:self.dim"),
        ("Q、K 分别对应 q、k", "Q:q K:k"),
        ("S、d 依次是 scores、head_dim", "S:scores d:head_dim"),
        ("S→scores，K->k", "S:scores K:k"),
        ("S=QK^T（S: scores, Q: q）", "S:scores Q:q"),
        ("S(scores)、d（head_dim）", "S:scores d:head_dim"),
        ("scores 就是 S，head_dim 即 d", "S:scores d:head_dim"),
        ("scores 对应 S，inv_freq 对应 θ", "S:scores θ:inv_freq"),
        ("d 等于 head_dim", "d:head_dim"),
        ("where θ is freqs and W is `self.weight`", "θ:freqs W:self.weight"),
        ("θ 为 freqs 的倒数，W is the weight", ""),
        ("scores 对应 Q 与 K 的点积", ""),
        ("y=x，f(x)，O(seq_len)，x → norm → y", ""),
        ("bias=False，M=None，scale=d", ""),
    ],
)
def test_ties(text, expected):
    assert " ".join(f"{tie.symbol}:{tie.variable.name}" for tie in find_ties(text)) == expected


PIECES = [*"θSd_'，、（）():=→ `$.即", "对应", "分别", "scores", "self", " is ", "^{2}"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_spans_point_at_the_names(text):
    for symbol, span, variable in find_ties(text):
        assert text[slice(*span)] == symbol
        assert text[slice(*variable.span)] == variable.name
