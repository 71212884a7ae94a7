"""`annolint init`."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from annolint.baseline import recording, store
from annolint.batch import Options, check_files
from annolint.cli.history import describe_update
from annolint.discovery import discover
from annolint.errors import UnreadableSource
from annolint.files import read_source, write_atomically
from annolint.integrations.project_setup import hook_addition, settings_addition
from annolint.notes.tags import Layer
from annolint.placement import evident_placement
from annolint.settings import SettingsFinder
from annolint.source.reader import decode, read_document


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-hook", action="store_true", help="leave pre-commit's settings alone")
    parser.add_argument(
        "--baseline",
        action=argparse.BooleanOptionalAction,
        help="record today's findings, so that only new ones fail (default: ask)",
    )


def run(args: argparse.Namespace) -> int:
    folder = Path.cwd()
    # Both are worked out before either is written, so that an error changes nothing.
    hook = None if args.no_hook else hook_addition(folder)
    if existing := SettingsFinder().for_folder().file:
        print(f"Settings: keeping {existing}.")
    else:
        placement = _detect_placement()
        path, old, new = settings_addition(folder, placement)
        write_atomically(path, new, old)
        print(f'Settings: added placement = "{placement}" to {path.name}.')
    if hook:
        write_atomically(hook.path, hook.new, hook.old)
        print(f"Hook: added to {hook.path.name}; `pre-commit install` turns it on.")
    elif not args.no_hook:
        print("Hook: already there.")
    print(_offer_baseline(args.baseline))
    return 0


def _detect_placement() -> str:
    """The side that all files with evidence agree on; otherwise each file keeps its own vote."""
    sides = set()
    for path in discover(["."], SettingsFinder()):
        with contextlib.suppress(UnreadableSource):
            data = read_source(path)
            text, _ = decode(data)
            if any(layer.tag in text for layer in Layer) and (
                side := evident_placement(read_document(data, path))
            ):
                sides.add(side)
    return sides.pop() if len(sides) == 1 else "auto"


def _offer_baseline(wanted: bool | None) -> str:
    finder = SettingsFinder()
    if store.find_baseline(store.NAME, finder.for_folder()):
        return f"Baseline: keeping {store.NAME}."
    outcomes = check_files(discover(["."], finder), finder, Options())
    count = sum(len(outcome.findings) for outcome in outcomes)
    if count == 0:
        return "Findings: none."
    print(f"Findings: {count}.")
    if wanted is None and sys.stdin.isatty():
        with contextlib.suppress(EOFError):
            wanted = (
                input("Record them, so that only new ones fail? [y/N] ").lower().startswith("y")
            )
    if not wanted:
        return "`annolint check` shows them; `annolint check --update-baseline` lets them pass."
    return describe_update(recording.update_baseline(["."], finder).sizes, "en")
