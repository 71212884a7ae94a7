"""The optimizer step, on CPU and CUDA. Needs only torch and pytest."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from model_src.errors import ModelError
from model_src.layers.loss import IGNORE
from model_src.registry import find_model
from model_src.training.batches import collate, rows_of_step
from model_src.training.step import Stepper, learning_rate, make_optimizer

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
MODELS = {
    "transformer": ("tiny-decoder", {"dropout": 0}),
    "deepseek-v3": ("tiny", {"num_hidden_layers": 2}),
    "deepseek-v4": ("tiny", {}),
}
models = pytest.mark.parametrize("name", MODELS)


def build(name, device="cpu"):
    torch.manual_seed(0)
    spec, (preset, changes) = find_model(name), MODELS[name]
    return spec.build(replace(spec.preset(preset), **changes)).to(device)


@pytest.fixture
def rows():
    """Rows of very different lengths, whose first three tokens are a question."""
    generator = torch.Generator().manual_seed(0)
    found = [torch.randint(90, (n, 1), generator=generator).repeat(1, 2) for n in (4, 30, 5, 19, 8)]
    for row in found:
        row[:3, 1] = IGNORE
    return found


def gradient(model):
    # The indexer has a loss of its own, over questions as well as answers.
    found = [p.grad for name, p in model.named_parameters() if "indexer" not in name]
    return torch.cat([each.flatten() for each in found])


@devices
@models
@pytest.mark.parametrize(("micro", "recompute"), [(1, False), (2, True)])
def test_accumulation_gives_the_gradient_of_one_large_batch(rows, device, name, micro, recompute):
    whole, split = build(name, device), build(name, device)
    out = whole(*collate(rows, device))
    out.loss.backward()
    split.gradient_checkpointing = recompute
    assert Stepper(split, micro).accumulate(rows, 0) == pytest.approx(out.lm_loss.item(), abs=1e-5)
    assert_close(gradient(split), gradient(whole), atol=1e-5, rtol=1e-3)


@devices
@models
def test_bf16_learns_and_keeps_float32_weights(rows, device, name):
    model, seen = build(name, device), set()
    model.register_forward_hook(lambda _, inputs, out: seen.add(out.logits.dtype))
    stepper, optimizer = Stepper(model, 5, bf16=True), make_optimizer(model, (0.9, 0.95), 0.1)
    before = stepper.evaluate(rows)
    for step in range(10):
        stepper.train(optimizer, rows, 1e-2, step)
    assert stepper.evaluate(rows) < before - 1
    assert seen == {torch.bfloat16}
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


@models
@pytest.mark.parametrize("lengths", [(2,), (2, 3), (4, 30)])
def test_every_parameter_gets_a_gradient_as_data_parallelism_requires(name, lengths):
    model = build(name)
    Stepper(model, 2).accumulate([torch.ones(n, 2, dtype=torch.int64) for n in lengths], 0)
    assert [key for key, parameter in model.named_parameters() if parameter.grad is None] == []


def test_a_step_clips_once_and_moves_the_routing_bias(rows):
    model = build("deepseek-v3")
    before = torch.nn.utils.parameters_to_vector(model.parameters())
    stepper = Stepper(model, 2, clip=0.25, routing_bias_speed=0.5)
    _, norm = stepper.train(torch.optim.SGD(model.parameters()), rows, 1.0, 0)
    moved = torch.nn.utils.parameters_to_vector(model.parameters()) - before
    assert norm > 1
    assert moved.norm().item() == pytest.approx(0.25, rel=1e-3)
    assert all(bias.abs().max() == 0.5 for bias in model.buffers())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_loss_that_is_not_finite_never_reaches_the_weights(rows):
    model = build("transformer")
    model.norm.bias.data[0] = math.inf
    before = model.embed.tokens.weight.clone()
    with pytest.raises(ModelError, match="no longer finite"):
        Stepper(model, 5).train(make_optimizer(model, (0.9, 0.95), 0.1), rows, 0.1, 0)
    assert torch.equal(model.embed.tokens.weight, before)


def test_only_matrices_decay():
    groups = make_optimizer(build("transformer"), (0.9, 0.95), 0.1).param_groups
    found = {(p.ndim, group["weight_decay"]) for group in groups for p in group["params"]}
    assert found == {(2, 0.1), (1, 0)}


def test_warm_up_then_cosine():
    rates = [learning_rate(step, 110, 2.0, 1 / 11, 0.1) for step in range(110)]
    assert rates[:11] == pytest.approx([0.2 * n for n in range(1, 11)] + [2])
    assert rates[60] == pytest.approx(1.1)
    assert rates[10:] == sorted(rates[10:], reverse=True)
    assert 0.2 < rates[-1] < 0.201
    assert [learning_rate(0, 1, 2.0, warmup, 0) for warmup in (0, 1)] == [2, 2]


def test_each_epoch_shows_every_row_once_in_a_new_order():
    seen = [row for step in range(10) for row in rows_of_step(step, 4, 10, seed=0)]
    epochs = [tuple(seen[start : start + 10]) for start in range(0, 40, 10)]
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert len(set(epochs)) == 4
    assert rows_of_step(0, 10, 10, seed=1) not in map(list, epochs)
