"""The command line. Each command's module has `configure(parser)` and `run(args) -> int`."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from annolint import __version__
from annolint.errors import AnnolintError

COMMANDS = {
    "check": "check notes with the static rules",
    "notes": "list a file's notes, their statements and their claims",
    "report": "show note density by file, class and layer",
    "order": "list classes and functions leaves first: what to annotate or read first",
    "site": "build a site that shows the notes beside the code",
    "verify": "prove or refute the shapes in comments against real runs",
    "annotate": "write the missing data-flow notes from real runs",
    "rule": "list the rules, or explain one",
    "init": "add settings and the pre-commit hook to a project",
    "server": "run the language server on standard input and output",
    "glossary": "list, search or export the terms",
}


def build_parser(commands: Sequence[str]) -> argparse.ArgumentParser:
    """Only the given commands get their options, so that one never pays for another's imports."""
    parser = argparse.ArgumentParser(
        prog="annolint", description="Keep the comments in PyTorch model code true."
    )
    parser.add_argument("--version", action="version", version=f"annolint {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name in commands:
            module = import_module(f"{__name__}.{name}")
            module.configure(subparser)
            subparser.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Python searches every object for garbage as it exits, which is a twentieth of a short run.
    atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if argv is None else argv)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the caller, as with `>&-`.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        args = _parse(arguments)
        status: int = args.handler(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (AnnolintError, OSError, MemoryError) as error:
        reason = "out of memory" if isinstance(error, MemoryError) else error
        print(f"annolint: error: {reason}", file=sys.stderr)
        return 2
    return status


def _parse(arguments: list[str]) -> argparse.Namespace:
    # pre-commit passes file names with no `--`, and one may start with a dash.
    arguments = [
        os.path.join(".", word) if word[:1] == "-" and word[1:] and os.path.isfile(word) else word
        for word in arguments
    ]
    parser = build_parser(arguments[:1])
    args, rest = parser.parse_known_args(arguments)
    # argparse stops collecting paths at the first option: `check a.py --fix b.py`.
    if rest and (not hasattr(args, "paths") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.paths += rest
    return args
