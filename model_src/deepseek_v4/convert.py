"""Read transformers' `state_dict`, and the other names that its `save_pretrained` writes."""

import dataclasses
import re
from typing import Any

from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.deepseek_v4.hyper import EPS
from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.layers.stacking import stack_experts
from model_src.registry import Weights

# Settings that transformers lets vary and DeepSeek-V4 does not.
FIXED = {
    "hidden_act": "silu",
    "scoring_func": "sqrtsoftplus",
    "num_key_value_heads": 1,
    "attention_bias": False,
    "mlp_bias": False,
    "norm_topk_prob": True,
    "tie_word_embeddings": False,
    "hc_eps": EPS,
}
LAYER_TYPES = {
    "sliding_attention": "window",
    "compressed_sparse_attention": "csa",
    "heavily_compressed_attention": "hca",
    # The released config.json lists compression ratios instead.
    "0": "window",
    "4": "csa",
    "128": "hca",
}
# Applied in order to each tensor's name.
RENAMES = {
    r"^model\.": "",
    r"^embed\.": "embed_tokens.",
    r"^head\.": "lm_head.",
    r"^hc_head(\.hc)?_": "hc_head.",
    r"\.hc_(attn|ffn)_": r".\1_hc.",
    r"\.attn_norm\.": ".input_layernorm.",
    r"\.ffn_norm\.": ".post_attention_layernorm.",
    r"\.attn\.": ".self_attn.",
    r"\.ffn\.": ".mlp.",
    r"\.attn_sink$": ".sinks",
    r"\.q_norm\.": ".q_a_norm.",
    r"\.norm\.": ".kv_norm.",
    r"\.w([qo]_[ab]|kv|gate)\.": r".\1_proj.",
    r"\.ape$": ".position_bias",
    r"\.compressor\.indexer\.(?:scorer\.)?(q_b|weights)_proj": r".indexer.\1_proj",
    r"\.compressor\.indexer\.": ".indexer.compressor.",
    r"\.gate\.bias$": ".gate.e_score_correction_bias",
    r"\.w1\.": ".gate_proj.",
    r"\.w2\.": ".down_proj.",
    r"\.w3\.": ".up_proj.",
}


def from_transformers(
    settings: dict[str, Any], weights: Weights
) -> tuple[DeepseekV4Config, Weights]:
    for key, value in FIXED.items():
        require(settings.get(key, value) == value, f"only {key}={value!r} is supported")
    names = {field.name for field in dataclasses.fields(DeepseekV4Config)}
    values = {key: value for key, value in settings.items() if key in names}
    config = DeepseekV4Config.from_dict(values | _schedule(settings) | _rope_settings(settings))
    renamed = {_rename(key): value for key, value in weights.items()}
    # Neither we nor transformers build the prediction module.
    kept = {key: value for key, value in renamed.items() if not key.startswith("mtp.")}
    for key, table in kept.items():
        if key.endswith(".tid2eid") and ((table < 0) | (table >= config.n_routed_experts)).any():
            raise ModelError(f"{key} names an expert that does not exist")
    return config, stack_experts(kept)


def _schedule(settings: dict[str, Any]) -> dict[str, Any]:
    kinds = settings.get("layer_types") or settings.get("compress_ratios")
    depth = settings.get("num_hidden_layers")
    if not isinstance(kinds, list) or not isinstance(depth, int):
        raise ModelError("need num_hidden_layers, and a list of layer_types or compress_ratios")
    # compress_ratios has one more item, for the prediction module.
    values: dict[str, Any] = {
        "layer_types": [LAYER_TYPES.get(str(kind), kind) for kind in kinds[:depth]]
    }
    for kind, ratio in _mapping(settings, "compress_rates").items():
        values[f"{LAYER_TYPES.get(kind, kind)}_ratio"] = ratio
    if routers := settings.get("mlp_layer_types"):
        hashed = routers.count("hash_moe") if isinstance(routers, list) else 0
        require(
            routers == ["hash_moe"] * hashed + ["moe"] * (len(values["layer_types"]) - hashed),
            "mlp_layer_types must list the hash_moe layers first, then moe for each other layer",
        )
        values["num_hash_layers"] = hashed
    return values


def _rope_settings(settings: dict[str, Any]) -> dict[str, Any]:
    far = _mapping(settings, "rope_parameters") or _mapping(settings, "rope_scaling")
    values = {}
    if "compress" in far:
        near, far = _mapping(far, "main"), _mapping(far, "compress")
        require(_rope_type(near) == "default", "the main rope_type must be default")
        # Only in this nested form does a missing factor make transformers scale cos and sin.
        far = {"attention_factor": None} | far
        values = {
            "rope_theta": near.get("rope_theta"),
            "compress_rope_theta": far.get("rope_theta"),
        }
    require(
        _rope_type(far) in ("default", "yarn"), f"rope_type {_rope_type(far)!r} is not supported"
    )
    if _rope_type(far) == "default":
        return values | {"rope_factor": 1.0}
    require(
        far.get("attention_factor", 1) == 1 and far.get("truncate", True),
        "YaRN needs attention_factor=1 and no truncate=false",
    )
    length = "original_max_position_embeddings"
    return values | {
        "rope_factor": far.get("factor"),
        length: far.get(length, settings.get("max_position_embeddings")),
        "beta_fast": far.get("beta_fast") or 32.0,
        "beta_slow": far.get("beta_slow") or 1.0,
    }


def _rope_type(rope: dict[str, Any]) -> Any:
    return rope.get("rope_type", rope.get("type", "default"))


def _mapping(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key) or {}
    require(isinstance(value, dict), f"{key} must be a JSON object")
    return value


def _rename(key: str) -> str:
    for pattern, replacement in RENAMES.items():
        key = re.sub(pattern, replacement, key)
    return key
