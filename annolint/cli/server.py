"""`annolint server`."""

from __future__ import annotations

import argparse
import signal
from importlib.util import find_spec

from annolint.errors import AnnolintError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdio", action="store_true", help="the only transport; accepted since clients pass it"
    )


def run(args: argparse.Namespace) -> int:
    if find_spec("pygls") is None:
        raise AnnolintError("the language server needs pygls: install annolint's `server` extra")
    from annolint.integrations.server.protocol import serve

    # After a `KeyboardInterrupt`, Python would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    serve()
    return 0
