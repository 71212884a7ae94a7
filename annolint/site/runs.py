"""From `verify`'s results to what pages show."""

from __future__ import annotations

from collections.abc import Sequence

from annolint.errors import AnnolintError
from annolint.settings import SettingsFinder
from annolint.site.evidence import Evidence


def gather_evidence(
    files: Sequence[str], finder: SettingsFinder, runs: Sequence[str] | None
) -> Evidence:
    if runs:
        raise AnnolintError("the site cannot show runs yet")
    return Evidence()
