"""Training the DeepSeek models: recomputation, and a batch learned by heart."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from model_src.layers.generation import generate
from model_src.registry import find_model


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("name", "changes"), [("v3", {"num_nextn_predict_layers": 2}), ("v4", {})])
def test_checkpointing_changes_neither_gradients_nor_the_bias_update(make, ids, changes, padded):
    results = []
    for checkpointing in (False, True):
        model = make(**changes).train()
        model.gradient_checkpointing = checkpointing
        model(ids, ids > 9 if padded else None, labels=ids).loss.backward()
        model.update_routing_bias()
        results.append([[p.grad for p in model.parameters()], list(model.buffers())])
    assert all(grad.abs().sum() > 0 for grad in results[0][0])
    assert_close(*results)


@pytest.mark.parametrize(
    ("name", "changes", "length", "rate", "steps"),
    [("deepseek-v3", {"num_hidden_layers": 2}, 12, 1e-2, 30), ("deepseek-v4", {}, 14, 5e-3, 40)],
)
@pytest.mark.parametrize("autocast", [False, True])
def test_it_learns_a_batch_by_heart(ids, name, changes, length, rate, steps, autocast):
    spec = find_model(name)
    model, batch = spec.build(replace(spec.preset("tiny"), **changes)), ids[:, :length]
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    with_autocast = torch.autocast("cpu", torch.bfloat16, enabled=autocast)
    for _ in range(steps):
        with with_autocast:
            loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        model.update_routing_bias()
    assert loss < 0.5
    with with_autocast:
        recited = generate(model.eval(), batch[:, :3], max_new_tokens=length - 3, temperature=0)
    assert torch.equal(recited, batch)
