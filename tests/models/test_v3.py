"""DeepSeek-V3's own behaviour: its cache, padding, routing, prediction module and full size."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from model_src.deepseek_v3.attention import MLA
from model_src.deepseek_v3.config import PRESETS
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.deepseek_v3.moe import Router

CLOSE = {"atol": 2e-5, "rtol": 0}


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


@pytest.mark.parametrize("form", ["auto", "plain", "absorbed"])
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


def test_the_prediction_module_only_adds_to_the_training_loss(v3, ids):
    model = v3()
    evaluated, trained = model(ids, labels=ids), model.train()(ids, labels=ids)
    assert evaluated.loss == evaluated.lm_loss == trained.lm_loss < trained.loss


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_sequence_too_short_to_predict_has_a_finite_loss(v3, ids, length):
    short = ids[:, :length]
    assert v3(num_nextn_predict_layers=2).train()(short, labels=short).loss.isfinite()


def test_full_size_on_meta(ids):
    with torch.device("meta"):
        model = DeepseekV3(replace(PRESETS["671b"], num_nextn_predict_layers=0))
    assert sum(parameter.numel() for parameter in model.parameters()) == 671_026_404_352
    assert sum(buffer.numel() for buffer in model.buffers()) == 14_848
    assert model.config.softmax_scale == pytest.approx(0.135234, abs=5e-7)
    with torch.no_grad():
        assert model(ids.to("meta")).logits.shape == (2, 37, 129280)
