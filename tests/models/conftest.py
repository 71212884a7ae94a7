"""Needs only torch and pytest, as the CUDA tests load it too."""

import math
from dataclasses import replace

import pytest
import torch

from model_src.deepseek_v3.config import PRESETS
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.deepseek_v4.config import PRESETS as V4_PRESETS
from model_src.deepseek_v4.modeling import DeepseekV4
from model_src.transformer.config import PRESETS as TRANSFORMER_PRESETS
from model_src.transformer.modeling import build


def _randomize(model, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            lottery = torch.rand(len(tensor), model.config.n_routed_experts, generator=generator)
            tensor.copy_(lottery.topk(tensor.shape[1]).indices)
        if not tensor.is_floating_point():
            continue
        noise = torch.randn(tensor.shape, generator=generator)
        if "embed" in name or name.endswith(("sinks", "position_bias")):
            tensor.copy_(noise)
        elif tensor.ndim > 1:
            tensor.copy_(noise / tensor.shape[-1] ** 0.5)
        else:
            tensor.copy_(0.1 * noise + ("norm" in name or name.endswith("scale")))
    return model


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def randomize():
    """Redraw weights and buffers at unit scale: under default init most mistakes hide."""
    return _randomize


@pytest.fixture
def v3():
    """Build the tiny DeepSeek-V3 in eval mode, with the same weights on every call."""
    return lambda **changes: _randomize(DeepseekV3(replace(PRESETS["tiny"], **changes))).eval()


@pytest.fixture
def v4():
    """The same for DeepSeek-V4."""
    return lambda **changes: _randomize(DeepseekV4(replace(V4_PRESETS["tiny"], **changes))).eval()


@pytest.fixture
def transformer():
    """The same for the Transformer, with an encoder or, as `tiny-decoder`, without."""

    def tiny(preset="tiny", **changes):
        model = _randomize(build(replace(TRANSFORMER_PRESETS[preset], **changes))).eval()
        # The table is also the head; at unit scale logits would reach 40.
        for name, parameter in model.named_parameters():
            if "embed.tokens" in name:
                parameter.data /= math.sqrt(model.config.hidden_size)
        return model

    return tiny


@pytest.fixture
def make(request, name):
    """The builder above that the test's `name` parameter names."""
    return request.getfixturevalue(name)


@pytest.fixture(scope="session")
def in_chunks():
    """The logits of feeding `ids` through a cache, a piece at a time."""

    def in_chunks(model, ids, chunks, mask=None):
        cache, pieces = model.new_cache(), []
        for chunk in ids.split(chunks, dim=1):
            seen = None if mask is None else mask[:, : cache.length + chunk.shape[1]]
            pieces.append(model(chunk, seen, cache=cache).logits)
        return torch.cat(pieces, dim=1)

    return in_chunks


@pytest.fixture
def ids():
    return torch.randint(96, (2, 37), generator=torch.Generator().manual_seed(1))
