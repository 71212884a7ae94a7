"""DeepSeek-V4 against transformers, under re-randomised weights."""

import json

import pytest
import torch
from transformers import DeepseekV4Config, DeepseekV4ForCausalLM

from model_src.checkpoint import load_model
from model_src.deepseek_v4.convert import from_transformers
from model_src.deepseek_v4.modeling import DeepseekV4
from model_src.errors import ModelError
from model_src.layers.generation import generate

TOLERANCE = 2e-5
WINDOW, CSA, HCA = (
    "sliding_attention",
    "compressed_sparse_attention",
    "heavily_compressed_attention",
)
YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 65536}
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "moe_intermediate_size": 24,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "head_dim": 32,
    "qk_rope_head_dim": 16,
    "q_lora_rank": 40,
    "o_groups": 2,
    "o_lora_rank": 12,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "layer_types": [WINDOW, CSA, HCA, CSA],
    "mlp_layer_types": ["hash_moe", "moe", "moe", "moe"],
    "compress_rates": {CSA: 4, HCA: 8},
    "sliding_window": 6,
    # With few heads ReLU ties scores at zero, and transformers breaks ties arbitrarily.
    "index_n_heads": 32,
    "index_head_dim": 24,
    "index_topk": 3,
    "swiglu_limit": 1.0,
    "rope_parameters": YARN,
    "attn_implementation": "eager",
    "experts_implementation": "eager",
}


@pytest.fixture
def reference(randomize):
    def build(seed=0, **changes):
        model = DeepseekV4ForCausalLM(DeepseekV4Config(**SIZES | changes))
        return randomize(model, seed).eval()

    return build


def port(theirs):
    config, weights = from_transformers(theirs.config.to_dict(), theirs.state_dict())
    ours = DeepseekV4(config).eval()
    ours.load_state_dict(weights)
    return ours


def assert_matches(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)


def edit_settings(folder, changes):
    path = folder / "config.json"
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({k: v for k, v in settings.items() if v is not None}))


@pytest.mark.parametrize("seed", range(8))
def test_logits_match(reference, ids, seed):
    theirs = reference(seed)
    assert_matches(port(theirs)(ids).logits, theirs(ids).logits)


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_parameters": None, "rope_theta": 500.0, "compress_rope_theta": 900.0},
        {"rope_parameters": YARN | {"original_max_position_embeddings": 16, "factor": 4.0}},
        {"hc_sinkhorn_iters": 1, "hc_mult": 2, "rms_norm_eps": 0.1},
        {"hc_sinkhorn_iters": 2, "sliding_window": 64, "layer_types": [WINDOW] * 4},
        {"index_topk": 64, "o_groups": 1, "mlp_layer_types": ["moe"] * 4},
        {"compress_rates": {CSA: 3, HCA: 50}, "qk_rope_head_dim": 24, "swiglu_limit": 10.0},
    ],
)
def test_other_settings_match(reference, ids, changes):
    theirs = reference(**changes)
    assert_matches(port(theirs)(ids).logits, theirs(ids).logits)


@torch.no_grad()
def test_the_released_ratios_match_over_several_chunks(reference):
    theirs = reference(compress_rates={CSA: 4, HCA: 128}, sliding_window=128, index_topk=16)
    ids = torch.randint(96, (1, 300))
    assert_matches(port(theirs)(ids).logits, theirs(ids).logits)


def test_padded_logits_match_at_real_tokens(reference, ids):
    theirs, mask = reference(), torch.ones_like(ids)
    mask[0, :9] = mask[1, -5:] = 0
    real = mask.bool()
    assert_matches(port(theirs)(ids, mask).logits[real], theirs(ids, mask).logits[real])


def test_loss_and_gradients_match(reference, ids):
    theirs, labels = reference(), ids.masked_fill(ids < 20, -100)
    ours = port(theirs)
    losses = [model(ids, labels=labels).loss for model in (ours, theirs)]
    assert_matches(*losses)
    sum(losses).backward()
    gradients = {name: p.grad for name, p in theirs.named_parameters() if p.grad is not None}
    _, expected = from_transformers(theirs.config.to_dict(), gradients)
    assert_matches({n: p.grad for n, p in ours.named_parameters() if p.grad is not None}, expected)


def test_greedy_generation_matches(reference, ids):
    theirs = reference(eos_token_id=None)
    expected = theirs.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, do_sample=False
    )
    assert torch.equal(generate(port(theirs), ids, max_new_tokens=12, temperature=0), expected)


@pytest.mark.parametrize(
    "options", [{}, {"save_original_format": False}, {"max_shard_size": "200KB"}]
)
def test_loads_a_saved_folder(reference, ids, tmp_path, options):
    theirs = reference()
    theirs.save_pretrained(tmp_path, **options)
    name, ours = load_model(tmp_path)
    assert name == "deepseek-v4"
    assert_matches(ours(ids).logits, theirs(ids).logits)


def test_loads_the_released_spelling_of_the_settings(reference, ids, tmp_path):
    theirs = reference(compress_rates=None)
    theirs.save_pretrained(tmp_path)
    newer = dict.fromkeys(["layer_types", "mlp_layer_types", "compress_rates", "rope_parameters"])
    older = {"compress_ratios": [0, 4, 128, 4, 0], "num_hash_layers": 1, "rope_scaling": YARN}
    edit_settings(tmp_path, newer | older)
    assert_matches(load_model(tmp_path)[1](ids).logits, theirs(ids).logits)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scoring_func": "sigmoid"}, "scoring_func"),
        ({"hc_eps": 0.1}, "hc_eps"),
        ({"swiglu_limit": 0}, "swiglu_limit"),
        ({"layer_types": None}, "layer_types"),
        ({"layer_types": ["full_attention"] * 4}, "layer_types"),
        ({"mlp_layer_types": ["moe", "hash_moe", "moe", "moe"]}, "hash_moe layers first"),
        ({"compress_rates": [4, 8]}, "compress_rates"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "linear"),
        ({"rope_parameters": {"main": YARN, "compress": YARN}}, "main rope_type"),
        ({"rope_parameters": {"main": {}, "compress": YARN}}, "attention_factor"),
        ({"n_routed_experts": 4}, "tid2eid names an expert"),
    ],
)
def test_refuses_a_folder_that_holds_another_function(reference, tmp_path, changes, message):
    reference().save_pretrained(tmp_path)
    edit_settings(tmp_path, changes)
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path)
