"""`params`: count parameters on the meta device, where they take no memory."""

import argparse
import re
from collections import Counter

import torch
from torch import nn

from model_src.commands import options
from model_src.layers.experts import Experts
from model_src.registry import find_model

PREDICTION = "prediction module"
# A parameter belongs to the first part whose pattern its name holds.
PARTS = {
    PREDICTION: r"^mtp\.",
    "embedding": r"embed",
    "output head": r"^lm_head\.",
    "hyper-connections": r"_hc\.|^hc_",
    "attention": r"attn\.",
    "routed experts": r"\.experts\.",
    "shared experts": r"\.shared_experts\.",
    "routers": r"\.gate\.",
    "dense feed-forward": r"\.(mlp|ffn)\.",
    "norms": r"norm",
    "other": r"",
}


def count_parameters(model: nn.Module) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, parameter in model.named_parameters():
        counts[_part_of(name)] += parameter.numel()
    return counts


def count_idle(model: nn.Module) -> int:
    """Parameters of the routed experts that one token does not visit."""
    return sum(
        parameter.numel() // module.n_experts * (module.n_experts - module.top_k)
        for name, module in model.named_modules()
        if isinstance(module, Experts) and _part_of(name) != PREDICTION
        for parameter in module.parameters()
    )


def _part_of(name: str) -> str:
    return next(part for part, pattern in PARTS.items() if re.search(pattern, name))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--preset", default="tiny", help="default: tiny")


def run(args: argparse.Namespace) -> None:
    spec = find_model(args.model)
    with torch.device("meta"):
        model = spec.build(spec.preset(args.preset))
    counts = count_parameters(model)
    prediction = counts.pop(PREDICTION, 0)
    total = counts.total()
    print(f"{args.model} {args.preset}: {total:,} parameters")
    for part, count in counts.most_common():
        print(f"  {part:<20}{count:>17,}{count / total:>9.2%}")
    print(f"{'activated per token':<22}{total - count_idle(model):>17,}")
    if prediction:
        print(f"{PREDICTION:<22}{prediction:>17,}  (not counted above)")
