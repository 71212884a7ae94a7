"""The Transformer's entry in the model registry."""

from dataclasses import replace

import torch
from torch import Tensor

from model_src.commands.exercise import exercise_causal
from model_src.layers.generation import generate
from model_src.registry import ModelSpec
from model_src.transformer.config import PRESETS, TransformerConfig
from model_src.transformer.modeling import Decoder, Transformer, build


def exercise(device: str) -> None:
    tiny, alone = PRESETS["tiny"], PRESETS["tiny-decoder"]
    for config, dtype, batch, length in (
        (replace(alone, attention_form="plain"), torch.float32, 3, 19),
        (alone, torch.bfloat16, 5, 11),
    ):
        exercise_causal(Decoder(config).to(device, dtype), batch, length)
    for config, dtype, batch, length, source_length in (
        (replace(tiny, attention_form="plain"), torch.bfloat16, 7, 19, 13),
        (tiny, torch.float32, 5, 11, 17),
    ):
        model = Transformer(config).to(device, dtype)
        _exercise_translation(model, device, batch, length, source_length)


def _exercise_translation(
    model: Transformer, device: str, batch: int, length: int, source_length: int
) -> None:
    source = torch.randint(model.config.vocab_size, (batch, source_length), device=device)
    target = torch.randint(model.config.vocab_size, (batch, length), device=device)
    real = torch.ones_like(source, dtype=torch.bool)
    real[0, -2:] = False
    model(source, target, real, labels=target).loss.backward()
    with torch.no_grad():
        generate(model.eval().given(source), target[:, :1], max_new_tokens=4, temperature=0)


def _logits(model: Transformer | Decoder, ids: Tensor) -> Tensor:
    logits: Tensor = (model(ids, ids) if isinstance(model, Transformer) else model(ids)).logits
    return logits


SPEC = ModelSpec(TransformerConfig, build, PRESETS, exercise, _logits)
