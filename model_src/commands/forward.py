"""`forward`: one pass over random tokens."""

import argparse
from pathlib import Path
from typing import Any

import torch

from model_src.checkpoint import load_model
from model_src.commands import options
from model_src.errors import ModelError
from model_src.registry import find_model

# Above this many parameters, random weights are not worth their memory.
META_ONLY = 10_000_000_000
MAX_TOKENS = 16_384


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--preset", help="random weights of this size (default: tiny)")
    source.add_argument("--checkpoint", metavar="DIR", help="a folder of saved weights")
    parser.add_argument(
        "--device", type=options.device, help="default: cpu, or meta for a full-size preset"
    )
    parser.add_argument("--dtype", choices=options.DTYPES, default="float32")
    parser.add_argument("--batch", type=options.positive, default=2, help="default: 2")
    parser.add_argument("--length", type=options.positive, default=37, help="default: 37")


def run(args: argparse.Namespace) -> None:
    if args.batch * args.length > MAX_TOKENS:
        raise ModelError(f"--batch times --length can be at most {MAX_TOKENS:,}")
    torch.manual_seed(0)
    model = _saved_model(args) if args.checkpoint else _random_model(args)
    device = next(model.parameters()).device
    input_ids = torch.randint(model.config.vocab_size, (args.batch, args.length), device=device)
    with torch.no_grad():
        logits = find_model(args.model).logits(model, input_ids)
    print(f"input_ids {tuple(input_ids.shape)} -> logits {tuple(logits.shape)}")
    print(f"dtype {logits.dtype}, device {logits.device}")
    if not logits.is_meta:
        print(f"mean {logits.float().mean():.4f}, std {logits.float().std():.4f}")


def _saved_model(args: argparse.Namespace) -> Any:
    folder = Path(args.checkpoint)
    if not (folder / "config.json").exists() and (steps := sorted(folder.glob("step-*"))):
        raise ModelError(f"{folder} is a run; give one of its checkpoints, such as {steps[-1]}")
    name, model = load_model(args.checkpoint, args.device or "cpu", options.DTYPES[args.dtype])
    if name != args.model:
        raise ModelError(f"{args.checkpoint} holds {name}, not {args.model}")
    return model


def _random_model(args: argparse.Namespace) -> Any:
    spec = find_model(args.model)
    config = spec.preset(args.preset or "tiny")
    with torch.device("meta"):
        model = spec.build(config)
    if sum(parameter.numel() for parameter in model.parameters()) <= META_ONLY:
        with torch.device(args.device or "cpu"):
            model = spec.build(config)
    elif args.device not in (None, "meta"):
        raise ModelError(f"preset {args.preset} is too large for {args.device}; use --device meta")
    return model.to(options.DTYPES[args.dtype]).eval()
