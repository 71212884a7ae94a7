"""What runs showed, in the form that pages need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

VERDICT_LABELS = {
    "proved": "已证实",
    "consistent": "相符",
    "refuted": "已证伪",
    "not-run": "未运行到",
    "unverifiable": "无法验证",
    "unchecked": "未验证",
}


class Run(NamedTuple):
    key: str
    """The same on every page and in every build, so that a reader's choice is kept."""
    label: str


class ClaimEvidence(NamedTuple):
    verdict: str
    """Merged over all runs."""
    reason: str
    measured: Mapping[str, str]
    """By the key of each run that saw the tensor."""


UNCHECKED = ClaimEvidence("unchecked", "", {})


class FileEvidence(NamedTuple):
    runs: tuple[Run, ...] = ()
    """Those that reached the file."""
    claims: Mapping[tuple[int, int], ClaimEvidence] = {}
    """By the line of the note and the index of the claim in it."""


class Module(NamedTuple):
    """An `nn.Module` and, in the order in which they ran, its children."""

    name: str
    class_name: str
    path: str | None = None
    """The real path of the file that defines the class."""
    parameters: int | None = None
    inputs: str = ""
    outputs: str = ""
    children: tuple[Module, ...] = ()
    order: int | None = None
    """When it was first called, if ever."""


class Evidence(NamedTuple):
    files: Mapping[str, FileEvidence] = {}
    """By real path."""
    models: tuple[tuple[Run, Module], ...] = ()
