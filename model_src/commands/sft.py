"""`sft`: supervised fine-tuning on conversations."""

import argparse
from pathlib import Path

from model_src.commands.pretrain import add_stage_arguments, run_stage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stage_arguments(parser)
    parser.add_argument(
        "--from",
        dest="start",
        type=Path,
        required=True,
        metavar="DIR",
        help="the pre-trained run, or one of its checkpoints",
    )


def run(args: argparse.Namespace) -> None:
    run_stage(args, "sft")
