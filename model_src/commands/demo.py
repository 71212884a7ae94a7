"""`demo`: pre-train, fine-tune, evaluate and chat, offline and in about a minute."""

import argparse
import itertools
import shlex
from pathlib import Path
from types import ModuleType

import torch

from model_src.commands import chat, evaluate, pretrain, sft
from model_src.layers.config import require
from model_src.training.demo_text import write_demo_data

QUESTION = "什么是键值缓存？"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a new folder (runs/demo, runs/demo-2, ...)"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change the tiny recipe"
    )


def run(args: argparse.Namespace) -> None:
    names = (Path("runs", f"demo-{n}" if n > 1 else "demo") for n in itertools.count(1))
    out = args.out or next(path for path in names if not path.exists())
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())),
        f"--out {out} is not an empty folder; choose a new one",
    )
    out.mkdir(parents=True, exist_ok=True)
    texts, conversations = write_demo_data(out)
    # Matrices this small gain nothing from threads, which stall each other on a busy machine.
    torch.set_num_threads(1)
    base, tuned = out / "pretrain", out / "sft"
    recipe = ["tiny", "--cpu", *(f"--set={change}" for change in args.set)]
    _run("pretrain", pretrain, *recipe, "--data", texts, "--out", base)
    _run("eval", evaluate, base, "--max-new-tokens", 24)
    _run("sft", sft, *recipe, "--data", conversations, "--from", base, "--out", tuned)
    _run("eval", evaluate, tuned, "--temperature", 0)
    _run("chat", chat, tuned, "--temperature", 0, "--prompt", QUESTION)
    print(
        "\nThis model shows the pipeline and is no assistant. It has read only this project's "
        "notes,\nand recites definitions that it was fine-tuned on. Anything else gets nonsense."
    )


def _run(name: str, command: ModuleType, *arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ python -m model_src {name} {shlex.join(words)}", flush=True)
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(words))
