"""The bundled models by name."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from model_src.errors import ModelError
from model_src.layers.config import ModelConfig

# name: the module whose SPEC describes it. Imported on use.
MODELS = {
    "transformer": "model_src.transformer.spec",
    "deepseek-v3": "model_src.deepseek_v3.spec",
    "deepseek-v4": "model_src.deepseek_v4.spec",
}

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class ModelSpec:
    """What the commands need to know about a model."""

    config_class: type[ModelConfig]
    # Takes a config, returns an nn.Module that keeps it as `config`.
    build: Callable[[Any], Any]
    # Always holds "tiny".
    presets: Mapping[str, ModelConfig]
    # Takes a device name and reaches every annotated statement.
    exercise: Callable[[str], None]
    # Takes a model and token ids, returns logits.
    logits: Callable[[Any, Tensor], Tensor] = lambda model, ids: model(ids).logits
    # Takes transformers' config.json and tensors, returns ours.
    from_transformers: Callable[[dict[str, Any], Weights], tuple[ModelConfig, Weights]] | None = (
        None
    )

    def preset(self, name: str) -> ModelConfig:
        if name not in self.presets:
            raise ModelError(f"unknown preset {name!r}; choose from {', '.join(self.presets)}")
        return self.presets[name]


def find_model(name: str) -> ModelSpec:
    if name not in MODELS:
        raise ModelError(f"unknown model {name!r}; choose from {', '.join(MODELS)}")
    spec: ModelSpec = importlib.import_module(MODELS[name]).SPEC
    return spec
