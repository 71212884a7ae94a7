"""A whole site with no mkdocs.yml of the user's: built to a folder, or served live."""

from __future__ import annotations

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files as package_files
from pathlib import Path
from tempfile import TemporaryDirectory

from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.livereload import LiveReloadServer

from annolint.errors import AnnolintError
from annolint.site.page import escape
from annolint.site.plugin import AnnolintPlugin
from annolint.site.project import Project


class _Plugin(AnnolintPlugin):
    def describe_project(self, config: MkDocsConfig) -> Project:
        assert self.project is not None
        return self.project


class _Builder:
    def __init__(self, project: Project, scratch: Path) -> None:
        self.plugin = _Plugin()
        self.plugin.load_config({"folder": ""})
        self.plugin.project = self._project = project
        self.output, self._empty = scratch / "site", scratch / "docs"
        self._empty.mkdir()

    def build(self, serve_url: str | None = None) -> MkDocsConfig:
        theme = package_files(__package__).joinpath("assets/theme.yml").read_bytes()
        config = load_config(
            io.BytesIO(theme), config_file_path="", site_name=escape(self._project.render().title),
            docs_dir=str(self._empty), site_dir=str(self.output), site_url=serve_url,
        )  # fmt: skip
        config.plugins["annolint"] = self.plugin
        build(config, serve_url=serve_url)
        return config


@contextmanager
def _builder(project: Project) -> Iterator[_Builder]:
    import jieba

    jieba.setLogLevel(logging.WARNING)
    # The command reports unreadable files itself, and Material's notice is for its own users.
    logging.getLogger("mkdocs.plugins.annolint").setLevel(logging.ERROR)
    os.environ.setdefault("NO_MKDOCS_2_WARNING", "1")
    with TemporaryDirectory(prefix="annolint-site-") as scratch:
        yield _Builder(project, Path(scratch))


def build_files(project: Project) -> dict[str, bytes]:
    with _builder(project) as builder:
        builder.build()
        built = (path for path in builder.output.rglob("*") if path.is_file())
        return {path.relative_to(builder.output).as_posix(): path.read_bytes() for path in built}


def serve(project: Project, port: int) -> None:
    with _builder(project) as builder:

        def rebuild() -> None:
            try:
                errors = project.render().errors
            except AnnolintError as error:  # Half-typed code must not end the preview.
                errors = [str(error)]
            else:
                builder.build(server.url)
            for line in errors:
                print(f"annolint: error: {line}", file=sys.stderr)

        server = LiveReloadServer(rebuild, "127.0.0.1", port, str(builder.output))
        builder.plugin.on_serve(server, config=builder.build(server.url), builder=rebuild)
        print(f"Serving {server.url} until Ctrl-C; an edit rebuilds it.", flush=True)
        try:
            with suppress(KeyboardInterrupt):
                server.serve()
        except OSError as error:
            raise AnnolintError(f"cannot serve on port {port}: {error.strerror}") from None
        finally:
            server.shutdown()
