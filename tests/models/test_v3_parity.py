"""DeepSeek-V3 against transformers, under re-randomised weights."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import DeepseekV3Config, DeepseekV3ForCausalLM
from transformers.modeling_layers import MtpModel

from model_src.checkpoint import load_model
from model_src.deepseek_v3.convert import from_transformers
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.errors import ModelError
from model_src.layers.generation import generate

TOLERANCE = 2e-5
YARN = {
    "rope_type": "yarn",
    "rope_theta": 10000.0,
    "factor": 40.0,
    "original_max_position_embeddings": 4096,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
}
SIZES = {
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
    "rope_parameters": YARN,
    "attn_implementation": "eager",
    "experts_implementation": "eager",
}


@pytest.fixture
def reference(randomize):
    def build(seed=0, **changes):
        return randomize(DeepseekV3ForCausalLM(DeepseekV3Config(**SIZES | changes)), seed).eval()

    return build


def port(theirs, **changes):
    config, weights = from_transformers(theirs.config.to_dict() | changes, theirs.state_dict())
    ours = DeepseekV3(config).eval()
    ours.load_state_dict(weights)
    return ours


def assert_matches(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize("form", ["plain", "absorbed"])
@pytest.mark.parametrize("seed", range(5))
def test_logits_match(reference, ids, seed, form):
    theirs = reference(seed)
    assert_matches(port(theirs, attention_form=form)(ids).logits, theirs(ids).logits)


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}},
        {"rope_parameters": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}},
        {"rope_parameters": YARN | {"original_max_position_embeddings": 16, "factor": 4.0}},
        {"n_shared_experts": 2, "first_k_dense_replace": 0, "routed_scaling_factor": 1.0},
        {"n_group": 1, "topk_group": 1, "v_head_dim": 36, "rms_norm_eps": 0.1},
    ],
)
def test_other_settings_match(reference, ids, changes):
    theirs = reference(**changes)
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
    for name, parameter in theirs.named_parameters():
        assert_matches(ours.get_parameter(name.removeprefix("model.")).grad, parameter.grad)


def test_greedy_generation_matches(reference, ids):
    theirs = reference(eos_token_id=None)
    expected = theirs.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=8, do_sample=False
    )
    assert torch.equal(generate(port(theirs), ids, max_new_tokens=8, temperature=0), expected)


@pytest.mark.parametrize(
    "options", [{}, {"save_original_format": False}, {"max_shard_size": "200KB"}]
)
def test_loads_a_saved_folder(reference, ids, tmp_path, options):
    theirs = reference()
    theirs.save_pretrained(tmp_path, **options)
    name, ours = load_model(tmp_path)
    assert name == "deepseek-v3"
    assert_matches(ours(ids).logits, theirs(ids).logits)


def test_loads_the_older_spelling_of_yarn(reference, ids, tmp_path):
    theirs = reference()
    theirs.save_pretrained(tmp_path)
    settings = json.loads((tmp_path / "config.json").read_text())
    rope = settings.pop("rope_parameters")
    rope["type"] = rope.pop("rope_type")
    settings |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    assert_matches(load_model(tmp_path)[1](ids).logits, theirs(ids).logits)


def test_prediction_module_matches_when_stored_as_an_extra_layer(reference, randomize, ids):
    theirs = reference()
    module = randomize(MtpModel(theirs, 1), seed=1).layers[0].eval()
    extra = {
        "model.layers.3."
        + key.replace("mtp_block.", "").replace("post_norm", "shared_head.norm"): value
        for key, value in module.state_dict().items()
    }
    extra["model.layers.3.shared_head.head.weight"] = theirs.lm_head.weight
    config, weights = from_transformers(theirs.config.to_dict(), theirs.state_dict() | extra)
    ours = DeepseekV3(config).train()
    ours.load_state_dict(weights)

    hidden = theirs.model(ids).last_hidden_state[:, :-1]
    positions = torch.arange(1, 37).expand(2, -1)
    angles = theirs.model.rotary_emb(hidden, positions)
    mask = torch.full((1, 1, 36, 36), -torch.inf).triu(1)
    drafted = module(theirs.model.embed_tokens(ids[:, 1:]), hidden, angles, mask, positions, None)
    expected = torch.nn.functional.cross_entropy(theirs.lm_head(drafted)[:, :-1].mT, ids[:, 2:])
    output = ours(ids, labels=ids)
    assert_matches(output.loss - output.lm_loss, 0.3 * expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_interleave": False}, "rope_interleave"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"q_lora_rank": None}, "q_lora_rank"),
        ({"rope_parameters": YARN | {"mscale_all_dim": 0}}, "mscale_all_dim"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "linear"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantized"),
        ({"model_type": "llama"}, "unknown model 'llama'"),
    ],
)
def test_refuses_a_folder_that_holds_another_function(reference, tmp_path, changes, message):
    reference().save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path)


def test_refuses_a_folder_that_lacks_one_expert_matrix(reference, tmp_path):
    reference().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["model.layers.1.mlp.experts.5.up_proj.weight"]
    save_file({key: value.clone() for key, value in weights.items()}, tmp_path / "other")
    (tmp_path / "other").replace(tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"layers\.1\.mlp\.experts are missing"):
        load_model(tmp_path)
