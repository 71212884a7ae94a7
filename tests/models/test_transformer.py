"""The Transformer against torch.nn.Transformer, GPT-2 and its formulas; and what its notes say."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from model_src.errors import ModelError
from model_src.layers.generation import generate
from model_src.transformer.blocks import Source
from model_src.transformer.config import PRESETS, TransformerConfig
from model_src.transformer.embedding import SinusoidalPositions
from model_src.transformer.modeling import Decoder, Transformer, build

forms = pytest.mark.parametrize("form", ["plain", "fused"])
SOURCE = torch.arange(26).view(2, 13)
SOURCE_MASK = torch.arange(13) < torch.tensor([[9], [13]])


def as_torch(model):
    """torch.nn.Transformer with this model's weights. Loading is strict."""
    config = model.config
    reference = nn.Transformer(
        config.hidden_size,
        config.num_attention_heads,
        config.num_encoder_layers,
        config.num_decoder_layers,
        config.intermediate_size,
        dropout=0,
        batch_first=True,
        norm_first=config.norm_first,
    )
    ours, weights = model.state_dict(), {}
    for key, value in ours.items():
        if "embed" in key or "kv_proj" in key:
            continue
        if "q_proj" in key:
            value = torch.cat((value, ours[key.replace("q_proj", "kv_proj")]))
        for old, new in {
            "q_proj.": "in_proj_",
            "o_proj": "out_proj",
            "cross_attn": "multihead_attn",
            "ffn.up_proj": "linear1",
            "ffn.down_proj": "linear2",
            "self_residual.norm": "norm1",
            "cross_residual.norm": "norm2",
            "ffn_residual.norm": "norm2" if key.startswith("encoder") else "norm3",
        }.items():
            key = key.replace(old, new)
        weights[key] = value
    reference.load_state_dict(weights)
    return reference


@forms
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_logits_and_gradients_match_torch(transformer, ids, form, norm_first, padded):
    model = transformer(attention_form=form, norm_first=norm_first)
    reference, embed = as_torch(model), model.decoder.embed
    masks = (SOURCE_MASK, torch.arange(37) < torch.tensor([[37], [30]])) if padded else (None, None)
    blocked = [None if mask is None else ~mask for mask in masks]
    hidden = reference(
        embed(SOURCE, 0, masks[0]),
        embed(ids, 0, masks[1]),
        tgt_mask=torch.ones(37, 37, dtype=torch.bool).triu(1),
        src_key_padding_mask=blocked[0],
        memory_key_padding_mask=blocked[0],
        tgt_key_padding_mask=blocked[1],
    )
    real = masks[1] if padded else torch.ones_like(ids, dtype=torch.bool)
    got, expected = model(SOURCE, ids, *masks).logits[real], embed.scores(hidden)[real]
    assert_close(got, expected, atol=1e-5, rtol=0)
    gradients = [
        torch.autograd.grad(F.cross_entropy(logits, ids[real]), embed.tokens.weight)
        for logits in (got, expected)
    ]
    assert_close(*gradients, atol=1e-5, rtol=0)


def test_the_decoder_alone_matches_gpt2(transformer, ids):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = transformer("tiny-decoder", scale_embeddings=False, activation="gelu_tanh")
    sizes = {"n_embd": 48, "n_layer": 3, "n_head": 6, "n_inner": 104, "vocab_size": 97}
    reference = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()
    ours, weights = model.state_dict(), {}
    for key, value in ours.items():
        if "q_proj" in key:
            value = torch.cat((value, ours[key.replace("q_proj", "kv_proj")]))
        # GPT-2 stores its linear layers as (in, out).
        value = value.t() if "proj" in key else value
        for old, new in {
            "embed.tokens": "wte",
            "embed.positions": "wpe",
            "layers": "h",
            "self_attn.q_proj": "attn.c_attn",
            "self_attn.o_proj": "attn.c_proj",
            "ffn.up_proj": "mlp.c_fc",
            "ffn.down_proj": "mlp.c_proj",
            "self_residual.norm": "ln_1",
            "ffn_residual.norm": "ln_2",
            "norm": "ln_f",
        }.items():
            key = key.replace(old, new)
        if "kv_proj" not in key:
            weights[key] = value
    reference.transformer.load_state_dict(weights)
    got, expected = model(ids, labels=ids), reference(ids, labels=ids)
    assert_close((got.logits, got.loss), (expected.logits, expected.loss), atol=1e-5, rtol=0)


def test_embedding_follows_the_paper(transformer, ids):
    embed = transformer().decoder.embed
    waves = [
        [(math.cos if i % 2 else math.sin)(p / 10000 ** (i // 2 * 2 / 48)) for i in range(48)]
        for p in range(37)
    ]
    expected = embed.tokens.weight[ids] * math.sqrt(48) + torch.tensor(waves)
    assert_close(embed(ids, 0, None), expected)
    assert_close(SinusoidalPositions(48)(ids).square().mean(dim=-1), torch.full((2, 37), 0.5))


def test_parameter_counts():
    with torch.device("meta"):
        base, gpt2, reference = build(PRESETS["base"]), build(PRESETS["gpt2"]), nn.Transformer()
    counts = [sum(p.numel() for p in model.parameters()) for model in (base, gpt2, reference)]
    assert counts == [44_140_544 + 37000 * 512, 124_439_808, 44_140_544]


@forms
def test_padding_and_later_tokens_change_nothing(transformer, ids, form):
    model = transformer(attention_form=form)
    mask = torch.arange(37) >= torch.tensor([[5], [0]])
    padded = model(SOURCE, ids, SOURCE_MASK, mask).logits[0, 5:20]
    assert_close(padded, model(SOURCE[:1, :9], ids[:1, 5:20]).logits[0], atol=1e-5, rtol=0)


def test_a_source_of_padding_alone_gives_no_nan(transformer, ids):
    empty, results = SOURCE_MASK & torch.tensor([[False], [True]]), []
    for form in ("plain", "fused"):
        model = transformer(attention_form=form)
        out = model(SOURCE, ids, empty, labels=ids)
        out.loss.backward()
        results.append([out.logits, *(p.grad for p in model.parameters())])
    assert_close(*results, atol=1e-5, rtol=0)


def test_without_positions_the_encoder_ignores_order(transformer):
    encoder, x, order = transformer().encoder, torch.randn(2, 13, 48), torch.randperm(13)
    assert_close(encoder(x[:, order], None), encoder(x, None)[:, order])


def test_scaling_brings_the_scores_back_to_unit_variance():
    scores = torch.randn(500, 64) @ torch.randn(64, 500)
    assert scores.std() == pytest.approx(8, rel=0.02)


def test_view_needs_compatible_strides_and_not_contiguity():
    swapped = torch.randn(2, 6, 5, 8).transpose(1, 2)
    assert not swapped.is_contiguous()
    assert swapped.view(2, 5, 6, 2, 4).data_ptr() == swapped.data_ptr()
    with pytest.raises(RuntimeError, match="view size is not compatible"):
        swapped.view(2, 5, 48)


def test_eps_keeps_a_constant_vector_finite():
    assert F.layer_norm(torch.ones(8), [8], eps=0).isnan().all()
    assert (F.layer_norm(torch.ones(8), [8], eps=1e-5) == 0).all()


@forms
def test_recomputation_saves_memory_and_keeps_gradients_under_dropout(transformer, ids, form):
    def run(recompute):
        model, saved = transformer("tiny-decoder", attention_form=form).train(), []
        model.gradient_checkpointing = recompute
        torch.manual_seed(3)
        hooks = (lambda tensor: saved.append(tensor.numel()) or tensor, lambda tensor: tensor)
        with torch.autograd.graph.saved_tensors_hooks(*hooks):
            loss = model(ids, labels=ids).loss
        loss.backward()
        return sum(saved), [parameter.grad for parameter in model.parameters()]

    (kept, gradients), (fewer, again) = run(False), run(True)
    assert fewer < kept / 3
    assert_close(again, gradients)


@forms
def test_a_seed_repeats_dropout_and_eval_turns_it_off(transformer, ids, form):
    def logits(seed, training):
        model = transformer(attention_form=form).train(training)
        torch.manual_seed(seed)
        return model(SOURCE, ids).logits

    assert torch.equal(logits(1, True), logits(1, True))
    assert not torch.equal(logits(1, True), logits(2, True))
    assert torch.equal(logits(1, False), logits(2, False))


def test_it_learns_to_reverse_sequences_it_has_not_seen():
    model = Transformer(replace(PRESETS["tiny"], num_decoder_layers=1, vocab_size=12, dropout=0))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 30, (300 - step) / 150, 1)
        source = torch.randint(1, 12, (24, 5))
        target = F.pad(source.flip(1), (1, 0))
        model(source, target, labels=target).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    source = torch.randint(1, 12, (50, 5))
    start = torch.zeros(50, 1, dtype=torch.int64)
    written = generate(model.eval().given(source), start, max_new_tokens=5, temperature=0)
    assert (written[:, 1:] == source.flip(1)).float().mean() > 0.95


def test_inputs_that_would_go_wrong_are_refused(transformer, ids):
    for call, message in (
        (lambda: transformer("tiny-decoder", max_positions=36)(ids), "36 learned positions"),
        (lambda: transformer()(SOURCE[:1], ids), "differ in batch size"),
        (lambda: transformer()(SOURCE, ids, SOURCE_MASK[:1]), "must span"),
        (lambda: transformer().decoder(ids), "takes a source"),
        (lambda: transformer("tiny-decoder")(ids, source=Source(ids, None)), "takes a source"),
        (lambda: Transformer(PRESETS["tiny-decoder"]), "build a Decoder"),
        (lambda: TransformerConfig(num_attention_heads=7), "must divide"),
        (lambda: TransformerConfig(hidden_size=9, num_attention_heads=3), "even hidden_size"),
        (lambda: TransformerConfig(dropout=1), "below 1"),
    ):
        with pytest.raises(ModelError, match=message):
            call()
    assert Decoder(replace(PRESETS["tiny-decoder"], max_positions=37))(ids).logits.shape[1] == 37
