"""DeepSeek-V3's own behaviour: cache, padding, routing, training and full-size shapes."""

import json
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from model_src.deepseek_v3.attention import MLA
from model_src.deepseek_v3.config import PRESETS, DeepseekV3Config
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.deepseek_v3.moe import Router
from model_src.errors import ModelError
from model_src.layers.generation import generate

FORMS = ["auto", "plain", "absorbed"]
CLOSE = {"atol": 2e-5, "rtol": 0}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunks", [[1] * 37, [30, 1, 6], [2, 35]])
@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_cached_decoding_matches_the_full_pass(v3, ids, form, chunks, padded):
    model, mask = v3(attention_form=form), torch.ones_like(ids)
    mask[0, :4] = mask[1, 10:13] = 0
    cache, pieces = model.new_cache(), []
    for chunk in ids.split(chunks, dim=1):
        seen = mask[:, : cache.length + chunk.shape[1]] if padded else None
        pieces.append(model(chunk, seen, cache=cache).logits)
    assert_close(torch.cat(pieces, dim=1), v3()(ids, mask if padded else None).logits, **CLOSE)


def test_the_cache_holds_only_latent_and_rotary_key(v3, ids):
    model = v3()
    cache = model.new_cache()
    model(ids, cache=cache)
    assert [(state.length, state.storage.shape[-1]) for state in cache.layers] == [(37, 56)] * 4


def test_auto_absorbs_for_few_new_tokens_only():
    with torch.device("meta"):
        attention = MLA(PRESETS["671b"])
    assert attention.should_absorb(1, 2049)
    assert attention.should_absorb(170, 10**6)
    assert not attention.should_absorb(171, 10**6)
    assert not attention.should_absorb(2048, 2048)


@pytest.mark.parametrize("form", FORMS)
def test_later_tokens_do_not_change_earlier_logits(v3, ids, form):
    model, changed = v3(attention_form=form), ids.clone()
    changed[:, 20:] = 0
    assert_close(model(changed).logits[:, :20], model(ids).logits[:, :20], **CLOSE)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("padding", [slice(0, 9), slice(28, 37)])
def test_padding_changes_neither_logits_nor_loss_nor_load(v3, ids, form, padding):
    padded, bare = v3(attention_form=form).train(), v3().train()
    row, real = ids[:1], torch.ones(1, 37, dtype=torch.bool)
    real[:, padding] = False
    got, expected = padded(row, real, labels=row), bare(row[real][None], labels=row[real][None])
    assert got.logits.isfinite().all()
    assert_close(got.logits[real], expected.logits[0], **CLOSE)
    assert_close(got.loss, expected.loss, **CLOSE)
    for ours, theirs in zip(padded.modules(), bare.modules(), strict=True):
        if isinstance(ours, Router):
            assert torch.equal(ours.load, theirs.load)


def test_left_padded_generation_matches_each_prompt_alone(v3, ids):
    model, mask = v3(), torch.ones_like(ids)
    mask[0, :9] = 0
    batch = generate(model, ids, mask, max_new_tokens=6, temperature=0)
    assert torch.equal(batch[:1, 9:], generate(model, ids[:1, 9:], max_new_tokens=6, temperature=0))


def test_the_router_keeps_to_its_groups_and_the_bias_only_selects(v3):
    router, tokens = v3().layers[1].mlp.gate, torch.randn(50, 64)
    router.e_score_correction_bias[11] = 100
    chosen, weights = router(tokens)
    assert (chosen[:, 0] == 11).all()
    assert max(len(set(row)) for row in (chosen // 6).tolist()) == 3
    scores = (tokens @ router.weight.T).sigmoid().gather(1, chosen)
    assert_close(weights, 2.5 * scores / scores.sum(dim=1, keepdim=True))


def test_dropped_groups_stay_dropped_when_all_biased_scores_are_negative(v3):
    router, tokens = v3().layers[1].mlp.gate, torch.randn(50, 64)
    before, _ = router(tokens)
    router.e_score_correction_bias -= 2
    assert torch.equal(router(tokens)[0], before)


def test_the_bias_rule_balances_the_load(v3):
    router, tokens = v3().layers[1].mlp.gate.train(), torch.randn(512, 64) + 0.5
    busiest = []
    for _ in range(150):
        router(tokens)
        busiest.append(router.load.max() / router.load.float().mean())
        router.update_bias(0.005)
    assert busiest[0] > 2
    assert busiest[-1] < 1.3


def test_evaluation_leaves_the_bias_alone(v3, ids):
    model = v3()
    model(ids)
    with torch.no_grad():
        model.train()(ids)
    model.update_routing_bias()
    assert_close(model.state_dict(), v3().state_dict(), atol=0, rtol=0)


def test_checkpointing_changes_neither_gradients_nor_the_bias_update(v3, ids):
    results = []
    for checkpointing in (False, True):
        model = v3(num_nextn_predict_layers=2).train()
        model.gradient_checkpointing = checkpointing
        model(ids, labels=ids).loss.backward()
        model.update_routing_bias()
        results.append([[p.grad for p in model.parameters()], list(model.buffers())])
    assert all(grad.abs().sum() > 0 for grad in results[0][0])
    assert_close(*results)


def test_the_prediction_module_only_adds_to_the_training_loss(v3, ids):
    model = v3()
    evaluated, trained = model(ids, labels=ids), model.train()(ids, labels=ids)
    assert evaluated.loss == evaluated.lm_loss == trained.lm_loss < trained.loss


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_sequence_too_short_to_predict_has_a_finite_loss(v3, ids, length):
    short = ids[:, :length]
    assert v3(num_nextn_predict_layers=2).train()(short, labels=short).loss.isfinite()


@pytest.mark.parametrize("autocast", [False, True])
def test_it_learns_a_batch_by_heart(ids, autocast):
    model, batch = DeepseekV3(replace(PRESETS["tiny"], num_hidden_layers=2)), ids[:, :12]
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    with_autocast = torch.autocast("cpu", torch.bfloat16, enabled=autocast)
    for _ in range(30):
        with with_autocast:
            loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        model.update_routing_bias()
    assert loss < 0.5
    with with_autocast:
        recited = generate(model.eval(), batch[:, :3], max_new_tokens=9, temperature=0)
    assert torch.equal(recited, batch)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("form", FORMS)
def test_no_tensor_is_made_on_the_default_device(v3, ids, dtype, form):
    """A CPU tensor beside a meta one raises, as it would beside a CUDA one."""
    model, ids = v3(attention_form=form).to("meta", dtype).train(), ids.to("meta")
    for mask in (None, torch.ones_like(ids)):
        model(ids, mask, labels=ids).loss.backward()
    model.update_routing_bias()
    tokens = generate(model.eval(), ids, max_new_tokens=2, top_p=0.9)
    assert (tokens.shape, tokens.device.type) == ((2, 39), "meta")


def test_full_size_on_meta(ids):
    with torch.device("meta"):
        model = DeepseekV3(replace(PRESETS["671b"], num_nextn_predict_layers=0))
    assert sum(parameter.numel() for parameter in model.parameters()) == 671_026_404_352
    assert sum(buffer.numel() for buffer in model.buffers()) == 14_848
    assert model.config.softmax_scale == pytest.approx(0.135234, abs=5e-7)
    with torch.no_grad():
        assert model(ids.to("meta")).logits.shape == (2, 37, 129280)


def test_tiny_sizes_all_differ():
    sizes = [value for value in PRESETS["tiny"].to_dict().values() if type(value) is int]
    sizes.remove(PRESETS["tiny"].num_nextn_predict_layers)
    assert len(sizes) == len(set(sizes))


@pytest.mark.parametrize("config", PRESETS.values())
def test_configs_round_trip_through_json(config):
    assert DeepseekV3Config.from_dict(json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hidden_size", 0),
        ("hidden_size", "64"),
        ("hidden_size", True),
        ("rms_norm_eps", float("nan")),
        ("vocab_size", 10**30),
        ("num_hidden_layers", 10**9),
        ("n_group", 7),
        ("topk_group", 9),
        ("num_experts_per_tok", 129),
        ("qk_rope_head_dim", 5),
        ("rope_factor", 0),
        ("attention_form", "fast"),
        ("sliding_window", 4096),
    ],
)
def test_a_bad_setting_is_named(key, value):
    with pytest.raises(ModelError, match=key):
        DeepseekV3Config.from_dict({key: value})


def test_inputs_that_would_broadcast_are_refused(v3, ids):
    model = v3()
    cache = model.new_cache()
    model(ids, cache=cache)
    with pytest.raises(ValueError, match=r"span cached and new tokens: \(2, 38\)"):
        model(ids[:, :1], torch.ones(2, 1), cache=cache)
    with pytest.raises(ValueError, match="batch of 2, not 1"):
        model(ids[:1, :1], cache=cache)
    with pytest.raises(ValueError, match="labels"):
        model(ids, labels=ids[:, 1:])
    with pytest.raises(ValueError, match="input_ids"):
        model(ids[:, :0])
