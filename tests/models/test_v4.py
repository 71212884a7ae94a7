"""DeepSeek-V4's own behaviour: its compressed cache, padding, routing and indexer."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

CLOSE = {"atol": 2e-5, "rtol": 0}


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
def test_cached_decoding_matches_at_the_extremes(v4, in_chunks, ids, changes):
    model, mask = v4(**changes), ids > 20
    assert_close(in_chunks(model, ids, 1), model(ids).logits, **CLOSE)
    assert_close(in_chunks(model, ids, 1, mask), model(ids, mask).logits, **CLOSE)


@torch.no_grad()
def test_inputs_longer_than_one_chunk_of_queries(v4, in_chunks):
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
def test_any_padding_in_any_chunks_matches_each_text_alone(v4, in_chunks, chunks, gaps):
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
def test_one_token_through_large_matrices_matches_the_full_pass(v4, in_chunks, ids):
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
