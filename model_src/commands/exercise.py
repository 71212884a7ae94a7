"""`exercise`: the runs against which `annolint verify` proves the notes."""

import argparse

import torch

from model_src.commands import options
from model_src.errors import ModelError
from model_src.layers.causal_lm import CausalLM
from model_src.layers.generation import generate
from model_src.registry import find_model


def exercise_causal(model: CausalLM, batch: int, length: int) -> None:
    """Prefill, padding, cached decoding, sampling, and a training step with the bias update.

    Choose `batch` and `length` unlike every size of the model, so that a swapped axis shows.
    """
    device = next(model.parameters()).device
    input_ids = torch.randint(model.config.vocab_size, (batch, length), device=device)
    padding = torch.ones_like(input_ids, dtype=torch.bool)
    padding[0, :2] = False
    model.eval()
    with torch.no_grad():
        cache = model.new_cache()
        for chunk in input_ids.split([length - 5, 4, 1], dim=1):
            model(chunk, cache=cache)
    generate(model, input_ids, max_new_tokens=2, temperature=0)
    generate(model, input_ids, padding, max_new_tokens=2, temperature=0.8, top_p=0.9, eos_id=1)
    model.train()
    for checkpointing, mask in ((False, None), (True, padding)):
        model.gradient_checkpointing = checkpointing
        model(input_ids, mask, labels=input_ids).loss.backward()
    model.update_routing_bias()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--device", type=options.device, default="cpu", help="default: cpu")


def run(args: argparse.Namespace) -> None:
    if args.device.startswith("meta"):
        raise ModelError("sampling needs real values; on meta, use the forward command")
    torch.manual_seed(0)
    find_model(args.model).exercise(args.device)
    print(f"{args.model}: every code path ran on {args.device}")
