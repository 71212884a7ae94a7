"""What a run reports."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from annolint.language import Text


class Finding(NamedTuple):
    """Lines and columns start at 1 and count code points; the end column is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    code: str
    rule: str
    message: Text
    help: Text
    source_line: str = ""
    fixable: bool = False
    scope: str = ""
    """The qualified name of the class or function that holds it."""
    anchor: str = ""
    """The text that it is about, which stays the same when lines move."""
    measure: float | None = None
    """The figure behind a threshold finding, such as a density."""
    statement_line: int | None = None
    """The statement of the note at fault."""


def fingerprinted(findings: Iterable[Finding]) -> Iterator[tuple[Finding, str]]:
    """Each finding with an id that survives moved lines and does not depend on the language."""
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in findings:
        key = (finding.code, finding.path.replace("\\", "/"), finding.scope, finding.anchor)
        seen[key] += 1
        identity = "\0".join((*key, str(seen[key]))).encode("utf-8", "surrogatepass")
        yield finding, hashlib.sha256(identity).hexdigest()[:32]
