"""`chat`: talk to a fine-tuned checkpoint."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import torch

from model_src.commands import options
from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training.chat import Conversation, Sampling
from model_src.training.checkpoints import Snapshot, find_checkpoint, load_checkpoint


def add_sampling_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Sampling()
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, or one of its checkpoints")
    parser.add_argument(
        "--temperature", type=float, default=usual.temperature, help="0 is greedy (%(default)s)"
    )
    parser.add_argument("--top-p", type=float, default=usual.top_p, help="default: %(default)s")
    parser.add_argument(
        "--max-new-tokens",
        type=options.positive,
        default=usual.max_new_tokens,
        help="default: %(default)s",
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--device",
        type=options.device,
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="default: cuda if there is one",
    )


def load(args: argparse.Namespace) -> tuple[Path, Snapshot, Sampling]:
    require(args.temperature >= 0, "--temperature must be 0 or more")
    require(0 < args.top_p <= 1, "--top-p must be above 0 and at most 1")
    require(0 <= args.seed < 2**32, "--seed must lie in [0, 2**32)")
    require(not args.device.startswith("meta"), "sampling needs real values, and meta has none")
    checkpoint = find_checkpoint(args.folder)
    snapshot = load_checkpoint(checkpoint, args.device)
    torch.manual_seed(args.seed)
    return checkpoint, snapshot, Sampling(args.temperature, args.top_p, args.max_new_tokens)


def show(pieces: Iterable[str]) -> None:
    for piece in pieces:
        print(piece, end="", flush=True)
    print(flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sampling_arguments(parser)
    parser.add_argument("--prompt", help="answer this and stop; default: read messages from stdin")
    parser.add_argument("--system", help="a system message")


def run(args: argparse.Namespace) -> None:
    _, snapshot, sampling = load(args)
    if snapshot.progress.stage != "sft":
        print("This model has not been fine-tuned: it only continues text.", file=sys.stderr)
    conversation = Conversation(snapshot, sampling, args.system)
    if args.prompt is not None:
        show(conversation.reply(args.prompt))
        return
    typing = sys.stdin.isatty()
    if typing:
        print("One message a line. /new forgets the conversation; Ctrl-D ends it.")
    while (line := _read("> " if typing else "")) is not None:
        if line == "/new":
            conversation.turns.clear()
        elif line:
            try:
                show(conversation.reply(line))
            except ModelError as error:
                if not typing:
                    raise
                print(error, file=sys.stderr)


def _read(prompt: str) -> str | None:
    try:
        return input(prompt).removeprefix("\ufeff").strip()
    except EOFError:
        return None
    except UnicodeDecodeError as error:
        raise ModelError(f"the input is not valid {error.encoding}") from None
