"""DeepSeek-V4 as a whole: cache, padding, training and full-size shapes."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from model_src.__main__ import main
from model_src.checkpoint import load_model, save_model
from model_src.deepseek_v4.config import PRESETS, DeepseekV4Config
from model_src.deepseek_v4.modeling import DeepseekV4
from model_src.errors import ModelError
from model_src.layers.generation import generate

CLOSE = {"atol": 2e-5, "rtol": 0}


def in_chunks(model, ids, chunks, mask=None):
    cache, pieces = model.new_cache(), []
    for chunk in ids.split(chunks, dim=1):
        seen = None if mask is None else mask[:, : cache.length + chunk.shape[1]]
        pieces.append(model(chunk, seen, cache=cache).logits)
    return torch.cat(pieces, dim=1)


@pytest.mark.parametrize("chunks", [1, 2, 3, 4, 5, 11, [30, 1, 6], [2, 35]])
@pytest.mark.parametrize("batch", [1, 2])
@torch.no_grad()
def test_cached_decoding_matches_the_full_pass(v4, ids, chunks, batch):
    model = v4()
    assert_close(in_chunks(model, ids[:batch], chunks), model(ids[:batch]).logits, **CLOSE)


@pytest.mark.parametrize(
    "changes",
    [
        {"index_n_heads": 1, "index_topk": 2},
        {"sliding_window": 1, "csa_ratio": 1, "hca_ratio": 1},
        {"sliding_window": 99, "hca_ratio": 99, "index_head_dim": 44},
    ],
    ids=["tied scores", "smallest", "largest"],
)
@torch.no_grad()
def test_cached_decoding_matches_at_the_extremes(v4, ids, changes):
    model, mask = v4(**changes), ids > 20
    assert_close(in_chunks(model, ids, 1), model(ids).logits, **CLOSE)
    assert_close(in_chunks(model, ids, 1, mask), model(ids, mask).logits, **CLOSE)


@torch.no_grad()
def test_inputs_longer_than_one_chunk_of_queries(v4):
    model, ids = v4(), torch.randint(96, (2, 300))
    for mask in (None, ids > 9):
        assert_close(
            in_chunks(model, ids, [40, 257, 3], mask), in_chunks(model, ids, 100, mask), **CLOSE
        )


@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    chunks=st.lists(st.integers(1, 14), min_size=1, max_size=7),
    gaps=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(1, 20)), max_size=6),
)
def test_any_padding_in_any_chunks_matches_each_text_alone(v4, chunks, gaps):
    model = v4(index_topk=2)
    ids = torch.randint(96, (3, sum(chunks)), generator=torch.Generator().manual_seed(0))
    real = torch.ones_like(ids, dtype=torch.bool)
    for row, start, length in gaps:
        real[row, start : start + length] = False
    with torch.no_grad():
        logits = in_chunks(model, ids, chunks, real)
        assert not logits[~real].any()
        for got, text, keep in zip(logits, ids, real, strict=True):
            if keep.any():
                assert_close(got[keep], model(text[keep][None]).logits[0], **CLOSE)


def test_a_mask_may_first_appear_after_the_prefill(v4, ids):
    model, mask = v4(), torch.ones_like(ids)
    mask[0, 22:27] = 0
    cache = model.new_cache()
    model(ids[:, :21], cache=cache)
    got = model(ids[:, 21:], mask, cache=cache).logits
    assert_close(got, model(ids, mask).logits[:, 21:], **CLOSE)


@pytest.mark.parametrize("grad", [False, True])
def test_a_mask_may_first_appear_while_tokens_wait_for_their_block(v4, ids, grad):
    model, mask = v4(), torch.ones_like(ids)
    mask[0, 27:31] = 0
    cache = model.new_cache()
    with torch.no_grad():
        for chunk in ids[:, :27].split([24, 1, 2], dim=1):
            model(chunk, cache=cache)
    assert [len(state.compressor.waiting) for state in cache.layers] == [0, 2, 2]
    with torch.set_grad_enabled(grad):
        got = [model(ids[:, at, None], mask[:, : at + 1], cache=cache) for at in range(27, 37)]
    assert_close(torch.cat([g.logits for g in got], 1), model(ids, mask).logits[:, 27:], **CLOSE)


@torch.no_grad()
def test_one_token_through_large_matrices_matches_the_full_pass(v4, ids):
    wide = {"hidden_size": 272, "q_lora_rank": 250, "o_lora_rank": 416, "vocab_size": 300}
    model = v4(**wide, moe_intermediate_size=248)
    assert_close(in_chunks(model, ids[:1], 1), model(ids[:1]).logits, **CLOSE)


def test_a_cache_filled_without_gradients_can_be_continued_with_them(v4, ids):
    model = v4().train()
    cache = model.new_cache()
    with torch.no_grad():
        assert not model(ids[:, :33], cache=cache).logits.is_inference()
    logits = model(ids[:, 33:35], cache=cache).logits
    logits.sum().backward()
    assert_close(logits, model(ids).logits[:, 33:35], **CLOSE)


def test_only_the_entries_grow_with_the_context(v4):
    model = v4()
    cache = model.new_cache()
    with torch.no_grad():
        model(torch.randint(96, (1, 220)), cache=cache)
    _, csa, hca = cache.layers
    assert [state.window.kept.untyped_storage().nbytes() for state in cache.layers] == [1920] * 3
    compressors = csa.compressor, csa.indexer, hca.compressor
    assert [state.pending.kept.shape[1] for state in compressors] == [7, 7, 10]
    assert [state.entries.shape[1:] for state in compressors] == [(55, 40), (55, 22), (20, 40)]


@pytest.mark.parametrize("cut", [19, 20, 21, 22])
def test_later_tokens_do_not_change_earlier_logits(v4, ids, cut):
    model, changed = v4(index_topk=2), ids.clone()
    changed[:, cut:] = 0
    assert_close(model(changed).logits[:, :cut], model(ids).logits[:, :cut], **CLOSE)


@pytest.mark.parametrize("padding", [slice(0, 9), slice(28, 37), slice(5, 12)])
def test_padding_changes_neither_the_indexer_loss_nor_the_load(v4, ids, padding):
    padded, bare = v4().train(), v4().train()
    row, real = ids[:1], torch.ones(1, 37, dtype=torch.bool)
    real[:, padding] = False
    got, expected = padded(row, real, labels=row), bare(row[real][None], labels=row[real][None])
    assert_close(got.loss - got.lm_loss, expected.loss - expected.lm_loss, **CLOSE)
    for ours, theirs in zip(padded.layers[1:], bare.layers[1:], strict=True):
        assert torch.equal(ours.mlp.gate.load, theirs.mlp.gate.load)


@pytest.mark.parametrize("padding", [slice(0, 9), slice(28, 37)])
def test_padding_changes_no_gradient(v4, ids, padding):
    padded, bare = v4().train(), v4().train()
    row, real = ids[:1], torch.ones(1, 37, dtype=torch.bool)
    real[:, padding] = False
    padded(row, real, labels=row).loss.backward()
    bare(row[real][None], labels=row[real][None]).loss.backward()
    assert_close(*([p.grad for p in model.parameters()] for model in (padded, bare)), **CLOSE)


def test_left_padded_generation_matches_each_prompt_alone(v4, ids):
    model, mask = v4(), torch.ones_like(ids)
    mask[0, :9] = 0
    batch = generate(model, ids, mask, max_new_tokens=9, temperature=0)
    assert torch.equal(batch[:1, 9:], generate(model, ids[:1, 9:], max_new_tokens=9, temperature=0))


def test_checkpointing_changes_neither_gradients_nor_the_bias_update(v4, ids):
    results = []
    for checkpointing in (False, True):
        model = v4().train()
        model.gradient_checkpointing = checkpointing
        model(ids, ids > 9, labels=ids).loss.backward()
        model.update_routing_bias()
        results.append([[p.grad for p in model.parameters()], list(model.buffers())])
    assert all(grad.abs().sum() > 0 for grad in results[0][0])
    assert_close(*results)


def test_the_update_moves_each_bias_against_its_load_and_leaves_the_table(v4, ids):
    model, before = v4().train(), v4()
    model(ids)
    load = model.layers[1].mlp.gate.load.float()
    model.update_routing_bias(0.01)
    new, old = (each.layers[1].mlp.gate.e_score_correction_bias for each in (model, before))
    assert_close(new - old, 0.01 * (load.mean() - load).sign())
    assert torch.equal(model.layers[0].mlp.gate.tid2eid, before.layers[0].mlp.gate.tid2eid)


@pytest.mark.parametrize("length", [2, 3, 4, 10])
def test_every_parameter_gets_a_finite_gradient_before_a_block_is_full(v4, ids, length):
    """DistributedDataParallel stops at a parameter that took no part."""
    model, short = v4().train(), ids[:, :length]
    model(short, labels=short).loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_a_row_of_padding_alone_gives_finite_gradients(v4, ids):
    model = v4().train()
    model(ids, torch.tensor([[0], [1]]).expand_as(ids), labels=ids).loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_two_losses_train_separate_parameters(v4, ids):
    model = v4()
    evaluated, trained = model(ids, labels=ids), model.train()(ids, labels=ids)
    assert evaluated.loss == evaluated.lm_loss == trained.lm_loss < trained.loss
    names, parameters = zip(*model.named_parameters(), strict=True)
    from_lm = torch.autograd.grad(trained.lm_loss, parameters, retain_graph=True, allow_unused=True)
    from_both = torch.autograd.grad(trained.loss, parameters)
    for name, lm, both in zip(names, from_lm, from_both, strict=True):
        assert lm is None and both.any() if ".indexer." in name else torch.equal(lm, both), name


def test_the_indexer_learns_to_follow_the_attention(v4, ids):
    model, losses = v4(index_topk=99).train(), []
    optimizer = torch.optim.Adam(model.layers[1].self_attn.indexer.parameters(), lr=3e-3)
    for _ in range(25):
        output = model(ids, labels=ids)
        optimizer.zero_grad()
        output.loss.backward()
        optimizer.step()
        losses.append((output.loss - output.lm_loss).item())
    assert 0 < losses[-1] < losses[0] / 4


@pytest.mark.parametrize("autocast", [False, True])
def test_it_learns_a_batch_by_heart(ids, autocast):
    model, batch = DeepseekV4(PRESETS["tiny"]), ids[:, :14]
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    with_autocast = torch.autocast("cpu", torch.bfloat16, enabled=autocast)
    for _ in range(40):
        with with_autocast:
            loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        model.update_routing_bias()
    assert loss < 0.5
    with with_autocast:
        recited = generate(model.eval(), batch[:, :3], max_new_tokens=11, temperature=0)
    assert torch.equal(recited, batch)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_tensor_is_made_on_the_default_device(v4, ids, dtype):
    """A CPU tensor beside a meta one raises, as it would beside a CUDA one."""
    model, ids = v4(hc_sinkhorn_iters=2).to("meta", dtype).train(), ids.to("meta")
    for mask in (None, torch.ones_like(ids)):
        model(ids, mask, labels=ids).loss.backward()
        with torch.no_grad():
            logits = in_chunks(model, ids, [35, 1, 1], mask)
        assert (logits.shape, logits.device.type, logits.dtype) == ((2, 37, 97), "meta", dtype)
    model.update_routing_bias()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("params deepseek-v4 --preset nanowhale", "110,369,589 parameters"),
        ("params deepseek-v4 --preset flash", "284,332,230,231 parameters"),
        ("params deepseek-v4 --preset flash", "13,799,622,231"),
        ("forward deepseek-v4 --preset flash", "(2, 37, 129280)\ndtype torch.float32, device meta"),
        ("forward deepseek-v4 --dtype float16", "(2, 37, 97)\ndtype torch.float16"),
        ("exercise deepseek-v4", "every code path ran"),
    ],
)
def test_commands(capsys, line, expected):
    assert main(line.split()) == 0
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_saved_model_comes_back_exactly(v4, ids, tmp_path, dtype):
    model = v4().to(dtype)
    save_model("deepseek-v4", model, tmp_path)
    assert torch.equal(load_model(tmp_path, dtype=dtype)[1](ids).logits, model(ids).logits)


def test_tiny_sizes_all_differ():
    sizes = [value for value in PRESETS["tiny"].to_dict().values() if type(value) is int]
    assert len(sizes) == len(set(sizes))


@pytest.mark.parametrize("config", PRESETS.values())
def test_configs_round_trip_through_json(config):
    assert DeepseekV4Config.from_dict(json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num_hidden_layers", 5),
        ("layer_types", ("full",) * 3),
        ("num_hash_layers", 4),
        ("o_groups", 7),
        ("num_experts_per_tok", 19),
        ("qk_rope_head_dim", 5),
        ("head_dim", 8),
        ("head_dim", 41),
        ("index_head_dim", 8),
        ("swiglu_limit", 0),
        ("csa_ratio", 0),
        ("hc_sinkhorn_iters", 10**9),
        ("compress_rope_theta", 1),
    ],
)
def test_a_bad_setting_is_named(key, value):
    with pytest.raises(ModelError, match=key):
        replace(PRESETS["tiny"], **{key: value})


def test_inputs_that_would_broadcast_are_refused(v4, ids):
    model = v4()
    cache = model.new_cache()
    model(ids, cache=cache)
    with pytest.raises(ModelError, match=r"span cached and new tokens: \(2, 38\)"):
        model(ids[:, :1], torch.ones(2, 1), cache=cache)
    with pytest.raises(ModelError, match="batch of 2, not 1"):
        model(ids[:1, :1], cache=cache)
