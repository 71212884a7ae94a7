"""DeepSeek-V3's entry in the model registry."""

from dataclasses import replace

import torch

from model_src.commands.exercise import exercise_causal
from model_src.deepseek_v3.config import PRESETS, DeepseekV3Config
from model_src.deepseek_v3.convert import from_transformers
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.registry import ModelSpec


def exercise(device: str) -> None:
    tiny = PRESETS["tiny"]
    for config, dtype, batch, length in (
        (tiny, torch.float32, 2, 19),
        (replace(tiny, attention_form="plain", num_nextn_predict_layers=2), torch.bfloat16, 9, 11),
        (replace(tiny, attention_form="absorbed"), torch.bfloat16, 3, 17),
    ):
        exercise_causal(DeepseekV3(config).to(device, dtype), batch, length)


SPEC = ModelSpec(
    DeepseekV3Config, DeepseekV3, PRESETS, exercise, from_transformers=from_transformers
)
