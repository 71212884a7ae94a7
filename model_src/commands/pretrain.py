"""`pretrain`: next-token prediction on packed text."""

import argparse
from pathlib import Path

from model_src.layers.config import require
from model_src.training.loop import train
from model_src.training.preparation import Job
from model_src.training.recipe import StageName, load_recipe, parse_yaml


def add_stage_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", help="a YAML file, or a bundled recipe: tiny, nanowhale")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument("--data", help="a file, folder or Hub name in place of the recipe's data")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change the recipe, as in pretrain.steps=100; may repeat",
    )
    parser.add_argument("--cpu", action="store_true", help="stay on the CPU even with a GPU")


def run_stage(args: argparse.Namespace, name: StageName) -> None:
    changes: list[tuple[str, object]] = []
    if args.data is not None:
        # How to read the data stays; which part of the old data set to read does not.
        fresh = {"path": args.data, "name": None, "split": "train", "max_rows": None}
        changes += [(f"{name}.data.{key}", value) for key, value in fresh.items()]
    for change in args.set:
        key, equals, value = change.partition("=")
        require(bool(equals), f"--set takes KEY=VALUE; got {change!r}")
        changes.append((key, parse_yaml(value)))
    train(Job(load_recipe(args.recipe, changes), name, args.out, args.start, args.resume, args.cpu))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stage_arguments(parser)
    parser.add_argument(
        "--from", dest="start", type=Path, metavar="DIR", help="start from these weights"
    )


def run(args: argparse.Namespace) -> None:
    run_stage(args, "pretrain")
