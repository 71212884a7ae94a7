"""The shared layers against their formulas, and the facts that their notes state."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from model_src.errors import ModelError
from model_src.layers.cache import SequenceBuffer
from model_src.layers.experts import Experts
from model_src.layers.generation import generate, sample, stream
from model_src.layers.loss import next_token_loss
from model_src.layers.masks import causal_mask
from model_src.layers.mlp import swiglu
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import RotaryEmbedding, Yarn, apply_rope
from model_src.layers.routing import BalancedRouter, router_logits


def test_rms_norm_survives_values_whose_square_overflows_float16():
    x = torch.full((3, 8), 256.0, dtype=torch.float16)
    assert x.square().isinf().all()
    assert_close(RMSNorm(8).half()(x), torch.ones_like(x))


def test_rope_scores_depend_on_distance_alone_and_minus_sin_undoes_it():
    rotary, (q, k) = RotaryEmbedding(8, 10000.0), torch.randn(2, 1, 1, 1, 8)

    def at(x, position):
        return apply_rope(x, *rotary(torch.tensor([[position]])))

    assert_close((at(q, 7) * at(k, 3)).sum(), (at(q, 24) * at(k, 20)).sum())
    cos, sin = rotary(torch.tensor([[7]]))
    assert_close(apply_rope(at(q, 7), cos, -sin), q)


def test_yarn_keeps_fast_pairs_and_slows_slow_ones():
    ratio = Yarn(40.0, 4096).stretch(torch.ones(32), 64, 10000.0)
    assert (ratio[:11] == 1).all()
    assert (ratio[10:24].diff() < 0).all()
    assert_close(ratio[23:], torch.full((9,), 1 / 40))


def test_casting_the_model_does_not_round_the_angles():
    positions = torch.tensor([[257, 100_000]])
    assert positions.bfloat16()[0, 0] == 256
    rotary = RotaryEmbedding(64, 10000.0)
    expected = rotary(positions)
    assert_close(rotary.bfloat16()(positions), expected, atol=0, rtol=0)


def test_swiglu_caps_the_gate_above_and_up_on_both_sides():
    values = torch.tensor([-5.0, 5.0])
    assert_close(swiglu(values, values, 1.0), F.silu(torch.tensor([-5.0, 1.0])) * values.sign())


@pytest.mark.parametrize(
    ("dtype", "width", "tolerance"),
    [(torch.float32, 7, 1e-5), (torch.bfloat16, 7, 0.02), (torch.bfloat16, 8, 0.02)],
)
@pytest.mark.parametrize("count", [1, 19])
def test_experts_match_a_token_by_token_loop(randomize, dtype, width, tolerance, count):
    experts = randomize(Experts(6, 2, 16, width)).to(dtype)
    tokens = torch.randn(count, 16, dtype=dtype, requires_grad=True)
    weights, chosen = torch.rand(count, 6).topk(2)
    gate, up = (experts.gate_up_proj[chosen].float() @ tokens.float()[:, None, :, None]).chunk(2, 2)
    outputs = experts.down_proj[chosen].float() @ (F.silu(gate) * up)
    results = []
    for out in (experts(tokens, chosen, weights), (weights[..., None] * outputs[..., 0]).sum(1)):
        grads = torch.autograd.grad(out.float().square().sum(), [tokens, *experts.parameters()])
        results.append([out, *grads])
    for got, expected in zip(*results, strict=True):
        assert (got.float() - expected).norm() < tolerance * expected.norm()


def test_the_bias_moves_one_step_against_the_load_even_in_bfloat16():
    router = BalancedRouter(3, 4)
    router.e_score_correction_bias += 0.7001
    router.bfloat16()
    router.record_load(torch.tensor([[0], [0], [2]]), torch.tensor([True, True, False]))
    router.record_load(torch.tensor([[1]]))
    router.update_bias(0.001)
    assert_close(router.e_score_correction_bias, torch.tensor([0.6991, 0.7001, 0.7011]))
    assert router.load is None
    assert torch.tensor(0.5, dtype=torch.bfloat16) + 0.001 == 0.5


def test_router_logits_ignore_autocast():
    tokens, weight = torch.randn(5, 8), torch.randn(3, 8)
    with torch.autocast("cpu", torch.bfloat16):
        logits = router_logits(tokens, weight)
    assert_close(logits, tokens @ weight.T)


def test_padding_is_seen_by_itself_alone():
    mask = causal_mask(torch.zeros(1, 3), 1, torch.tensor([[0, 0, 1, 1]]))
    assert mask.int().tolist() == [[[[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1]]]]


def test_the_buffer_keeps_everything_and_rarely_moves():
    buffer, values, capacities = SequenceBuffer(), torch.randn(2, 3, 500, 4), set()
    for step in values.split(1, dim=2):
        stored = buffer.append(step)
        capacities.add(buffer.storage.shape[2])
    assert torch.equal(stored, values)
    assert len(capacities) < 16


@pytest.mark.parametrize("ahead", [1, 2])
def test_loss_is_shifted_cross_entropy(ahead):
    logits, labels = torch.randn(2, 6, 9), torch.randint(9, (2, 6))
    labels[0, 3] = -100
    expected = F.cross_entropy(logits[:, :-ahead].mT, labels[:, ahead:])
    assert_close(next_token_loss(logits, labels, ahead=ahead), expected)


def test_loss_without_targets_is_zero_where_a_plain_mean_is_nan():
    logits, labels = torch.randn(1, 4, 9), torch.full((1, 4), -100)
    assert F.cross_entropy(logits.mT, labels).isnan()
    assert next_token_loss(logits, labels) == 0


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1, 1, [0.15, 0.5, 0.05, 0.3]),
        (1, 0.7, [0, 0.625, 0, 0.375]),
        (0.5, 1, [0.0616, 0.6849, 0.0068, 0.2466]),
        (1, 1e-9, [0, 1, 0, 0]),
        (1e-40, 1, [0, 1, 0, 0]),
        (0, 1, [0, 1, 0, 0]),
    ],
)
def test_sampling_frequencies(temperature, top_p, expected):
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3]).log().expand(20_000, 4)
    seen = sample(logits, temperature, top_p).bincount(minlength=4) / 20_000
    assert seen.tolist() == pytest.approx(expected, abs=0.01)


def test_a_generator_makes_sampling_repeatable(v3, ids):
    model = v3()
    first, again, other = (
        generate(model, ids, max_new_tokens=6, generator=torch.Generator().manual_seed(seed))
        for seed in (3, 3, 4)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_generation_ends_at_eos(v3, ids):
    model = v3()
    free = generate(model, ids, max_new_tokens=5, temperature=0)[:, 37:]
    options = {"max_new_tokens": 5, "temperature": 0, "eos_id": int(free[0, 1])}
    assert generate(model, ids[:1], **options)[0, 37:].tolist() == free[0, :2].tolist()
    both = generate(model, ids, **options)[:, 37:]
    assert (both[0, 1:] == free[0, 1]).all()
    assert torch.equal(both[1], free[1])


def test_streaming_leaves_the_callers_gradients_on(v3, ids):
    steps = stream(v3(), ids, max_new_tokens=3)
    assert next(steps).shape == (2,)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "temperature"),
        ({"top_p": 0}, "top_p"),
        ({"attention_mask": torch.tensor([[1, 0]])}, "on the left"),
    ],
)
def test_bad_sampling_options_are_refused(v3, ids, options, message):
    with pytest.raises(ModelError, match=message):
        generate(v3(), ids[:1, :2], max_new_tokens=1, **options)
