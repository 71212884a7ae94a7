"""What a site is made from, and when it has to be made again."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from annolint.discovery import discover, matches
from annolint.errors import AnnolintError
from annolint.settings import Settings, SettingsFinder
from annolint.site.guide import GUIDE_NAME
from annolint.site.render import Site, render_site
from annolint.site.runs import gather_evidence


@dataclass
class Project:
    paths: Sequence[str]
    runs: Sequence[str] | None = None
    """None for those of the settings."""
    exclude: tuple[str, ...] = ()
    title: str | None = None
    jobs: int | None = None
    placement: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    """The names of runs, by a part of their command."""
    inputs: dict[Path, int] = field(default_factory=dict, compare=False)
    """The files of the last rendering, with their modification times."""
    _outcome: Site | AnnolintError | None = field(default=None, compare=False)

    def render(self) -> Site:
        """Runs are slow, so a preview repeats them only after an edit of the site's own inputs."""
        finder = SettingsFinder(self._override)
        files = [
            file
            for file in discover(self.paths, finder)
            if not matches(self.exclude, file, finder.for_file(file))
        ]
        inputs = {
            path: path.stat().st_mtime_ns
            for path in {path for file in files for path in _inputs(file, finder)}
            if path.is_file()
        }
        if self._outcome is None or inputs != self.inputs:
            self._outcome, self.inputs = None, inputs
            try:
                evidence = gather_evidence(files, finder, self.runs, self.labels)
                self._outcome = render_site(files, finder, evidence, self.title, self.jobs)
            except AnnolintError as error:
                # A failing run that writes a log would otherwise restart a preview for ever.
                self._outcome = error
        if isinstance(self._outcome, AnnolintError):
            raise self._outcome
        return self._outcome

    def _override(self, settings: Settings) -> Settings:
        return replace(settings, placement=self.placement or settings.placement)


def _inputs(file: str, finder: SettingsFinder) -> list[Path]:
    path, settings = Path(os.path.abspath(file)), finder.for_file(file)
    return [
        path,
        path.with_name(GUIDE_NAME),
        *filter(None, [settings.file]),
        *settings.glossary_files,
    ]
