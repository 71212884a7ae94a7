"""The DeepSeek models against transformers, under re-randomised weights."""

import json
from itertools import product

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.modeling_layers import MtpModel

from model_src.checkpoint import load_model
from model_src.errors import ModelError
from model_src.layers.generation import generate
from model_src.registry import find_model

TOLERANCE = 2e-5
ABSENT = object()
V3_YARN = {
    "rope_type": "yarn",
    "rope_theta": 10000.0,
    "factor": 40.0,
    "original_max_position_embeddings": 4096,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
}
V3_SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 112,
    "moe_intermediate_size": 24,
    "num_hidden_layers": 3,
    "first_k_dense_replace": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "q_lora_rank": 40,
    "kv_lora_rank": 28,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 16,
    "v_head_dim": 20,
    "n_routed_experts": 16,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "max_position_embeddings": 163840,
    "rope_parameters": V3_YARN,
    "attn_implementation": "eager",
    "experts_implementation": "eager",
}
WINDOW, CSA, HCA = (
    "sliding_attention",
    "compressed_sparse_attention",
    "heavily_compressed_attention",
)
V4_YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 65536}
V4_SIZES = {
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
    "rope_parameters": V4_YARN,
    "attn_implementation": "eager",
    "experts_implementation": "eager",
}

both, v3_only, v4_only = (
    pytest.mark.parametrize("name", names) for names in (["v3", "v4"], ["v3"], ["v4"])
)


@pytest.fixture
def reference(randomize, name):
    def build(seed=0, **changes):
        sizes = {"v3": V3_SIZES, "v4": V4_SIZES}[name]
        config = AutoConfig.for_model(f"deepseek_{name}", **sizes | changes)
        return randomize(AutoModelForCausalLM.from_config(config), seed).eval()

    return build


def spec_of(theirs):
    return find_model(theirs.config.model_type.replace("_", "-"))


def port(theirs, extra_weights=None, **changes):
    spec, weights = spec_of(theirs), theirs.state_dict() | (extra_weights or {})
    config, weights = spec.from_transformers(theirs.config.to_dict() | changes, weights)
    ours = spec.build(config).eval()
    ours.load_state_dict(weights)
    return ours


def assert_matches(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)


def edit_settings(folder, changes):
    path = folder / "config.json"
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({k: v for k, v in settings.items() if v is not ABSENT}))


@pytest.mark.parametrize(
    ("name", "seed", "changes"),
    [
        *product(["v3"], range(5), [{"attention_form": "plain"}, {"attention_form": "absorbed"}]),
        *product(["v4"], range(8), [{}]),
    ],
)
def test_logits_match(reference, ids, seed, changes):
    theirs = reference(seed)
    assert_matches(port(theirs, **changes)(ids).logits, theirs(ids).logits)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("v3", {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}),
        ("v3", {"rope_parameters": V3_YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}}),
        (
            "v3",
            {"rope_parameters": V3_YARN | {"original_max_position_embeddings": 16, "factor": 4.0}},
        ),
        ("v3", {"n_shared_experts": 2, "first_k_dense_replace": 0, "routed_scaling_factor": 1.0}),
        ("v3", {"n_group": 1, "topk_group": 1, "v_head_dim": 36, "rms_norm_eps": 0.1}),
        ("v4", {"rope_parameters": None, "rope_theta": 500.0, "compress_rope_theta": 900.0}),
        (
            "v4",
            {"rope_parameters": V4_YARN | {"original_max_position_embeddings": 16, "factor": 4.0}},
        ),
        ("v4", {"hc_sinkhorn_iters": 1, "hc_mult": 2, "rms_norm_eps": 0.1}),
        ("v4", {"hc_sinkhorn_iters": 2, "sliding_window": 64, "layer_types": [WINDOW] * 4}),
        ("v4", {"index_topk": 64, "o_groups": 1, "mlp_layer_types": ["moe"] * 4}),
        ("v4", {"compress_rates": {CSA: 3, HCA: 50}, "qk_rope_head_dim": 24, "swiglu_limit": 10.0}),
    ],
)
def test_other_settings_match(reference, ids, changes):
    theirs = reference(**changes)
    assert_matches(port(theirs)(ids).logits, theirs(ids).logits)


@v4_only
@torch.no_grad()
def test_the_released_ratios_match_over_several_chunks(reference):
    theirs = reference(compress_rates={CSA: 4, HCA: 128}, sliding_window=128, index_topk=16)
    ids = torch.randint(96, (1, 300))
    assert_matches(port(theirs)(ids).logits, theirs(ids).logits)


@both
def test_padded_logits_match_at_real_tokens(reference, ids):
    theirs, mask = reference(), torch.ones_like(ids)
    mask[0, :9] = mask[1, -5:] = 0
    real = mask.bool()
    assert_matches(port(theirs)(ids, mask).logits[real], theirs(ids, mask).logits[real])


@both
def test_loss_and_gradients_match(reference, ids):
    theirs, labels = reference(), ids.masked_fill(ids < 20, -100)
    ours = port(theirs)
    losses = [model(ids, labels=labels).loss for model in (ours, theirs)]
    assert_matches(*losses)
    sum(losses).backward()
    got, gradients = (
        {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
        for model in (ours, theirs)
    )
    assert_matches(got, spec_of(theirs).from_transformers(theirs.config.to_dict(), gradients)[1])


@both
def test_greedy_generation_matches(reference, ids):
    theirs = reference(eos_token_id=None)
    expected = theirs.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, do_sample=False
    )
    assert torch.equal(generate(port(theirs), ids, max_new_tokens=12, temperature=0), expected)


@both
@pytest.mark.parametrize(
    "options", [{}, {"save_original_format": False}, {"max_shard_size": "200KB"}]
)
def test_loads_a_saved_folder(name, reference, ids, tmp_path, options):
    theirs = reference()
    theirs.save_pretrained(tmp_path, **options)
    found, ours = load_model(tmp_path)
    assert found == f"deepseek-{name}"
    assert_matches(ours(ids).logits, theirs(ids).logits)


@v3_only
def test_loads_the_older_spelling_of_yarn(reference, ids, tmp_path):
    theirs = reference()
    theirs.save_pretrained(tmp_path)
    rope = json.loads((tmp_path / "config.json").read_text())["rope_parameters"]
    rope["type"] = rope.pop("rope_type")
    older = {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    edit_settings(tmp_path, older | {"rope_parameters": ABSENT})
    assert_matches(load_model(tmp_path)[1](ids).logits, theirs(ids).logits)


@v4_only
def test_loads_the_released_spelling_of_the_settings(reference, ids, tmp_path):
    theirs = reference(compress_rates=None)
    theirs.save_pretrained(tmp_path)
    newer = ["layer_types", "mlp_layer_types", "compress_rates", "rope_parameters"]
    older = {"compress_ratios": [0, 4, 128, 4, 0], "num_hash_layers": 1, "rope_scaling": V4_YARN}
    edit_settings(tmp_path, dict.fromkeys(newer, ABSENT) | older)
    assert_matches(load_model(tmp_path)[1](ids).logits, theirs(ids).logits)


@v3_only
def test_prediction_module_matches_when_stored_as_an_extra_layer(reference, randomize, ids):
    theirs = reference()
    module = randomize(MtpModel(theirs, 1), seed=1).layers[0].eval()
    extra = {
        "model.layers.3."
        + key.replace("mtp_block.", "").replace("post_norm", "shared_head.norm"): value
        for key, value in module.state_dict().items()
    }
    extra["model.layers.3.shared_head.head.weight"] = theirs.lm_head.weight
    ours = port(theirs, extra).train()

    hidden = theirs.model(ids).last_hidden_state[:, :-1]
    positions = torch.arange(1, 37).expand(2, -1)
    angles = theirs.model.rotary_emb(hidden, positions)
    mask = torch.full((1, 1, 36, 36), -torch.inf).triu(1)
    drafted = module(theirs.model.embed_tokens(ids[:, 1:]), hidden, angles, mask, positions, None)
    expected = torch.nn.functional.cross_entropy(theirs.lm_head(drafted)[:, :-1].mT, ids[:, 2:])
    output = ours(ids, labels=ids)
    assert_matches(output.loss - output.lm_loss, 0.3 * expected)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("v3", {"rope_interleave": False}, "rope_interleave"),
        ("v3", {"hidden_act": "gelu"}, "hidden_act"),
        ("v3", {"q_lora_rank": None}, "q_lora_rank"),
        ("v3", {"rope_parameters": V3_YARN | {"mscale_all_dim": 0}}, "mscale_all_dim"),
        ("v3", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "linear"),
        ("v3", {"quantization_config": {"quant_method": "fp8"}}, "quantized"),
        ("v3", {"model_type": "llama"}, "unknown model 'llama'"),
        ("v4", {"scoring_func": "sigmoid"}, "scoring_func"),
        ("v4", {"hc_eps": 0.1}, "hc_eps"),
        ("v4", {"swiglu_limit": 0}, "swiglu_limit"),
        ("v4", {"layer_types": ABSENT}, "layer_types"),
        ("v4", {"layer_types": ["full_attention"] * 4}, "layer_types"),
        ("v4", {"mlp_layer_types": ["moe", "hash_moe", "moe", "moe"]}, "hash_moe layers first"),
        ("v4", {"compress_rates": [4, 8]}, "compress_rates"),
        ("v4", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "linear"),
        ("v4", {"rope_parameters": {"main": V4_YARN, "compress": V4_YARN}}, "main rope_type"),
        ("v4", {"rope_parameters": {"main": {}, "compress": V4_YARN}}, "attention_factor"),
        ("v4", {"n_routed_experts": 4}, "tid2eid names an expert"),
    ],
)
def test_refuses_a_folder_that_holds_another_function(reference, tmp_path, changes, message):
    reference().save_pretrained(tmp_path)
    edit_settings(tmp_path, changes)
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path)


@v3_only
def test_refuses_a_folder_that_lacks_one_expert_matrix(reference, tmp_path):
    reference().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["model.layers.1.mlp.experts.5.up_proj.weight"]
    save_file({key: value.clone() for key, value in weights.items()}, tmp_path / "other")
    (tmp_path / "other").replace(tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"layers\.1\.mlp\.experts are missing"):
        load_model(tmp_path)
