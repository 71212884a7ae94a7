"""Source files in, pages out."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import NamedTuple, Union

from annolint import engine
from annolint.errors import AnnolintError, UnreadableSource
from annolint.files import read_source
from annolint.glossary import Term, load_glossary
from annolint.parallel import map_files
from annolint.settings import SettingsFinder
from annolint.site.controls import file_strip
from annolint.site.evidence import Evidence, FileEvidence
from annolint.site.glossary_page import Use, glossary_page
from annolint.site.guide import GUIDE_NAME, Guide, GuideWriter
from annolint.site.library import Group, Library
from annolint.site.overview import OWN_ANCHORS, home_page, overview_page
from annolint.site.page import (
    ASSETS,
    GLOSSARY,
    SCRIPT,
    STYLESHEET,
    Page,
    Place,
    Slugs,
    escape,
    frame,
    link,
)
from annolint.site.prose import TermMarker
from annolint.site.source_page import Rendered, SourceFile, render_source

OVERVIEW = "概览"
# A theme repeats the navigation on every page, so a long list would make the build quadratic.
_MAX_NAV_ITEMS = 24
_NEIGHBOURS = 8

NavItem = tuple[str, Union[Page, "list[NavItem]"]]


class Site(NamedTuple):
    title: str
    pages: list[Page]
    nav: list[NavItem]
    errors: list[str]
    """One line for each file that could not be read, and so has no page."""


def assets() -> dict[str, bytes]:
    folder = package_files(__package__)
    return {path: folder.joinpath(path).read_bytes() for path in (STYLESHEET, SCRIPT)}


def render_site(
    paths: Sequence[str],
    finder: SettingsFinder,
    evidence: Evidence,
    title: str | None,
    jobs: int | None,
) -> Site:
    """`paths` are files. They are read, never run."""
    if not paths:
        raise AnnolintError("no Python files to show")
    directories = dict.fromkeys(Path(os.path.abspath(path)).parent for path in paths)
    root = Path(os.path.commonpath(list(directories)))
    slugs = Slugs(GLOSSARY, ASSETS, "search", "templates")
    groups = {}
    for directory in directories:
        name = root.name if directory == root else directory.relative_to(root).as_posix()
        folder = slugs.take(name) if len(directories) > 1 else ""
        groups[directory] = Group(directory, name, folder, [])
    results = _render_files(paths, finder, groups, slugs, evidence, jobs)
    errors = [
        f"{path}:{result.line}:{result.column}: {result.reason.en}"
        for path, result in results.items()
        if isinstance(result, UnreadableSource)
    ]
    rendered = [result for result in results.values() if isinstance(result, Rendered)]
    if not rendered:
        raise AnnolintError("; ".join(errors))
    rendered = [file for file in rendered if not _is_package_marker(file)] or rendered
    for file in rendered:
        groups[Path(os.path.abspath(file.file.path)).parent].files.append(file)
    filled = [group for group in groups.values() if group.files]
    title = title or root.name or "源码"
    return Site(title, *_Assembler(filled, Library(rendered, evidence)).assemble(title), errors)


def _render_files(
    paths: Sequence[str],
    finder: SettingsFinder,
    groups: Mapping[Path, Group],
    slugs: Slugs,
    evidence: Evidence,
    jobs: int | None,
) -> dict[str, Rendered | UnreadableSource]:
    results: dict[str, Rendered | UnreadableSource] = {}
    tasks = []
    for path in paths:
        file, settings = Path(os.path.abspath(path)), finder.for_file(path)
        engine.validate(settings)
        parent = groups[file.parent].folder
        folder = slugs.take(file.stem, parent and f"{parent}/")
        found = evidence.files.get(os.path.realpath(path), FileEvidence())
        try:
            data = found.data or read_source(path)
            tasks.append(SourceFile(path, data, settings, file.name, folder, found))
        except UnreadableSource as error:
            results[path] = error
    done = map_files(render_source, tasks, [len(task.data) for task in tasks], jobs)
    return results | {task.path: result for task, result in zip(tasks, done, strict=True)}


def _is_package_marker(file: Rendered) -> bool:
    return file.file.title == "__init__.py" and not (file.outline.code_lines or file.notes)


class _Assembler:
    def __init__(self, groups: Sequence[Group], library: Library) -> None:
        self._groups, self._library = groups, library
        self._uses: dict[str, list[Use]] = {}
        self._folders = {
            str(path): folder
            for group in groups
            for path, folder in [
                (group.directory, group.folder), (group.directory / GUIDE_NAME, group.folder),
                *((os.path.abspath(f.file.path), f.file.folder) for f in group.files),
            ]
        }  # fmt: skip

    def assemble(self, title: str) -> tuple[list[Page], list[NavItem]]:
        pages: list[Page] = []
        sections: list[NavItem] = []
        guides = []
        for group in self._groups:
            guide = self._guide(group, group.name if group.folder else title)
            overview = self._overview(group, guide)
            sources = [self._source(group, index, overview) for index in range(len(group.files))]
            items = _bounded([(page.title, page) for page in sources])
            sections.append((overview.title, [(OVERVIEW, overview), *items]))
            pages += [overview, *sources]
            guides.append((group, guide))
        if self._groups[0].folder:
            pages.insert(0, home_page(title, guides))
            nav: list[NavItem] = [(OVERVIEW, pages[0]), *_bounded(sections)]
        else:
            nav = [(OVERVIEW, overview), *items]
        extras = dict.fromkeys(
            f.file.settings.glossary_files for g in self._groups for f in g.files
        )
        terms = (term for files in extras for term in load_glossary(files).terms)
        glossary = glossary_page(terms, self._uses)
        return [*pages, glossary], [*nav, (glossary.title, glossary)]

    def _record(self, terms: Mapping[Term, str], title: str, folder: str) -> None:
        for term, anchor in terms.items():
            self._uses.setdefault(term.en, []).append((title, Place(folder, anchor)))

    def _guide(self, group: Group, title: str) -> Guide:
        path = group.directory / GUIDE_NAME
        if not path.is_file():
            return Guide(title)
        terms = TermMarker(load_glossary(group.files[0].file.settings.glossary_files), group.folder)
        guide = GuideWriter(path, group.folder, self._folders, terms, Slugs(*OWN_ANCHORS)).render()
        title = guide.title.removesuffix("导读").strip() or title
        self._record(terms.first_anchors, title, group.folder)
        return guide._replace(title=title, body=guide.body + terms.tooltips())

    def _overview(self, group: Group, guide: Guide) -> Page:
        page, first = overview_page(group, guide, self._library), group.files[0]
        # A guide stands in the folder, but defines and imports nothing.
        namespace = first.namespace._replace(
            defined=frozenset(), imports={}, stars=(), bases={}, members={}
        )
        return page._replace(html=self._library.link(page.html, namespace, group.folder))

    def _source(self, group: Group, index: int, overview: Page) -> Page:
        file = group.files[index]
        title, folder = file.file.title, file.file.folder
        self._record(file.terms, f"{group.name}/{title}" if group.folder else title, folder)
        near = group.files[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
        links = (f"<b>{escape(title)}</b>" if f is file else f.link(folder) for f in near)
        up = link(Place(overview.folder), folder, f"← {escape(overview.title)}")
        strip = file_strip([up, *links])
        listing = self._library.link(file.html, file.namespace, folder)
        return Page(folder, title, frame("source", title, strip, listing), file.headings)


def _bounded(items: list[NavItem]) -> list[NavItem]:
    """A long list as a tree of ranges, of which a theme need show only one branch."""
    if len(items) <= _MAX_NAV_ITEMS:
        return items
    size = max(math.ceil(len(items) / _MAX_NAV_ITEMS), _MAX_NAV_ITEMS)
    ranges = (items[start : start + size] for start in range(0, len(items), size))
    return [(f"{part[0][0]} … {part[-1][0]}", _bounded(part)) for part in ranges]
