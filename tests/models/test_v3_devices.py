"""DeepSeek-V3 on each device and dtype against float32 on CPU. Needs only torch and pytest."""

import pytest
import torch

from model_src.layers.generation import generate

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
pytestmark = pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        pytest.param("cpu", torch.float32, 1e-4, id="cpu-fp32"),
        pytest.param("cpu", torch.bfloat16, 0.1, id="cpu-bf16"),
        pytest.param("cuda", torch.float32, 1e-4, id="cuda-fp32", marks=cuda),
        pytest.param("cuda", torch.bfloat16, 0.1, id="cuda-bf16", marks=cuda),
    ],
)


@pytest.fixture
def build(v3, dtype):
    def steady(**changes):
        model = v3(**changes)
        # Rounding to bfloat16 flips close routing choices; a wide bias pins them.
        if dtype == torch.bfloat16:
            for bias in model.buffers():
                bias.copy_(2.0 * torch.arange(len(bias)))
        return model

    return steady


def error(got, expected):
    return (got.cpu().float() - expected).norm() / expected.norm()


@pytest.mark.parametrize("form", ["plain", "absorbed"])
@pytest.mark.parametrize("padding", [0, 5])
def test_forward(build, ids, device, dtype, tolerance, form, padding):
    mask = torch.arange(37) >= torch.tensor([[padding], [0]])
    model = build(attention_form=form).to(device, dtype)
    logits = model(ids.to(device), mask.to(device) if padding else None).logits
    assert (logits.device.type, logits.dtype) == (device, dtype)
    assert error(logits, build()(ids, mask).logits) < tolerance


def test_backward_and_bias_update(build, ids, device, dtype, tolerance):
    model, reference = build().to(device, dtype).train(), build().train()
    for each, tokens in ((model, ids.to(device)), (reference, ids)):
        each(tokens, labels=tokens).loss.backward()
        each.update_routing_bias()
    for (name, got), expected in zip(model.named_parameters(), reference.parameters(), strict=True):
        assert error(got.grad, expected.grad) < 2 * tolerance, name
    for got, expected in zip(model.buffers(), reference.buffers(), strict=True):
        torch.testing.assert_close(got.cpu(), expected)


def test_generation(build, ids, device, dtype, tolerance):
    model = build().to(device, dtype)
    tokens = generate(model, ids.to(device), max_new_tokens=8, temperature=0).cpu()
    logits = build()(tokens[:, :-1]).logits[:, -8:]
    # Each token is the CPU's best choice, or within rounding of it.
    regret = logits.amax(dim=-1) - logits.gather(2, tokens[:, -8:, None])[..., 0]
    assert regret.max() < 3 * tolerance
    assert generate(model, ids.to(device), max_new_tokens=3, top_p=0.9).shape == (2, 40)
