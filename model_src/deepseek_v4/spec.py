"""DeepSeek-V4's entry in the model registry."""

from dataclasses import replace

import torch

from model_src.commands.exercise import exercise_causal
from model_src.deepseek_v4.config import PRESETS, DeepseekV4Config
from model_src.deepseek_v4.convert import from_transformers
from model_src.deepseek_v4.modeling import DeepseekV4
from model_src.registry import ModelSpec


def exercise(device: str) -> None:
    tiny = PRESETS["tiny"]
    for config, dtype, batch, length in (
        (tiny, torch.float32, 3, 38),
        (replace(tiny, csa_ratio=3, hc_mult=4, o_groups=8), torch.bfloat16, 2, 131),
        # One row and larger matrices, for the products of decoding a single token.
        (replace(tiny, vocab_size=1031, moe_intermediate_size=520), torch.float32, 1, 34),
    ):
        exercise_causal(DeepseekV4(config).to(device, dtype), batch, length)


SPEC = ModelSpec(
    DeepseekV4Config, DeepseekV4, PRESETS, exercise, from_transformers=from_transformers
)
