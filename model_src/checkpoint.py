"""Model folders: config.json beside safetensors, written by us or by transformers."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from model_src.errors import ModelError
from model_src.layers.config import ModelConfig
from model_src.registry import Weights, find_model

FORMAT = 1


def save_model(name: str, model: Any, folder: str | Path) -> None:
    """Write a model of the registered kind `name`. Each file is replaced atomically."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / "partial.tmp"
    save_file({key: value.contiguous() for key, value in model.state_dict().items()}, partial)
    partial.replace(folder / "model.safetensors")
    settings = {"format": FORMAT, "model": name, "config": model.config.to_dict()}
    partial.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    partial.replace(folder / "config.json")


def load_model(
    folder: str | Path, device: str | torch.device = "cpu", dtype: torch.dtype = torch.float32
) -> tuple[str, Any]:
    """Return the registered name of the model in `folder`, and the model in eval mode."""
    try:
        name, config, weights = _read_folder(Path(folder))
        with torch.device("meta"):
            model = find_model(name).build(config)
        _check_weights(model, weights)
    # RuntimeError: sizes whose product overflows.
    except (OSError, RuntimeError, ModelError) as error:
        raise ModelError(f"cannot load {folder}: {error}") from error
    # Each tensor takes the dtype its module asks for: routing biases stay float32.
    wanted = model.to(dtype).state_dict()
    # A copy, as safetensors maps the file and the folder may be overwritten later.
    weights = {
        key: value.to(device, wanted[key].dtype, copy=True) for key, value in weights.items()
    }
    model.load_state_dict(weights, assign=True)
    return name, model.eval()


def _read_folder(folder: Path) -> tuple[str, ModelConfig, Weights]:
    settings = read_json(folder / "config.json")
    if "model_type" in settings:
        name = str(settings["model_type"]).replace("_", "-")
        convert = find_model(name).from_transformers
        if convert is None:
            raise ModelError(f"{name} does not read folders saved by transformers")
        if settings.get("quantization_config"):
            raise ModelError("its weights are quantized; convert them to bfloat16 first")
        return name, *convert(settings, _read_weights(folder))
    if settings.get("format") != FORMAT:
        raise ModelError(f'config.json has neither "model_type" nor "format": {FORMAT}')
    name = str(settings.get("model"))
    config = find_model(name).config_class.from_dict(settings.get("config"))
    return name, config, _read_weights(folder)


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ModelError(f"there is no {path.name}")
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path.name} is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path.name} does not hold a JSON object")
    return content


def _read_weights(folder: Path) -> Weights:
    files = sorted(folder.glob("model.safetensors")) or sorted(folder.glob("model-*.safetensors"))
    if not files:
        raise ModelError("there is no model.safetensors, whole or in shards")
    weights: Weights = {}
    for file in files:
        try:
            weights |= load_file(file)
        except SafetensorError as error:
            raise ModelError(f"{file.name} is damaged: {error}") from error
    return weights


def _check_weights(model: nn.Module, weights: Weights) -> None:
    wanted = {key: tuple(value.shape) for key, value in model.state_dict().items()}
    found = {key: tuple(value.shape) for key, value in weights.items()}
    wrong = [key for key in wanted | found if wanted.get(key) != found.get(key)]
    if wrong:
        key = wrong[0]
        raise ModelError(
            f"{len(wrong)} tensors do not fit config.json; the first, {key}, "
            f"is {found.get(key, 'missing')} and should be {wanted.get(key, 'absent')}"
        )
