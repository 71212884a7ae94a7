"""The Transformer on each device and dtype against float32 on CPU. Needs only torch and pytest."""

import copy
from dataclasses import replace

import pytest
import torch

from model_src.layers.generation import generate
from model_src.transformer.config import PRESETS
from model_src.transformer.modeling import build

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("form", ["plain", "fused"])
@pytest.mark.parametrize("preset", ["tiny", "tiny-decoder"])
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        pytest.param("cpu", torch.bfloat16, 0.1, id="cpu-bf16"),
        pytest.param("cuda", torch.float32, 1e-4, id="cuda-fp32", marks=cuda),
        pytest.param("cuda", torch.bfloat16, 0.1, id="cuda-bf16", marks=cuda),
    ],
)
def test_forward_backward_and_generation(ids, form, preset, device, dtype, tolerance):
    def run(model, tokens):
        mask = torch.arange(37, device=tokens.device) >= tokens.new_tensor([[5], [0]])
        causal = model.given(tokens[:, :13], mask[:, :13]) if preset == "tiny" else model
        out = causal(tokens, mask, labels=tokens)
        out.loss.backward()
        assert generate(causal, tokens, mask, max_new_tokens=3, top_p=0.9).shape == (2, 40)
        return out.logits, torch.cat([p.grad.flatten() for p in model.parameters()])

    reference = build(replace(PRESETS[preset], attention_form=form)).eval()
    moved = run(copy.deepcopy(reference).to(device, dtype), ids.to(device))
    for got, expected in zip(moved, run(reference, ids), strict=True):
        assert (got.device.type, got.dtype) == (device, dtype)
        assert (got.cpu().float() - expected).norm() < tolerance * expected.norm()
