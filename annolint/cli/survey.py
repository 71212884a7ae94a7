"""The outlines of the files on a command line, for `report` and `order`."""

from __future__ import annotations

import argparse
import sys
from functools import partial

from annolint import engine
from annolint.cli import options as shared
from annolint.cli.terminal import printable
from annolint.discovery import discover
from annolint.errors import UnreadableSource
from annolint.files import file_size, read_source
from annolint.linking import Namespace, read_namespace
from annolint.outline import Outline, outline
from annolint.parallel import map_files
from annolint.settings import Settings
from annolint.source.reader import read_document

Surveyed = tuple[Outline, Namespace]


def add_options(parser: argparse.ArgumentParser, formats: tuple[str, ...]) -> None:
    shared.add_paths(parser)
    parser.add_argument("--format", choices=formats, default="text", help="default: text")
    shared.add_placement(parser)
    shared.add_jobs(parser)


def survey(args: argparse.Namespace, with_uses: bool) -> tuple[list[Surveyed], int]:
    """The outlines and the exit code. An unreadable file is named on stderr and left out."""
    finder = shared.settings_finder(args)
    paths = discover(args.paths, finder)
    tasks = [(path, finder.for_file(path)) for path in paths]
    results = map_files(partial(_outline, with_uses), tasks, list(map(file_size, paths)), args.jobs)
    errors = [result for result in results if isinstance(result, str)]
    for error in errors:
        print(printable(error), file=sys.stderr)
    return [result for result in results if not isinstance(result, str)], int(bool(errors))


def _outline(with_uses: bool, task: tuple[str, Settings]) -> Surveyed | str:
    path, settings = task
    engine.validate(settings)
    try:
        document = read_document(read_source(path), path, settings.placement)
    except UnreadableSource as error:
        return f"{path}:{error.line}:{error.column}: AL001 {error.reason.en}"
    return outline(engine.analyze(document, settings).context, with_uses), read_namespace(document)
