"""Each model on each device and dtype against float32 on CPU. Needs only torch and pytest."""

from dataclasses import replace
from itertools import product

import pytest
import torch

from model_src.layers.generation import generate
from model_src.transformer import config, modeling

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
devices = pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        pytest.param("cpu", torch.float32, 1e-4, id="cpu-fp32"),
        pytest.param("cpu", torch.bfloat16, 0.1, id="cpu-bf16"),
        pytest.param("cuda", torch.float32, 1e-4, id="cuda-fp32", marks=cuda),
        pytest.param("cuda", torch.bfloat16, 0.1, id="cuda-bf16", marks=cuda),
    ],
)
TRANSFORMERS = list(product(["tiny", "tiny-decoder"], ["plain", "fused"]))


@pytest.fixture
def build(v3, v4, name, form, dtype):
    """`name` is a DeepSeek model or a preset of the Transformer. Each call gives equal weights."""

    def steady():
        if name in config.PRESETS:
            torch.manual_seed(0)
            return modeling.build(replace(config.PRESETS[name], attention_form=form)).eval()
        # Rounding to bfloat16 flips close choices of entries and experts; these pin them.
        rounds = dtype == torch.bfloat16
        if name == "v3":
            model, spread = v3(attention_form=form), 2.0
        else:
            model, spread = v4(index_topk=99) if rounds else v4(), 4.0
        for key, bias in model.named_buffers():
            if rounds and key.endswith("e_score_correction_bias"):
                bias.copy_(spread * torch.arange(len(bias)))
        return model

    return steady


def left_padded(padding):
    return torch.arange(37) >= torch.tensor([[padding], [0]])


def causal(model, ids, mask=None):
    """An encoder reads the first tokens."""
    if not isinstance(model, modeling.Transformer):
        return model
    return model.given(ids[:, :13], None if mask is None else mask[:, :13])


def error(got, expected):
    return (got.cpu().float() - expected).norm() / expected.norm()


def gradients(model, joined_by):
    groups = {}
    for key, parameter in model.named_parameters():
        group = {"parameter": key, "module": key.rpartition(".")[0], "model": ""}[joined_by]
        groups.setdefault(group, []).append(parameter.grad.flatten())
    return {group: torch.cat(parts) for group, parts in groups.items()}


@devices
@pytest.mark.parametrize(
    ("name", "form", "chunks", "padding"),
    [
        *product(["v3"], ["plain", "absorbed"], [None], [0, 5]),
        *product(["v4"], [None], [[37], [30, 1, 1, 1, 4]], [0, 5]),
        *((preset, form, None, 5) for preset, form in TRANSFORMERS),
    ],
    ids=str,
)
def test_forward(build, in_chunks, ids, device, dtype, tolerance, chunks, padding):
    mask = left_padded(padding)
    tokens, seen = ids.to(device), mask.to(device) if padding else None
    model = causal(build().to(device, dtype), tokens, seen)
    with torch.set_grad_enabled(not chunks):
        logits = in_chunks(model, tokens, chunks, seen) if chunks else model(tokens, seen).logits
    assert (logits.device.type, logits.dtype) == (device, dtype)
    assert error(logits, causal(build(), ids, mask)(ids, mask).logits) < tolerance


@devices
@pytest.mark.parametrize(
    ("name", "form", "autocast", "joined_by", "slack"),
    [
        ("v3", "auto", False, "parameter", 2),
        # By module, as a hyper-connection's three scales alone are sums that nearly cancel.
        ("v4", None, False, "module", 2),
        ("v4", None, True, "module", 2),
        *((preset, form, False, "model", 1) for preset, form in TRANSFORMERS),
    ],
)
def test_backward_and_bias_update(
    name, build, ids, device, dtype, tolerance, autocast, joined_by, slack
):
    # The Transformer has dropout, so it stays in eval mode, and it has no routing bias.
    routes = name in ("v3", "v4")

    def run(model, tokens, in_bfloat16=False):
        mask = None if routes else left_padded(5).to(tokens.device)
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=in_bfloat16):
            loss = causal(model.train(routes), tokens, mask)(tokens, mask, labels=tokens).loss
        loss.backward()
        if routes:
            model.update_routing_bias()
        return gradients(model, joined_by)

    stored = torch.float32 if autocast else dtype
    model, reference = build().to(device, stored), build()
    model.gradient_checkpointing = name == "v4"
    moved, expected = run(model, ids.to(device), stored != dtype), run(reference, ids)
    for group, got in moved.items():
        assert (got.device.type, got.dtype) == (device, stored)
        assert error(got, expected[group]) < slack * tolerance, group
    for got, buffer in zip(model.buffers(), reference.buffers(), strict=True):
        torch.testing.assert_close(got.cpu(), buffer)


@devices
@pytest.mark.parametrize(("name", "form"), [("v3", "auto"), ("v4", None), *TRANSFORMERS])
def test_generation(build, ids, device, dtype, tolerance):
    model, prompt = build().to(device, dtype), ids.to(device)
    tokens = generate(causal(model, prompt), prompt, max_new_tokens=8, temperature=0).cpu()
    logits = causal(build(), ids)(tokens[:, :-1]).logits[:, -8:]
    # Each token is the CPU's best choice, or within rounding of it.
    regret = logits.amax(dim=-1) - logits.gather(2, tokens[:, -8:, None])[..., 0]
    assert regret.max() < 3 * tolerance
    for rows, mask in ((prompt, None), (prompt[:1], None), (prompt, left_padded(5).to(device))):
        sampled = generate(causal(model, rows, mask), rows, mask, max_new_tokens=3, top_p=0.9)
        assert sampled.shape == (len(rows), 40)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *(("v3", {"attention_form": form}) for form in ("auto", "plain", "absorbed")),
        ("v4", {"hc_sinkhorn_iters": 2}),
    ],
)
def test_no_tensor_is_made_on_the_default_device(make, in_chunks, ids, changes, dtype):
    """A CPU tensor beside a meta one raises, as it would beside a CUDA one."""
    model, ids = make(**changes).to("meta", dtype).train(), ids.to("meta")
    for mask in (None, torch.ones_like(ids)):
        model(ids, mask, labels=ids).loss.backward()
        with torch.no_grad():
            logits = in_chunks(model, ids, [35, 1, 1], mask)
        assert (logits.shape, logits.device.type, logits.dtype) == ((2, 37, 97), "meta", dtype)
    model.update_routing_bias()
    tokens = generate(model.eval(), ids, max_new_tokens=2, top_p=0.9)
    assert (tokens.shape, tokens.device.type) == ((2, 39), "meta")
