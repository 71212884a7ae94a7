"""The mkdocs plugin: it adds the rendered pages to a site, under one folder."""

from __future__ import annotations

import os
import posixpath
from typing import Any

from mkdocs.config import Config
from mkdocs.config import config_options as options
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, get_plugin_logger
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page as MkDocsPage
from mkdocs.structure.toc import AnchorLink, TableOfContents
from mkdocs.utils import nest_paths

from annolint.errors import AnnolintError
from annolint.site.page import SCRIPT, STYLESHEET, Page, escape
from annolint.site.project import Project
from annolint.site.render import NavItem, assets

_log = get_plugin_logger("annolint")


class PluginConfig(Config):
    paths = options.ListOfItems(options.Type(str), default=["."])
    exclude = options.ListOfItems(options.Type(str), default=[])
    runs = options.Optional(options.ListOfItems(options.Type(str)))
    labels = options.DictOfItems(options.Type(str), default={})
    folder = options.Type(str, default="code")
    title = options.Type(str, default="源码")


class AnnolintPlugin(BasePlugin[PluginConfig]):
    project: Project | None = None
    _is_serving = False

    def on_startup(self, *, command: str, dirty: bool) -> None:
        """Having this hook also keeps the plugin, and so the last runs, across rebuilds."""
        self._is_serving = command == "serve"

    def describe_project(self, config: MkDocsConfig) -> Project:
        base = os.path.dirname(config.config_file_path)
        paths = [os.path.join(base, path) for path in self.config.paths]
        # A server has threads, and a process with threads must not fork.
        jobs = 1 if self._is_serving else None
        own = self.config
        return Project(paths, own.runs, tuple(own.exclude), own.title, jobs, labels=own.labels)

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        if (project := self.describe_project(config)) != self.project or self.project is None:
            self.project = project
        try:
            site = self.project.render()
        except (AnnolintError, OSError) as error:
            raise PluginError(f"annolint: {error}") from None
        for error_line in site.errors:
            _log.warning(error_line)
        own_nav = nest_paths(file.src_uri for file in files.documentation_pages())
        config.nav = self._place(config.nav or own_nav, self._nav(site.nav))
        self._pages = {self._uri(page.uri): page for page in site.pages}
        stubs = {page.uri: page.front_matter.encode() for page in site.pages}
        for path, content in (stubs | assets()).items():
            uri = self._uri(path)
            if uri in files.src_uris:
                raise PluginError(f"annolint: the site already has {uri}; set another `folder`")
            files.append(
                File.generated(config, uri, content=content, inclusion=InclusionLevel.INCLUDED)
            )
        config.extra_css.append(self._uri(STYLESHEET))
        config.extra_javascript.append(self._uri(SCRIPT))
        return files

    def on_page_content(
        self, html: str, /, *, page: MkDocsPage, config: MkDocsConfig, files: Files
    ) -> str:
        """The HTML goes in after Markdown and other plugins have run, so they cannot alter it."""
        if (own := self._pages.get(page.file.src_uri)) is None:
            return html
        page.toc = _table_of_contents(own)
        page.present_anchor_ids = {heading.anchor for heading in own.headings}
        return own.html

    def on_serve(
        self, server: LiveReloadServer, /, *, config: MkDocsConfig, builder: object
    ) -> LiveReloadServer:
        for folder in {path.parent for path in self.project.inputs} if self.project else ():
            server.watch(str(folder), recursive=False)
        return server

    def _uri(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.config.folder.strip("/"), path))

    def _nav(self, items: list[NavItem]) -> list[Any]:
        return [
            {escape(title): self._uri(item.uri) if isinstance(item, Page) else self._nav(item)}
            for title, item in items
        ]

    def _place(self, nav: list[Any], ours: list[Any]) -> list[Any]:
        """In place of an entry that names our folder, or else at the end."""

        def fill(entry: Any) -> Any:
            if isinstance(entry, list):
                return list(map(fill, entry))
            if isinstance(entry, dict):
                return {title: fill(value) for title, value in entry.items()}
            return ours if entry == f"{self._uri('')}/" else entry

        if not nav:
            return ours
        filled: list[Any] = fill(nav)
        return filled if filled != nav else [*nav, {self.config.title: ours}]


def _table_of_contents(page: Page) -> TableOfContents:
    top: list[AnchorLink] = []
    for level, anchor, title in page.headings:
        entry = AnchorLink(escape(title), anchor, level)
        (top[-1].children if top and level > top[-1].level else top).append(entry)
    return TableOfContents(top)
