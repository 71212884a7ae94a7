"""The options of `check` that look back: `--since`, `--update-baseline` and `--accept`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from annolint.cli.terminal import printable
from annolint.errors import AnnolintError
from annolint.language import Language, Text

_RECORDED = Text("The baseline {path} holds {count}.", "基线 {path} 现有 {count}。")
_NOTHING = Text("There is nothing to record in a baseline.", "没有需要记入基线的问题。")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", metavar="REV", type=_revision,
        help="also report notes whose code changed since the branch left this git revision",
    )  # fmt: skip
    parser.add_argument(
        "--update-baseline", action="store_true",
        help="record today's findings, so that only new ones fail",
    )  # fmt: skip
    parser.add_argument(
        "--accept", metavar="PATH:LINE", type=_place, action="append",
        help="keep a reviewed drift finding's note until its code changes again",
    )  # fmt: skip


def check_options(args: argparse.Namespace) -> None:
    if (args.update_baseline or args.accept) and (args.diff or "-" in args.paths):
        option = "--accept" if args.accept else "--update-baseline"
        raise AnnolintError(f"`{option}` writes the baseline, so it cannot take `--diff` or `-`")
    named = {selector.lower() for selector in (args.select or []) + (args.extend_select or [])}
    if named & {"stale-note", "al404"} and not (args.since or args.accept):
        print("annolint: stale-note was not checked, as it needs `--since REV`", file=sys.stderr)


def describe_update(sizes: dict[Path, int], language: Language) -> str:
    lines = [
        _RECORDED.format(
            path=printable(os.path.relpath(path)),
            count=Text(f"{size} entr{'y' if size == 1 else 'ies'}", f"{size} 条记录"),
        )
        for path, size in sizes.items()
    ]
    return "\n".join(line.pick(language) for line in lines or [_NOTHING])


def _revision(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the revision is empty")
    return text


def _place(text: str) -> tuple[str, int]:
    """A column after the line, as findings print it, is dropped."""
    path, _, line = text.replace("：", ":").rstrip(":").rpartition(":")
    before, _, number = path.rpartition(":")
    if before and number.isdecimal() and not os.path.exists(path):
        path, line = before, number
    if not path or not line.isdecimal() or len(line) > 9:
        raise argparse.ArgumentTypeError(f"{text!r} is not PATH:LINE")
    return text[: len(path)], int(line)
