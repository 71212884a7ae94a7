"""The DeepSeek models' presets and settings."""

import json
from dataclasses import replace

import pytest

from model_src.deepseek_v3.config import PRESETS as V3_PRESETS
from model_src.deepseek_v4.config import PRESETS as V4_PRESETS
from model_src.errors import ModelError

PRESETS = {"v3": V3_PRESETS, "v4": V4_PRESETS}


@pytest.mark.parametrize(("name", "exempt"), [("v3", "num_nextn_predict_layers"), ("v4", None)])
def test_tiny_sizes_all_differ(name, exempt):
    settings = PRESETS[name]["tiny"].to_dict()
    sizes = [value for key, value in settings.items() if type(value) is int and key != exempt]
    assert len(sizes) == len(set(sizes))


@pytest.mark.parametrize(("name", "preset"), [(n, p) for n in PRESETS for p in PRESETS[n]])
def test_configs_round_trip_through_json(name, preset):
    config = PRESETS[name][preset]
    assert type(config).from_dict(json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("v3", "hidden_size", 0),
        ("v3", "hidden_size", "64"),
        ("v3", "hidden_size", True),
        ("v3", "rms_norm_eps", float("nan")),
        ("v3", "vocab_size", 10**30),
        ("v3", "num_hidden_layers", 10**9),
        ("v3", "n_group", 7),
        ("v3", "topk_group", 9),
        ("v3", "num_experts_per_tok", 129),
        ("v3", "qk_rope_head_dim", 5),
        ("v3", "rope_factor", 0),
        ("v3", "attention_form", "fast"),
        ("v3", "sliding_window", 4096),
        ("v4", "num_hidden_layers", 5),
        ("v4", "layer_types", ("full",) * 3),
        ("v4", "num_hash_layers", 4),
        ("v4", "o_groups", 7),
        ("v4", "num_experts_per_tok", 19),
        ("v4", "qk_rope_head_dim", 5),
        ("v4", "head_dim", 8),
        ("v4", "head_dim", 41),
        ("v4", "index_head_dim", 8),
        ("v4", "swiglu_limit", 0),
        ("v4", "csa_ratio", 0),
        ("v4", "hc_sinkhorn_iters", 10**9),
        ("v4", "compress_rope_theta", 1),
    ],
)
def test_a_bad_setting_is_named(name, key, value):
    # V3's rows are wrong beside its default sizes, and V4's beside its tiny ones.
    tiny = PRESETS[name]["tiny"]
    with pytest.raises(ModelError, match=key):
        tiny.from_dict({key: value}) if name == "v3" else replace(tiny, **{key: value})
