"""Checkpoints store three matrices an expert; `Experts` holds two stacked tensors."""

import re
from collections import defaultdict

import torch
from torch import Tensor

from model_src.layers.config import require


def stack_experts(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Merge every `X.experts.N.{gate,up,down}_proj.weight`; keep other tensors as they are."""
    stacked = {}
    layers: dict[str, dict[tuple[int, str], Tensor]] = defaultdict(dict)
    for key, value in weights.items():
        if match := re.fullmatch(r"(.+\.experts)\.(\d+)\.(gate|up|down)_proj\.weight", key):
            layers[match[1]][int(match[2]), match[3]] = value
        else:
            stacked[key] = value
    for prefix, parts in layers.items():
        experts = range(len(parts) // 3)
        wanted = {(index, kind) for index in experts for kind in ("gate", "up", "down")}
        require(parts.keys() == wanted, f"some matrices of {prefix} are missing")
        shapes = {part.shape[:: -1 if kind == "down" else 1] for (_, kind), part in parts.items()}
        require(len(shapes) == 1, f"the matrices of {prefix} differ in shape")
        gate_up = [torch.cat((parts[index, "gate"], parts[index, "up"])) for index in experts]
        stacked[f"{prefix}.gate_up_proj"] = torch.stack(gate_up)
        stacked[f"{prefix}.down_proj"] = torch.stack([parts[index, "down"] for index in experts])
    return stacked
