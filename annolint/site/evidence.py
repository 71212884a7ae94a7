"""What runs showed, in the form that pages need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from annolint.verify.reporting import VERDICT_NAMES

VERDICT_LABELS = {verdict.value: name.zh for verdict, name in VERDICT_NAMES.items()}
VERDICT_LABELS["unchecked"] = "未验证"

ClaimKey = tuple[int, int]
"""The line of a note, and the index of a claim in it."""


class Run(NamedTuple):
    key: str
    """The same on every page, so that a reader's choice is kept."""
    command: str
    label: str | None = None
    """None for one made from the command."""


class ClaimEvidence(NamedTuple):
    verdict: str
    """Merged over all runs."""
    reason: str
    measured: Mapping[Run, str]
    """From each run that saw the tensor."""


UNCHECKED = ClaimEvidence("unchecked", "", {})


class FileEvidence(NamedTuple):
    data: bytes | None = None
    """The source that was judged. A later edit must not inherit its verdicts."""
    runs: tuple[Run, ...] = ()
    """Those that measured something in the file."""
    claims: Mapping[ClaimKey, ClaimEvidence] = {}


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

    def walk(self) -> Iterator[Module]:
        yield self
        for child in self.children:
            yield from child.walk()


class Evidence(NamedTuple):
    files: Mapping[str, FileEvidence] = {}
    """By real path."""
    models: tuple[tuple[Run, Module], ...] = ()
