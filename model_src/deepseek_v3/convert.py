"""Read what transformers' `save_pretrained` writes."""

import dataclasses
import re
from typing import Any

from model_src.deepseek_v3.config import DeepseekV3Config
from model_src.layers.config import require
from model_src.layers.stacking import stack_experts
from model_src.registry import Weights

# Settings that transformers lets vary and DeepSeek-V3 does not.
FIXED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "norm_topk_prob": True,
    "rope_interleave": True,
    "tie_word_embeddings": False,
}


def from_transformers(
    settings: dict[str, Any], weights: Weights
) -> tuple[DeepseekV3Config, Weights]:
    for key, value in FIXED.items():
        require(settings.get(key, value) == value, f"only {key}={value!r} is supported")
    names = {field.name for field in dataclasses.fields(DeepseekV3Config)}
    values = {key: value for key, value in settings.items() if key in names}
    config = DeepseekV3Config.from_dict(values | _rope_settings(settings))
    renamed = {_rename(key, config.num_hidden_layers): value for key, value in weights.items()}
    # The released files repeat the shared embedding and head inside the prediction module.
    copies = re.compile(r"mtp\.\d+\.layer\.(embed_tokens|shared_head\.head)\.weight")
    kept = {key: value for key, value in renamed.items() if not copies.fullmatch(key)}
    # transformers keeps the setting but neither builds nor saves the module.
    depth = len({key.split(".")[1] for key in kept if key.startswith("mtp.")})
    return dataclasses.replace(config, num_nextn_predict_layers=depth), stack_experts(kept)


def _rope_settings(settings: dict[str, Any]) -> dict[str, Any]:
    rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
    require(isinstance(rope, dict), "rope_parameters must be a JSON object")
    kind = rope.get("rope_type", rope.get("type", "default"))
    require(kind in ("default", "yarn"), f"rope_type {kind!r} is not supported")
    values = {"rope_theta": rope.get("rope_theta", settings.get("rope_theta", 10000.0))}
    if kind == "default":
        return values | {"rope_factor": 1.0}
    # In every other case transformers also scales cos and sin, which is another function.
    require(
        bool(rope.get("mscale"))
        and rope["mscale"] == rope.get("mscale_all_dim")
        and rope.get("attention_factor") in (None, 1)
        and rope.get("truncate", True),
        "YaRN needs mscale = mscale_all_dim > 0, no attention_factor and no truncate=false",
    )
    length = "original_max_position_embeddings"
    return values | {
        "rope_factor": rope.get("factor"),
        length: settings.get(length) or rope.get(length, settings.get("max_position_embeddings")),
        "beta_fast": rope.get("beta_fast") or 32.0,
        "beta_slow": rope.get("beta_slow") or 1.0,
        "mscale": rope["mscale"],
    }


def _rename(key: str, n_layers: int) -> str:
    key = key.removeprefix("model.")
    match = re.fullmatch(r"layers\.(\d+)\.(.+)", key)
    if not match or int(match[1]) < n_layers:
        return key
    module, rest = f"mtp.{int(match[1]) - n_layers}", match[2]
    if rest.startswith(("enorm.", "hnorm.", "eh_proj.", "shared_head.norm.")):
        return f"{module}.{rest.removeprefix('shared_head.')}"
    return f"{module}.layer.{rest}"
