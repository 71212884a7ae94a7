"""Arguments that several commands share."""

import argparse

import torch

from model_src.registry import MODELS

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DTYPES |= {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=MODELS)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return int(text)


def device(text: str) -> str:
    """Accept a device only if this machine can put a tensor on it."""
    try:
        torch.empty(1, device=text)
    # torch reports a missing backend with any of these.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise argparse.ArgumentTypeError(f"no device {text!r} on this machine") from error
    return text
