"""Needs only torch and pytest, as the CUDA tests load it too."""

from dataclasses import replace

import pytest
import torch

from model_src.deepseek_v3.config import PRESETS
from model_src.deepseek_v3.modeling import DeepseekV3
from model_src.deepseek_v4.config import PRESETS as V4_PRESETS
from model_src.deepseek_v4.modeling import DeepseekV4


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
def ids():
    return torch.randint(96, (2, 37), generator=torch.Generator().manual_seed(1))
