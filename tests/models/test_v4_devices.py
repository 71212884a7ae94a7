"""DeepSeek-V4 on each device and dtype against float32 on CPU. Needs only torch and pytest."""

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
def build(v4, dtype):
    def steady():
        if dtype == torch.float32:
            return v4()
        # Rounding to bfloat16 flips close choices of entries and experts; these pin them.
        model = v4(index_topk=99)
        for layer in model.layers[1:]:
            layer.mlp.gate.e_score_correction_bias.copy_(4.0 * torch.arange(18))
        return model

    return steady


def error(got, expected):
    return (got.cpu().float() - expected).norm() / expected.norm()


def gradient(module):
    """By module, as a hyper-connection's three scales alone are sums that nearly cancel."""
    return torch.cat([parameter.grad.flatten() for parameter in module.parameters(recurse=False)])


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("chunks", [[37], [30, 1, 1, 1, 4]])
@torch.no_grad()
def test_forward(build, ids, device, dtype, tolerance, padding, chunks):
    mask = torch.arange(37) >= torch.tensor([[padding], [0]])
    model = build().to(device, dtype)
    cache, pieces = model.new_cache(), []
    for chunk in ids.to(device).split(chunks, dim=1):
        seen = mask[:, : cache.length + chunk.shape[1]].to(device) if padding else None
        pieces.append(model(chunk, seen, cache=cache).logits)
    logits = torch.cat(pieces, dim=1)
    assert (logits.device.type, logits.dtype) == (device, dtype)
    assert error(logits, build()(ids, mask).logits) < tolerance


@pytest.mark.parametrize("autocast", [False, True])
def test_backward_and_bias_update(build, ids, device, dtype, tolerance, autocast):
    model = build().to(device, torch.float32 if autocast else dtype).train()
    model.gradient_checkpointing = True
    with torch.autocast(device, torch.bfloat16, enabled=autocast and dtype == torch.bfloat16):
        loss = model(ids.to(device), labels=ids.to(device)).loss
    loss.backward()
    reference = build().train()
    reference(ids, labels=ids).loss.backward()
    for (name, got), expected in zip(model.named_modules(), reference.modules(), strict=True):
        if list(got.parameters(recurse=False)):
            assert error(gradient(got), gradient(expected)) < 2 * tolerance, name
    model.update_routing_bias()
    reference.update_routing_bias()
    for got, expected in zip(model.buffers(), reference.buffers(), strict=True):
        torch.testing.assert_close(got.cpu(), expected)


def test_generation(build, ids, device, dtype, tolerance):
    model = build().to(device, dtype)
    tokens = generate(model, ids.to(device), max_new_tokens=8, temperature=0).cpu()
    logits = build()(tokens[:, :-1]).logits[:, -8:]
    # Each token is the CPU's best choice, or within rounding of it.
    regret = logits.amax(dim=-1) - logits.gather(2, tokens[:, -8:, None])[..., 0]
    assert regret.max() < 3 * tolerance
    assert generate(model, ids[:1].to(device), max_new_tokens=3, top_p=0.9).shape == (1, 40)
