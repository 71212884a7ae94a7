"""Which rules the settings turn on."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from annolint.errors import AnnolintError
from annolint.rules import all_rules, resolve
from annolint.settings import Settings


class Selection(NamedTuple):
    reported: frozenset[str]
    vetting: frozenset[str]
    """The rules that decide whether a note earns density, however few are reported."""


def select_rules(settings: Settings) -> Selection:
    try:
        return _select(settings.select, settings.extend_select, settings.ignore)
    except AnnolintError as error:
        raise AnnolintError(f"{settings.file}: {error}" if settings.file else error) from None


@cache
def _select(select: tuple[str, ...], extend: tuple[str, ...], ignore: tuple[str, ...]) -> Selection:
    defaults = frozenset(rule.code for rule in all_rules() if rule.default)
    ignored = resolve(ignore)
    reported = ((resolve(select) or defaults) | resolve(extend)) - ignored
    return Selection(reported, reported | (defaults - ignored))
