"""`annolint site`."""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from annolint.cli import options as shared
from annolint.cli.terminal import printable
from annolint.cli.verify import add_runs
from annolint.errors import AnnolintError

_RENDERER_NEEDS = ("pygments", "latex2mathml", "markdown_it")
_BUILDER_NEEDS = ("mkdocs", "material", "jieba")


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_paths(parser)
    parser.add_argument("--out", metavar="DIR", default="site", help="default: site")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--serve", action="store_true", help="preview live, and write nothing")
    mode.add_argument(
        "--export", action="store_true", help="write Markdown pages for another site builder"
    )
    parser.add_argument("--port", type=_port, default=8000, help="for --serve (default: 8000)")
    add_runs(parser)
    parser.add_argument("--no-run", action="store_true", help="run nothing, whatever is set")
    parser.add_argument("--title", help="the site's name (default: the folder's)")
    shared.add_placement(parser)
    shared.add_jobs(parser)


def run(args: argparse.Namespace) -> int:
    if not all(map(find_spec, _RENDERER_NEEDS + _BUILDER_NEEDS * (not args.export))):
        raise AnnolintError("the site needs its extra; in annolint's clone: pip install '.[site]'")
    from annolint.site.output import owned_files, write_site
    from annolint.site.project import Project
    from annolint.site.render import assets

    # A server has threads, and a process with threads must not fork.
    jobs = 1 if args.serve else args.jobs
    runs = [] if args.no_run else args.run
    project = Project(args.paths, runs, title=args.title, jobs=jobs, placement=args.placement)
    out = Path(args.out)
    if not args.serve:
        owned_files(out)  # Refuse before the runs, not after them.
    site = project.render()
    for error in site.errors:
        print(f"annolint: error: {printable(error)}", file=sys.stderr)
    if args.export:
        write_site(out, assets() | {page.uri: page.markdown.encode() for page in site.pages})
        print(f"Wrote {len(site.pages)} Markdown pages to {out}")
    else:
        from annolint.site.standalone import build_files, serve

        if args.serve:
            serve(project, args.port)
            return 0
        write_site(out, build_files(project))
        print(f"Built {len(site.pages)} pages: {out / 'index.html'}")
    return 2 if site.errors else 0


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port number")
    return int(text)
