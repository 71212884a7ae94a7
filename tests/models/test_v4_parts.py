"""DeepSeek-V4's parts against their formulas, and the traps that the notes describe."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from model_src.deepseek_v4.cache import CompressorState, Timeline
from model_src.deepseek_v4.config import PRESETS
from model_src.deepseek_v4.hyper import EPS, sinkhorn
from model_src.deepseek_v4.moe import HashRouter, affinity
from model_src.deepseek_v4.rope import rotate, turns_at
from model_src.layers.rope import RotaryEmbedding, apply_rope


def timeline(length, start=0):
    return Timeline(0, start + torch.arange(length)[None], None)


def test_the_complex_product_is_apply_rope_on_the_last_channels():
    rotary, positions = RotaryEmbedding(8, 100.0), torch.randint(50, (2, 5))
    x, turns = torch.randn(2, 5, 3, 20), turns_at(rotary, positions, 32)
    expected = apply_rope(x[..., 12:].transpose(1, 2), *rotary(positions)).transpose(1, 2)
    assert_close(rotate(x, turns), torch.cat((x[..., :12], expected), dim=-1))
    assert_close(rotate(rotate(x, turns), turns.conj()), x)


def test_the_inverse_rotation_leaves_only_relative_positions(v4):
    model, x = v4(), torch.randn(1, 20, 64)
    outputs = [
        model.layers[0].self_attn(x, turns_at(model.near_rotary, at.positions, 40), at)[0]
        for at in (timeline(20), timeline(20, start=100))
    ]
    assert_close(*outputs, atol=1e-4, rtol=0)


def test_the_sink_takes_its_share_of_the_softmax(v4):
    attention = v4().layers[0].self_attn
    attention.sinks.data.fill_(2)
    _, probs = attention.attend(torch.zeros(1, 1, 8, 40), torch.randn(1, 2, 40), None)
    assert_close(probs.sum(dim=-1), torch.full((1, 1, 8), 0.213), atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("layer", "entry", "tokens"), [(1, 0, (0, 4)), (1, 2, (4, 12)), (2, 1, (11, 22))]
)
def test_which_tokens_an_entry_draws_on(v4, layer, entry, tokens):
    x = torch.randn(1, 37, 64, requires_grad=True)
    entries = v4().layers[layer].self_attn.compressor(x, timeline(37), CompressorState())
    entries[0, entry].sum().backward()
    assert x.grad[0].any(dim=1).nonzero().flatten().tolist() == list(range(*tokens))


@pytest.mark.parametrize("rounds", [1, 2, 20])
@pytest.mark.parametrize("spread", [1, 30])
def test_sinkhorn_in_logarithms_matches_plain_division(rounds, spread):
    logits = spread * torch.randn(200, 4, 4)
    plain = logits.double().softmax(dim=2) + EPS
    for axis in [1] + [2, 1] * (rounds - 1):
        plain = plain / (plain.sum(dim=axis, keepdim=True) + EPS)
    assert_close(sinkhorn(logits, rounds), plain.float(), atol=5e-6, rtol=0)


def test_sinkhorn_on_the_worked_example():
    matrix = sinkhorn(torch.tensor([[[0.9, 0.1], [0.5, 0.5]]]).log(), 20)
    assert_close(matrix[0], torch.tensor([[0.75, 0.25], [0.25, 0.75]]))


def test_mixing_keeps_the_sum_of_the_streams_also_under_autocast(v4):
    connection, streams = v4().layers[0].attn_hc, torch.randn(2, 7, 5, 64)
    with torch.autocast("cpu", torch.bfloat16):
        x, post, mix = connection(streams)
        mixed = connection.write(streams, torch.zeros_like(x), post, mix)
    assert_close(mixed.sum(dim=2), streams.sum(dim=2), atol=1e-4, rtol=0)


def test_a_very_low_router_logit_has_a_finite_gradient():
    tokens = torch.tensor([[-110.0]], requires_grad=True)
    assert not torch.autograd.grad(F.softplus(tokens).sqrt(), tokens)[0].isfinite()
    score = affinity(tokens, torch.ones(1, 1))
    assert score < 1e-17
    assert torch.autograd.grad(score, tokens)[0].isfinite()


def test_a_fresh_hash_table_uses_distinct_experts_whatever_the_context():
    router = HashRouter(PRESETS["tiny"])
    assert all(len(set(row)) == 7 for row in router.tid2eid.tolist())
    assert router.tid2eid.unique().tolist() == list(range(18))
    torch.nn.init.normal_(router.weight)
    chosen, weights = router(torch.randn(2, 64), torch.tensor([5, 5]))
    assert torch.equal(chosen[0], chosen[1])
    assert not torch.allclose(weights[0], weights[1])
    assert_close(weights.sum(dim=1), torch.full((2,), 1.5))
